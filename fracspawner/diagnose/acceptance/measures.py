"""What fracspawner assumes of a card's smallest costs, measured. None of it needs a framework."""

from __future__ import annotations

from statistics import median

from fracspawner.diagnose.acceptance import defaults
from fracspawner.diagnose.acceptance.models import billed_for, fairly_billed
from fracspawner.diagnose.acceptance.rig import AcceptanceRig
from fracspawner.diagnose.doctor.outcome import Check, NotRun, expect
from fracspawner.diagnose.doctor.share import Baseline, KernelJob
from fracspawner.gpu.nvml import MemoryV2
from fracspawner.units import MIB

_TINY_KERNELS_US = (2, 4, 8, 16, 64)
_LOAD = 0.4
_SWITCHING_TOLERANCE = 0.03


def tiny_kernels(rig: AcceptanceRig) -> str:
    """The kernels come at a rate that would keep the card 40% busy, if the host is that fast."""
    rig.needs_idle_card()
    bare, test = rig.outsider(), rig.slice(timed=True)
    bare.call("work.calibrate")
    worker, rows, fair = test.process(), [], True
    for size_us in _TINY_KERNELS_US:
        iterations = rig.iterations(size_us / 1e6)
        kernel_s = bare.call("latency.kernel_s", iterations)
        job = "latency.launch_every", iterations, kernel_s / _LOAD
        worker.call(*job, rig.seconds(0.5))
        billed_s, (count, wall_s) = billed_for(test, worker, *job, rig.seconds(2))
        true_percent, billed_percent = 100 * count * kernel_s / wall_s, 100 * billed_s / wall_s
        rig.figures[f"kernels_of_{size_us}_us"] = {
            "kernel_us": kernel_s * 1e6,
            "period_us": wall_s / count * 1e6,
            "true_percent": true_percent,
            "billed_percent": billed_percent,
        }
        rows.append(f"{kernel_s * 1e6:.1f} µs: {billed_percent:.0f}% for {true_percent:.0f}%")
        fair &= billed_s > 0 and fairly_billed(billed_s, count * kernel_s, wall_s)
    said = f"billed and true parts of the card, by kernel: {'; '.join(rows)}"
    expect(fair, said)
    return said


def calls(rig: AcceptanceRig) -> str:
    rig.needs_idle_card()
    rig.figures |= rig.outsider().call("latency.call_costs")
    record_us = rig.figures["event_record_us"]
    rig.figures["event_call_ns"] = max(0, round(record_us * 1000))
    said = f"recording an event takes {record_us:.1f} µs, where {defaults.EVENT_US} is assumed"
    expect(record_us <= 2 * defaults.EVENT_US, said)
    return said


def switching(rig: AcceptanceRig) -> str:
    """Two busy processes lose a switch for each turn. A tiny kernel beside a busy process waits
    for one turn and two switches. The two measurements give both lengths."""
    rig.needs_idle_card()
    first, second = rig.outsider_on_card(), rig.outsider_on_card()
    percent = sum(Baseline(rig, KernelJob(0.05, 4)).percents([first, second], rig.seconds(8)))
    cost = max(0.0, 100 / percent - 1)
    second.call("work.keep_busy", rig.iterations(0.2))
    tiny = {"iterations": 1, "kernels": 1}
    turn_us = 1e6 * median(first.call("work.rounds", tiny, 0.2, rig.seconds(2))) / (1 + 2 * cost)
    switch_us = turn_us * cost
    rig.figures |= {"switching": cost, "slice_us": round(turn_us), "switch_us": round(switch_us)}
    said = (
        f"a turn lasts {turn_us:,.0f} µs and a switch {switch_us:,.0f} µs, "
        f"which is {cost:.1%} where {defaults.SWITCHING:.0%} is assumed"
    )
    expect(abs(cost - defaults.SWITCHING) <= _SWITCHING_TOLERANCE, said)
    return said


def reserve(rig: AcceptanceRig) -> str:
    """The reserve must hold the agent's probe, and what the driver takes in no process's name."""
    context_mib, before = rig.context_mib, rig.card.memory()
    if context_mib is None or before is None:
        raise NotRun("NVML gives no memory reading for this card")
    rig.figures |= {"context_mib": context_mib, "vram_mib": rig.device["total_bytes"] // MIB}
    if isinstance(before, MemoryV2):
        rig.figures["reserved_mib"] = before.reserved // MIB
    listed_before = rig.listed_bytes()
    workers = [rig.outsider(CUDA_MODULE_LOADING="LAZY") for _ in range(defaults.SLICES_PER_CARD)]
    for worker in workers:
        worker.start("work.job", 1, 1)
    for worker in workers:
        worker.result()
    rig.figures |= workers[0].call("latency.architecture")
    if not all(rig.own_use(worker) for worker in workers) or not (after := rig.card.memory()):
        raise NotRun("NVML does not give each process's memory: see driver.pids")
    unlisted = after.used - before.used - (rig.listed_bytes() - listed_before)
    unlisted_mib = max(0, -(-unlisted // MIB))
    needed_mib, default_mib = context_mib + unlisted_mib, defaults.reserve_mib(context_mib)
    rig.figures |= {"unlisted_mib": unlisted_mib, "reserve_needed_mib": needed_mib}
    said = (
        f"the probe's context takes {context_mib} MiB, and {len(workers)} processes "
        f"{unlisted_mib} MiB that NVML lists under none; the default is {default_mib} MiB"
    )
    expect(needed_mib <= default_mib, said)
    return said


CHECKS = [
    Check(
        "measures.tiny-kernels",
        "Kernels of a few microseconds are billed their true time.",
        tiny_kernels,
        "Small models get more or less than their shares, by that ratio.",
    ),
    Check(
        "measures.calls",
        "The driver's events cost about what the meter was designed for.",
        calls,
        "The meter slows jobs of many small kernels by more than the published figures say.",
    ),
    Check(
        "measures.switching",
        "A switch between processes costs what the meter assumes.",
        switching,
        "The slowdown that the meter shows on a busy card is off by the difference.",
    ),
    Check(
        "measures.reserve",
        "The default reserve covers the agent's probe and the driver.",
        reserve,
        "Raise `admission.reserve`, or a full card has less memory than was leased.",
    ),
]
