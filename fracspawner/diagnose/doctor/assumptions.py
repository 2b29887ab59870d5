"""What slices take for granted about the driver.

NVIDIA documents few of these, so each is measured, with no library in the way.
"""

from __future__ import annotations

import time
from statistics import median

from fracspawner.diagnose.doctor.outcome import Check, Failed, NotRun, expect, mib
from fracspawner.diagnose.doctor.rig import PIECE, SLACK, Rig
from fracspawner.diagnose.doctor.share import (
    TYPICAL,
    Baseline,
    TooLittle,
    expect_between,
    with_retries,
)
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
    """The library goes on charging for pools and virtual memory after a reset."""
    for way, kept in (("linear", 0), ("virtual", _SAMPLE), ("pool", _SAMPLE)):
        with rig.outsider_on_card() as worker:
            before = rig.measured_use(worker)
            worker.call("memory.fill", way, PIECE, _SAMPLE)
            worker.call("card.reset")
            left = rig.measured_use(worker) - before
        expect(abs(left - kept) <= SLACK, f"{mib(left)} of {mib(_SAMPLE)} of {way} memory is left")
    return "it frees linear memory, and leaves pools and virtual memory"


def unseen_memory(rig: Rig) -> str:
    worker = rig.outsider_on_card(CUDA_MODULE_LOADING="LAZY")
    before = rig.measured_use(worker)
    worker.call("work.capture_under_load", 1, 4)
    grown = rig.measured_use(worker) - before
    expect(grown <= 64 * MIB, f"one module, four graphs and their streams took {mib(grown)}")
    return f"one module, four graphs and their streams took {mib(grown)}"


def small_stack(rig: Rig) -> str:
    worker = rig.outsider_on_card()
    before = rig.measured_use(worker)
    worker.call("card.set_stack", 0)
    worker.call("work.job", 1, 1)
    saved = before - rig.measured_use(worker)
    expect(saved > 0, "it saves nothing")
    return f"it saves {mib(saved)}"


def events_include_neighbours(rig: Rig) -> str:
    timed, iterations = rig.outsider(), rig.iterations(0.02)
    alone_s = min(timed.call("work.on_card", iterations, 5))
    rig.outsider().call("work.keep_busy", rig.iterations(0.05))
    ratio = median(timed.call("work.on_card", iterations, 9)) / alone_s
    said = f"beside a busy process a kernel reads {ratio:.2f} times as long"
    if ratio <= 1.5:
        raise TooLittle(said)
    return said


def equal_turns(rig: Rig) -> str:
    timed = rig.outsider_on_card()
    alone = Baseline(rig, TYPICAL)
    rig.outsider().call("work.keep_busy", rig.iterations(0.2))
    (percent,) = alone.percents([timed], for_s=1)
    said = f"2 ms kernels got {percent:.0f}% of the card beside 200 ms ones{alone.note}"
    return expect_between(35, percent, 60, said)


def short_wait(rig: Rig) -> str:
    timed, shape = rig.outsider_on_card(), {"iterations": 1, "kernels": 1}
    rig.outsider().call("work.keep_busy", rig.iterations(0.2))
    wait_ms = 1000 * median(timed.call("work.rounds", shape, 0.1, 0.5, 0.003))
    said = f"a tiny kernel waits {wait_ms:.1f} ms for a process that runs 200 ms ones"
    if wait_ms > 100 / 7:
        raise TooLittle(f"{said}, and so over 100 ms for seven")
    return said


def switches(rig: Rig) -> str:
    workers = [rig.outsider_on_card() for _ in range(2)]
    alone = Baseline(rig, TYPICAL)
    percent = sum(alone.percents(workers, for_s=2))
    said = f"two busy processes together get {percent:.0f}% of what one gets alone{alone.note}"
    return expect_between(85, percent, 110, said)


def relaxed_queries(rig: Rig) -> str:
    rig.outsider().call("work.query_beside_capture")
    return "the capture went on"


def nvml_pids(rig: Rig) -> str:
    worker = rig.outsider()
    worker.call("memory.fill", "linear", PIECE, _SAMPLE)
    if (listed := rig.card.processes()) is None:
        raise Failed("NVML gives no list of processes")
    expect(worker.pid in listed, f"process {worker.pid} is not among {sorted(listed)}")
    if (used := listed[worker.pid]) is None:
        raise Failed("NVML lists the process, but not its memory")
    expect(used >= _SAMPLE, f"a process that took {mib(_SAMPLE)} is listed with {mib(used)}")
    return f"a process that took {mib(_SAMPLE)} is listed with {mib(used)}, context included"


def nvml_samples(rig: Rig) -> str:
    worker = rig.outsider()
    worker.call("work.keep_busy", rig.iterations(0.05))
    if worker.pid not in (rig.card.processes() or {}):
        raise NotRun("NVML does not know processes by their pids here: see driver.pids")
    start = time.monotonic()
    while (waited_s := time.monotonic() - start) < 10:
        if (working := rig.card.working_pids()) is None:
            raise NotRun("NVML gives no utilisation by process on this card")
        if worker.pid in working:
            return f"a busy process was named after {waited_s:.1f} s"
        time.sleep(0.1)
    raise Failed("a busy process was not named in 10 s")


def nvml_ignores_variable(rig: Rig) -> str:
    listed = rig.outsider(CUDA_VISIBLE_DEVICES="").call("card.nvml_uuids")
    expect(rig.uuid in listed, f"CUDA calls the card {rig.uuid}, and NVML lists {listed}")
    return "by CUDA's UUID, with CUDA_VISIBLE_DEVICES empty"


def _growth(rig: Rig, way: str, piece: int, most: int) -> int:
    with rig.outsider_on_card() as worker:
        before = rig.measured_use(worker)
        if worker.call("memory.fill", way, piece, most)["refused"]:
            raise NotRun("the card is full")
        return rig.measured_use(worker) - before


CHECKS = [
    Check(
        "driver.lookups",
        "cuGetProcAddress gives the exported entry points.",
        lookups,
        "Programs built on the CUDA runtime may miss the library. Do not slice on this driver.",
    ),
    Check(
        "driver.granules",
        "Memory comes in 2 MiB granules, small blocks packed.",
        granules,
        "The library's count is off by the rounding. That is safe if the ceiling checks pass.",
    ),
    Check(
        "driver.reset",
        "A reset frees only what belongs to the context.",
        reset_keeps,
        "A process that resets its device is charged wrongly until it exits.",
    ),
    Check(
        "driver.unseen",
        "The driver takes little memory unasked.",
        unseen_memory,
        "Raise `admission.reserve`, which covers this until the agent charges it to the slice.",
    ),
    Check(
        "driver.stack",
        "A context with no stack is smaller.",
        small_stack,
        "The agent's probe takes a whole context, so raise `admission.reserve`.",
    ),
    Check(
        "driver.events",
        "Event times include neighbours' turns.",
        with_retries(events_include_neighbours),
        "The agent's refunds will let slices on a busy card pass their shares.",
    ),
    Check(
        "driver.turns",
        "Processes get equal turns, whatever their kernels.",
        with_retries(equal_turns),
        "On a busy card, slices with long kernels will gain on those with short ones.",
    ),
    Check(
        "driver.wait",
        "A turn lasts a few milliseconds.",
        with_retries(short_wait),
        "Light jobs will lag on a busy card. See `nvidia-smi compute-policy --set-timeslice`.",
    ),
    Check(
        "driver.switches",
        "Switching between processes costs little.",
        with_retries(switches),
        "Slices on a full card will get less than their shares. Lower `admission.slices_per_card`.",
    ),
    Check(
        "driver.capture",
        "A relaxed thread may query events in a capture.",
        relaxed_queries,
        "Measuring a slice's GPU time can break its CUDA graphs.",
    ),
    Check(
        "driver.pids",
        "NVML gives each process's memory under its pid.",
        nvml_pids,
        "The agent cannot tell which slice is over. Drivers before 565 give the host's pids in a "
        "container, so there run this as the agent runs: in the host's PID namespace.",
    ),
    Check(
        "driver.samples",
        "NVML names the processes that are working.",
        nvml_samples,
        "Work outside any slice may go unnoticed.",
    ),
    Check(
        "driver.uuids",
        "NVML finds the card whatever CUDA is shown.",
        nvml_ignores_variable,
        "The agent cannot find its card.",
    ),
]
