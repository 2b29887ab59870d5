"""What slices take for granted about the machine and the driver.

NVIDIA documents few of these, so each is measured, with no library in the way where that can be.
"""

from __future__ import annotations

import time
from statistics import fmean, median

from fracspawner.diagnose.doctor.outcome import Check, Failed, NotRun, expect, mib
from fracspawner.diagnose.doctor.rig import PIECE, SLACK, Rig
from fracspawner.diagnose.doctor.share import TYPICAL, received_percent
from fracspawner.units import MIB

GUARDED = [
    "cuGetProcAddress",
    "cuInit",
    "cuCtxCreate",
    "cuDevicePrimaryCtxRetain",
    "cuDevicePrimaryCtxRelease",
    "cuDevicePrimaryCtxReset",
    "cuDeviceTotalMem",
    "cuMemGetInfo",
    "cuMemAlloc",
    "cuMemAllocPitch",
    "cuMemAllocManaged",
    "cuMemAllocAsync",
    "cuMemAllocFromPoolAsync",
    "cuMemFree",
    "cuMemFreeAsync",
    "cuMemCreate",
    "cuMemMap",
    "cuMemUnmap",
    "cuMemRelease",
    "cuArrayCreate",
    "cuArray3DCreate",
    "cuMipmappedArrayCreate",
    "cuLaunchKernel",
    "cuLaunchKernelEx",
    "cuLaunchCooperativeKernel",
    "cuGraphLaunch",
    "cuStreamBeginCapture",
    "cuStreamEndCapture",
]
_SAMPLE = 4 * PIECE


def library_loads(rig: Rig) -> str:
    loaded = rig.slice().start().call("card.in_slice")
    expect(loaded, f"it did not load from {rig.folder}: if that is mounted noexec, set TMPDIR")
    return "it found its limits"


def kind_of_card(rig: Rig) -> str:
    expect(not rig.device["integrated"], "an integrated GPU has no memory of its own to divide")
    expect("MIG" not in rig.device["name"].split(), "this is a MIG partition")
    expect(not rig.card.mig_enabled(), "MIG is on, which hides the readings that the agent needs")
    expect(not rig.card.is_vgpu(), "this is a vGPU, whose host divides the card's time unseen")
    return "a whole, discrete card"


def compute_mode(rig: Rig) -> str:
    if (mode := rig.card.compute_mode()) is None:
        raise NotRun("NVML does not give the compute mode")
    expect(mode == 0, "it admits one process or none: run `nvidia-smi -c DEFAULT` as root")
    expect(not rig.device["mps"], "MPS is on, so kernels overlap and cannot be billed by time")
    return "the default mode, with no MPS"


def context_estimate(rig: Rig) -> str:
    if (real_mib := rig.context_mib) is None:
        raise NotRun("NVML gives no memory reading for this card")
    seen = rig.slice(context_mib=None).process().call("card.memory")
    expect(seen["total"] < rig.device["total_bytes"], "the library is not loaded")
    charged_mib = (seen["total"] - seen["free"]) // MIB
    said = f"a context takes {real_mib} MiB, and with no agent is charged {charged_mib} MiB"
    expect(abs(charged_mib - real_mib) <= max(64, real_mib // 4), said)
    return said


def lookups(rig: Rig) -> str:
    found = rig.outsider().call("routes.unexported", GUARDED)
    expect(found["answers"], "cuGetProcAddress found none of the names")
    if strangers := found["strangers"]:
        raise Failed(f"{len(strangers)} answers are no export's address, such as {strangers[0]}")
    return f"{found['answers']:,} answers for {len(GUARDED)} names"


def granules(rig: Rig) -> str:
    size = 2 * MIB + 1
    each = _growth(rig, "linear", size, 32 * size) / 32
    expect(abs(each - 4 * MIB) < MIB / 2, f"a block just over 2 MiB takes {each / MIB:.1f} MiB")
    packed = _growth(rig, "linear", MIB // 16, PIECE)
    expect(packed <= PIECE + SLACK, f"{mib(PIECE)} in 64 KiB blocks takes {mib(packed)}")
    return f"a block just over 2 MiB takes 4, and {mib(PIECE)} in small blocks {mib(packed)}"


def reset_keeps(rig: Rig) -> str:
    """The library goes on charging these after a reset, so it must be so."""
    for way, kept in (("linear", 0), ("virtual", _SAMPLE), ("pool", _SAMPLE)):
        with rig.outsider() as worker:
            worker.call("card.open_card")
            before = rig.measured_use(worker)
            worker.call("memory.fill", way, PIECE, _SAMPLE)
            worker.call("card.reset")
            left = rig.measured_use(worker) - before
        expect(abs(left - kept) <= SLACK, f"{mib(left)} of {mib(_SAMPLE)} of {way} memory is left")
    return "it frees linear memory, and leaves pools and virtual memory"


def unseen_memory(rig: Rig) -> str:
    worker = rig.outsider(CUDA_MODULE_LOADING="LAZY")
    worker.call("card.open_card")
    before = rig.measured_use(worker)
    worker.call("work.capture_under_load", 1, 4)
    grown = rig.measured_use(worker) - before
    expect(grown <= 64 * MIB, f"it took {mib(grown)}: raise admission.reserve")
    return f"one module, four graphs and their streams took {mib(grown)}"


def small_stack(rig: Rig) -> str:
    worker = rig.outsider()
    worker.call("card.open_card")
    before = rig.measured_use(worker)
    worker.call("card.set_stack", 0)
    worker.call("work.job", 1, 1)
    saved = before - rig.measured_use(worker)
    expect(saved > 0, "it saved nothing, so the agent's probe takes a whole context of the reserve")
    return f"it saves {mib(saved)}"


def events_include_neighbours(rig: Rig) -> str:
    rig.needs_idle_card()
    timed, iterations = rig.outsider(), rig.iterations(0.02)
    alone_s = min(timed.call("work.on_card", iterations, 5))
    rig.outsider().call("work.keep_busy", rig.iterations(0.05))
    ratio = median(timed.call("work.on_card", iterations, 9)) / alone_s
    said = f"beside a busy process a kernel reads {ratio:.2f} times as long"
    expect(ratio > 1.5, f"{said}, so the agent's refunds would let slices pass their caps")
    return said


def equal_turns(rig: Rig) -> str:
    rig.needs_idle_card()
    timed = rig.outsider()
    timed.call("card.open_card")
    rig.outsider().call("work.keep_busy", rig.iterations(0.2))
    best_s = TYPICAL.kernel_s * TYPICAL.kernels
    percent = 100 * best_s / fmean(timed.call("work.rounds", TYPICAL.shape(rig), 0.2, 1))
    said = f"2 ms kernels got {percent:.0f}% of the card beside 200 ms ones"
    expect(35 <= percent <= 60, said)
    return said


def short_wait(rig: Rig) -> str:
    rig.needs_idle_card()
    timed, shape = rig.outsider(), {"iterations": 1, "kernels": 1}
    timed.call("card.open_card")
    rig.outsider().call("work.keep_busy", rig.iterations(0.2))
    wait_ms = 1000 * median(timed.call("work.rounds", shape, 0.1, 0.5, 0.003))
    said = f"a tiny kernel waits {wait_ms:.1f} ms for a process that runs 200 ms ones"
    expect(wait_ms < 14, f"{said}, and so over 100 ms for seven")
    return said


def switches(rig: Rig) -> str:
    rig.needs_idle_card()
    workers = [rig.outsider() for _ in range(2)]
    for worker in workers:
        worker.call("card.open_card")
    percent = sum(received_percent(rig, TYPICAL, workers))
    said = f"two busy processes together get {percent:.0f}% of what one gets alone"
    expect(85 <= percent <= 110, said)
    return said


def relaxed_queries(rig: Rig) -> str:
    rig.outsider().call("work.query_beside_capture")
    return "the capture went on"


def nvml_pids(rig: Rig) -> str:
    worker = rig.outsider()
    worker.call("memory.fill", "linear", PIECE, _SAMPLE)
    if (listed := rig.card.processes()) is None:
        raise Failed("NVML lists no processes, so the agent cannot find a slice that is over")
    hint = "in a container, the agent needs the host's PID namespace"
    expect(worker.pid in listed, f"process {worker.pid} is not among {sorted(listed)}: {hint}")
    used = listed[worker.pid] or 0
    expect(used >= _SAMPLE, f"a process that took {mib(_SAMPLE)} is listed with {mib(used)}")
    return f"a process that took {mib(_SAMPLE)} is listed with {mib(used)}, context included"


def nvml_samples(rig: Rig) -> str:
    worker = rig.outsider()
    worker.call("work.keep_busy", rig.iterations(0.05))
    start = time.monotonic()
    while (waited_s := time.monotonic() - start) < 10:
        if (working := rig.card.working_pids()) is None:
            raise NotRun("NVML gives no utilisation by process on this card")
        if worker.pid in working:
            return f"a busy process was named after {waited_s:.1f} s"
        time.sleep(0.1)
    raise Failed("a busy process was not named in 10 s, so work outside slices may go unnoticed")


def nvml_ignores_variable(rig: Rig) -> str:
    listed = rig.outsider(CUDA_VISIBLE_DEVICES="").call("card.nvml_uuids")
    expect(rig.uuid in listed, f"CUDA calls the card {rig.uuid}, and NVML lists {listed}")
    return "by CUDA's UUID, with CUDA_VISIBLE_DEVICES empty"


def _growth(rig: Rig, way: str, piece: int, most: int) -> int:
    with rig.outsider() as worker:
        worker.call("card.open_card")
        before = rig.measured_use(worker)
        if error := worker.call("memory.fill", way, piece, most)["error"]:
            raise NotRun(error)
        return rig.measured_use(worker) - before


MACHINE = [
    Check("machine.card", "The card is of a kind that can be sliced.", kind_of_card),
    Check("machine.mode", "Processes take turns on the card.", compute_mode),
    Check("machine.library", "The library loads into a process.", library_loads),
    Check("machine.context", "The library's estimate of a context is close.", context_estimate),
]

DRIVER = [
    Check("driver.lookups", "cuGetProcAddress gives the exported entry points.", lookups),
    Check("driver.granules", "Memory comes in 2 MiB granules, small blocks packed.", granules),
    Check("driver.reset", "A reset frees only what belongs to the context.", reset_keeps),
    Check("driver.unseen", "The driver takes little memory unasked.", unseen_memory),
    Check("driver.stack", "A context with no stack is smaller.", small_stack),
    Check("driver.events", "Event times include neighbours' turns.", events_include_neighbours),
    Check("driver.turns", "Processes get equal turns, whatever their kernels.", equal_turns),
    Check("driver.wait", "A turn lasts a few milliseconds.", short_wait),
    Check("driver.switches", "Switching between processes costs little.", switches),
    Check("driver.capture", "A relaxed thread may query events in a capture.", relaxed_queries),
    Check("driver.pids", "NVML gives each process's memory under its pid.", nvml_pids),
    Check("driver.samples", "NVML names the processes that are working.", nvml_samples),
    Check("driver.uuids", "NVML finds the card whatever CUDA is shown.", nvml_ignores_variable),
]
