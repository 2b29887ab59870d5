"""The ceiling holds for every way to take memory through HIP, and HIP shows the slice alone."""

from __future__ import annotations

from functools import partial

from fracspawner.diagnose.doctor.amd.rig import AmdRig
from fracspawner.diagnose.doctor.ceiling import (
    CEILING_ADVICE,
    SIZE_ADVICE,
    STEADY_FREE,
    fills_twice,
)
from fracspawner.diagnose.doctor.outcome import Check, NotRun, advised, expect, mib
from fracspawner.diagnose.doctor.reach import CLEARED_VARIABLES, REACH_ADVICE
from fracspawner.diagnose.doctor.rig import MOST, PIECE, ROOM, SLACK, TrialSlice, expect_refusal
from fracspawner.diagnose.vendors import all_amd_cards
from fracspawner.diagnose.worker import Worker
from fracspawner.units import MIB

_WAYS = {
    "linear": "hipMalloc",
    "fine-grained": "hipExtMallocWithFlags",
    "pitched": "hipMallocPitch",
    "pitched-3d": "hipMalloc3D",
    "virtual": "hipMemCreate",
    "stream-ordered": "hipMallocAsync",
    "pool": "hipMallocFromPoolAsync",
}
# HIP need not refuse these. As on a full card, it puts further arrays in RAM, and says nothing when
# a graph's allocation fails. The kernel moves managed memory to the card by itself.
_UNREFUSED_WAYS = {
    "array": "hipMallocArray",
    "array-3d": "hipArray3DCreate",
    "mipmapped": "hipMipmappedArrayCreate",
    "graph": "A graph's allocation node",
    "managed": "hipMallocManaged",
}
_TOTALS = {
    "total": "hipMemGetInfo",
    "device_total": "hipDeviceTotalMem",
    "properties_total": "hipGetDeviceProperties",
}
_SELECTORS = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")


def hip_size(rig: AmdRig) -> str:
    test = rig.slice()
    worker = test.process()
    seen = worker.call("card.memory")
    for figure, call in _TOTALS.items():
        expect(seen[figure] == test.ceiling, f"{call} gives {mib(seen[figure])} in all")
    taken = worker.call("memory.fill", "linear", PIECE, 4 * PIECE)["taken"]
    fell = seen["free"] - worker.call("card.memory")["free"]
    expect(taken <= fell <= taken + SLACK, f"taking {mib(taken)} lowered free by {mib(fell)}")
    return f"{mib(seen['free'])} free of {mib(seen['total'])}"


def holds(way: str, rig: AmdRig, piece: int = PIECE) -> str:
    worker = rig.slice().process()
    before = rig.card_use()
    return fills_twice(worker, way, piece, partial(_really_within, rig, worker, before))


def odd_sizes(rig: AmdRig) -> str:
    """The runtime rounds each of these up to whole blocks, a third more than was asked."""
    if rig.card_use() is None:
        raise NotRun("the driver does not give the card's used memory")
    return holds("linear", rig, piece=3 * MIB + 1)


def takes_no_more(way: str, rig: AmdRig) -> str:
    worker = rig.slice().process()
    before = rig.settled_card_use()
    filled = worker.call("memory.fill", way, PIECE, MOST)
    if filled["refused"]:
        taken = expect_refusal(filled)
        return f"refused at {mib(taken)} of {mib(ROOM)}{_really_within(rig, worker, before)}"
    if before is None or (after := rig.settled_card_use()) is None:
        raise NotRun("it was never refused, and the driver does not say whether it took VRAM")
    # What the kernel moves to the card may be listed under no process.
    grown = max(after - before, rig.own_use(worker) or 0)
    said = f"HIP refused none of {mib(MOST)}, and {mib(grown)} went to the card"
    expect(grown <= ROOM + SLACK, f"{said}, with room for {mib(ROOM)}")
    if grown < ROOM // 2:
        raise NotRun(f"not applicable, since here such memory stays in RAM: {said}")
    return said


def host_is_free(rig: AmdRig) -> str:
    room = 4 * PIECE
    worker = rig.slice(room=room).process()
    pinned = worker.call("memory.fill", "host", PIECE, room + PIECE)
    expect(not pinned["refused"], f"host memory was refused at {mib(pinned['taken'])}")
    left = expect_refusal(worker.call("memory.fill", "linear", PIECE, MOST), room)
    return f"beside {mib(pinned['taken'])} of host memory, {mib(left)} of {mib(room)} fitted"


def under_deepbind(rig: AmdRig) -> str:
    worker = rig.slice().start()
    worker.call("card.load_with_deepbind")
    return f"refused at {mib(expect_refusal(worker.call('memory.fill', 'linear', PIECE, MOST)))}"


def own_card_only(rig: AmdRig) -> str:
    test = rig.slice()
    others = [card.uuid for card in all_amd_cards() if card.uuid and card.uuid != rig.uuid]
    own = [(rig.uuid, test.ceiling)]
    for setting in (None, *others[:1]):
        seen = _cards_seen(test, setting)
        # Naming another card may leave the process with none, which harms nobody else.
        expect(seen == own or (setting and not seen), _reaches(setting, seen))
    return f"on a host that shows {1 + len(others)}"


def cpu_profile(rig: AmdRig) -> str:
    if not rig.outsider().call("card.devices"):
        raise NotRun("HIP shows no card with no slice either")
    seen = _cards_seen(rig.slice(card_uuid=None, vram_mib=0), None)
    expect(not seen, _reaches(None, seen))
    return "with the variables that hide the cards unset"


def _cards_seen(test: TrialSlice, setting: str | None) -> list[tuple[str, int]]:
    with test.start() as worker:
        for name in _SELECTORS:
            worker.call("card.set_variable", name, setting if name == _SELECTORS[0] else None)
        return [(each["uuid"], each["total_bytes"]) for each in worker.call("card.devices")]


def _reaches(setting: str | None, seen: list[tuple[str, int]]) -> str:
    what = ", ".join(f"{mib(total)} of {uuid}" for uuid, total in seen) or "no card"
    return f"with {_SELECTORS[0]}{f'={setting}' if setting else ' unset'} it reaches {what}"


def _really_within(rig: AmdRig, worker: Worker, card_before: int | None) -> str:
    if (used := rig.own_use(worker)) is not None:
        said = f"the kernel shows {mib(used)}"
    elif card_before is not None and (card_after := rig.card_use()) is not None:
        used = card_after - card_before
        said = f"the kernel shows {mib(used)} more on the whole card"
    else:
        return ""
    expect(used <= ROOM + SLACK, f"{said}, with room for {mib(ROOM)}")
    return f"; {said}"


_SIZE: list[Check[AmdRig]] = [
    Check("size.hip", "HIP shows the slice as the card.", hip_size),
    STEADY_FREE,
]
_CEILING: list[Check[AmdRig]] = [
    *(
        Check(f"ceiling.{way}", f"{what} stops at the ceiling.", partial(holds, way))
        for way, what in _WAYS.items()
    ),
    *(
        Check(f"ceiling.{way}", f"{what} keeps within the ceiling.", partial(takes_no_more, way))
        for way, what in _UNREFUSED_WAYS.items()
    ),
    Check("ceiling.odd-sizes", "What the runtime adds by rounding up counts.", odd_sizes),
    Check("ceiling.host", "Host memory costs nothing.", host_is_free),
]
_REACH: list[Check[AmdRig]] = [
    Check("route.lookup", "The ceiling holds through hipGetProcAddress.", partial(holds, "lookup")),
    Check("route.hsa", "The ceiling holds for calls to HSA itself.", partial(holds, "hsa")),
    Check("route.deepbind", "The ceiling holds under RTLD_DEEPBIND.", under_deepbind),
    CLEARED_VARIABLES,
    Check("variables.own-card", "A slice reaches its own card and no other.", own_card_only),
    Check("variables.cpu-profile", "A CPU profile reaches no card.", cpu_profile),
]
CHECKS = [
    *advised(SIZE_ADVICE, _SIZE),
    *advised(CEILING_ADVICE, _CEILING),
    *advised(REACH_ADVICE, _REACH),
]
