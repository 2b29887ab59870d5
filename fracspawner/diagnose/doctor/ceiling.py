"""The ceiling holds for every way to take memory, and the slice is what programs see."""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Callable
from functools import partial

from fracspawner.diagnose.doctor.outcome import Check, Failed, NotRun, advised, expect, mib
from fracspawner.diagnose.doctor.rig import MOST, PIECE, ROOM, SLACK, BaseRig, Rig, expect_refusal
from fracspawner.diagnose.worker import TIMEOUT_S, ProbeError, Worker
from fracspawner.gpu.cuda import OUT_OF_MEMORY
from fracspawner.units import MIB

_WAYS = {
    "linear": "cuMemAlloc",
    "pitched": "cuMemAllocPitch",
    "managed": "cuMemAllocManaged",
    "stream-ordered": "cuMemAllocAsync",
    "per-thread": "cuMemAllocAsync on the per-thread stream",
    "pool": "cuMemAllocFromPoolAsync",
    "virtual": "cuMemCreate",
    "mapped": "Virtual memory that only a mapping holds",
    "array": "cuArrayCreate",
    "array-3d": "cuArray3DCreate",
    "mipmapped": "cuMipmappedArrayCreate",
    "graph": "A graph's allocation node",
    "captured": "An allocation captured into a graph",
}


def cuda_size(rig: Rig) -> str:
    test = rig.slice()
    seen = test.process().call("card.memory")
    expect(seen["total"] == test.ceiling, f"cuMemGetInfo gives {mib(seen['total'])} in all")
    expect(
        seen["device_total"] == test.ceiling, f"cuDeviceTotalMem gives {mib(seen['device_total'])}"
    )
    expect(seen["free"] == ROOM, f"{mib(seen['free'])} is free, not {mib(ROOM)}")
    return f"{mib(seen['free'])} free of {mib(seen['total'])}"


def nvml_size(rig: Rig) -> str:
    test = rig.slice()
    _needs_nvml(rig)
    readings = test.process().call("card.nvml_memory", rig.uuid)
    expect(readings, "NVML gives a reading with no slice, but none in one")
    for struct, (free, total) in readings.items():
        right = (free, total) == (ROOM, test.ceiling)
        expect(right, f"the {struct} struct gives {mib(free)} free of {mib(total)}")
    return f"{mib(ROOM)} free of {mib(test.ceiling)}, by the {' and the '.join(readings)} struct"


def nvidia_smi_size(rig: Rig) -> str:
    if not (program := shutil.which("nvidia-smi")):
        raise NotRun("nvidia-smi is not installed")
    test = rig.slice()
    command = [program, "--query-gpu=uuid,memory.total", "--format=csv,noheader,nounits"]
    try:
        answer = subprocess.run(
            command, env=test.environment, capture_output=True, text=True, timeout=TIMEOUT_S
        )
    except subprocess.TimeoutExpired:
        raise Failed("nvidia-smi did not answer") from None
    said = (answer.stdout or answer.stderr).strip()
    wanted = f"{rig.uuid}, {test.limits.vram_mib}"
    expect(said == wanted, f"it lists {said!r}, not {wanted!r}")
    return f"it lists this card alone, with {test.limits.vram_mib} MiB"


def steady_free(rig: BaseRig) -> str:
    worker, neighbour = rig.slice().process(), rig.outsider()
    before = worker.call("card.memory")["free"]
    taken = neighbour.call("memory.fill", "linear", PIECE, ROOM)["taken"]
    after = worker.call("card.memory")["free"]
    expect(after == before, f"free memory went from {mib(before)} to {mib(after)}")
    return f"{mib(after)} before and after a neighbour took {mib(taken)}"


def holds(way: str, rig: Rig, piece: int = PIECE) -> str:
    worker = rig.slice().process()
    before = rig.real_use(worker)
    return fills_twice(worker, way, piece, partial(_really_within, rig, worker, before))


def fills_twice(worker: Worker, way: str, piece: int, check_card: Callable[[], str]) -> str:
    """Up to a refusal, and again once that is freed. `check_card` is called while the slice is
    first full, and its words end the answer."""
    taken = expect_refusal(worker.call("memory.fill", way, piece, MOST))
    real = check_card()
    worker.call("memory.release")
    again = expect_refusal(worker.call("memory.fill", way, piece, MOST))
    expect(again >= taken - PIECE, f"{mib(taken)} fitted, but only {mib(again)} once it was freed")
    return f"refused at {mib(taken)} of {mib(ROOM)}{real}"


def odd_sizes(rig: Rig) -> str:
    """The driver rounds each of these up to whole granules, a third more than was asked."""
    _needs_nvml(rig)
    return holds("linear", rig, piece=3 * MIB + 1)


def holes(rig: Rig) -> str:
    _needs_nvml(rig)
    worker = rig.slice().process()
    before = rig.real_use(worker)
    expect_refusal(worker.call("memory.fill", "linear", MIB // 4, MOST))
    worker.call("memory.release_alternate")
    more = worker.call("memory.fill", "linear", PIECE, MOST)["taken"]
    return f"{mib(more)} more fitted among the holes{_really_within(rig, worker, before)}"


def pool_keeps(rig: Rig) -> str:
    worker = rig.slice().process()
    before = rig.real_use(worker)
    kept = expect_refusal(worker.call("memory.fill", "pool", PIECE, MOST))
    worker.call("memory.release")
    free = worker.call("card.memory")["free"]
    expect(free <= ROOM - kept, f"the pool keeps {mib(kept)}, yet {mib(free)} is said to be free")
    more = worker.call("memory.fill", "linear", PIECE, MOST)["taken"]
    return f"it kept {mib(kept)}, then {mib(more)} fitted{_really_within(rig, worker, before)}"


def host_is_free(rig: Rig) -> str:
    worker = rig.slice(room=4 * PIECE).process()
    pinned = worker.call("memory.fill", "host", PIECE, 5 * PIECE)
    expect(not pinned["refused"], f"host memory was refused at {mib(pinned['taken'])}")
    expect_refusal(filled := worker.call("memory.fill", "linear", PIECE, MOST), 4 * PIECE)
    expect(filled["taken"] == 4 * PIECE, f"only {mib(filled['taken'])} of VRAM was left")
    return f"{mib(pinned['taken'])} of host memory left all the VRAM"


def import_is_free(rig: Rig) -> str:
    test = rig.slice(processes=2)
    owner, guest = test.process(), test.process()
    guest.call("memory.open_export", owner.call("memory.export", ROOM // 2))
    taken = expect_refusal(guest.call("memory.fill", "linear", PIECE, MOST), ROOM // 2)
    expect(taken == ROOM // 2, f"only {mib(taken)} was left, not {mib(ROOM // 2)}")
    return f"{mib(ROOM // 2)} in two processes was counted once"


def contexts_count(rig: Rig) -> str:
    test = rig.slice(processes=2, room=MIB)
    test.process(), test.process()
    try:
        test.process()
    except ProbeError as error:
        if error.code != OUT_OF_MEMORY:
            raise
        return f"two contexts of {test.limits.context_mib} MiB fitted, and a third was refused"
    raise Failed("a third context was made in a slice with room for two")


def reset_gives_back(rig: Rig) -> str:
    worker = rig.slice().process()
    taken = expect_refusal(worker.call("memory.fill", "linear", PIECE, MOST))
    worker.call("card.reset")
    again = expect_refusal(worker.call("memory.fill", "linear", PIECE, MOST))
    expect(again == taken, f"{mib(taken)} fitted before the reset, and {mib(again)} after")
    return f"{mib(taken)} fitted before and after"


def _needs_nvml(rig: Rig) -> None:
    if rig.card.memory() is None:
        raise NotRun("NVML gives no memory reading for this card")


def _really_within(rig: Rig, worker: Worker, before: int | None) -> str:
    after = rig.real_use(worker)
    if before is None or after is None:
        return ""
    grown = after - before
    whose = "" if rig.own_use(worker) is not None else " on the whole card"
    said = f"NVML shows {mib(grown)}{whose}"
    expect(grown <= ROOM + SLACK, f"{said}, with room for {mib(ROOM)}")
    return f"; {said}"


SIZE_ADVICE = "Programs that size themselves from that figure will ask for too much."
CEILING_ADVICE = (
    "The library miscounts there. If a slice took too much, neighbours are protected only once "
    "the agent stops it."
)
STEADY_FREE = Check("size.steady", "Free memory does not move with the neighbours.", steady_free)
_SIZE: list[Check[Rig]] = [
    Check("size.cuda", "CUDA shows the slice as the card.", cuda_size),
    Check("size.nvml", "NVML shows the slice as the card.", nvml_size),
    Check("size.nvidia-smi", "nvidia-smi shows the slice as the card.", nvidia_smi_size),
    STEADY_FREE,
]
_CEILING = [
    *(
        Check(f"ceiling.{way}", f"{what} stops at the ceiling.", partial(holds, way))
        for way, what in _WAYS.items()
    ),
    Check("ceiling.odd-sizes", "What the driver adds by rounding up counts.", odd_sizes),
    Check("ceiling.holes", "Holes between small blocks count.", holes),
    Check("ceiling.pool-keeps", "Freed bytes that a pool keeps count.", pool_keeps),
    Check("ceiling.contexts", "Each process's context counts.", contexts_count),
    Check("ceiling.host", "Host memory costs nothing.", host_is_free),
    Check("ceiling.imported", "Memory that another process shares counts once.", import_is_free),
    Check("ceiling.reset", "Resetting a context gives its memory back.", reset_gives_back),
]
CHECKS = [*advised(SIZE_ADVICE, _SIZE), *advised(CEILING_ADVICE, _CEILING)]
