"""Real models with random weights: with no slice, metered with no cap, and capped.

Each model is measured once, and four checks judge the measurement.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from statistics import fmean, median
from typing import Any

from fracspawner.diagnose.acceptance.rig import GIB, START_S, AcceptanceRig, expect_metered
from fracspawner.diagnose.doctor.control import with_no_slice
from fracspawner.diagnose.doctor.outcome import Check, NotRun, expect
from fracspawner.diagnose.doctor.rig import SLACK, TrialSlice
from fracspawner.diagnose.doctor.share import CAP_PERCENT, TOLERANCE_POINTS, expect_between
from fracspawner.diagnose.worker import ProbeError, Worker
from fracspawner.units import MIB

MOST_UNSEEN_MIB = 512
_METER_PERCENT = 1
_GPU_BOUND = 0.9
_UNDER_ITS_CAP = 1.15
_SETTLE_S = 0.3


@dataclass(frozen=True)
class Model:
    name: str
    title: str
    batch: int


MODELS = [
    Model("mlp", "a tiny MLP", 16),
    Model("resnet50", "ResNet-50", 16),
    Model("gpt2", "a small GPT-2", 8),
]


@dataclass(frozen=True)
class Measurement:
    """Times are for one training step."""

    torch: str
    batch: int
    rounds_s: list[tuple[float, float, float]]
    """For each round: two processes with no slice, which differ by noise, and the metered one."""
    capped_s: float
    billed_s: float
    """What the metered slice was billed."""
    profiled_s: float | None
    """What the profiler saw on the card, with no slice."""
    unseen_mib: float | None
    """NVML's figure for the metered process, less the library's."""
    bare_clock_mhz: int | None
    capped_clock_mhz: int | None

    @property
    def bare_s(self) -> float:
        return median((first + second) / 2 for first, second, _ in self.rounds_s)


def metered(found: Measurement) -> str:
    percent = 100 * median(2 * timed / (one + other) - 1 for one, other, timed in found.rounds_s)
    noise = 100 * median(abs(one / other - 1) for one, other, _ in found.rounds_s)
    said = (
        f"a step of {_ms(found.bare_s)} takes {percent:+.2f}% with the meter; "
        f"two processes with no slice differ by {noise:.2f}%"
    )
    expect(percent <= _METER_PERCENT + 2 * noise, said)
    if max(percent, noise) > _METER_PERCENT:
        raise NotRun(f"too noisy to tell: {said}")
    return said


def capped(found: Measurement) -> str:
    least, most = CAP_PERCENT - TOLERANCE_POINTS, CAP_PERCENT + TOLERANCE_POINTS
    busy_s = found.profiled_s or found.billed_s
    if busy_s >= _GPU_BOUND * found.bare_s:
        percent = 100 * found.bare_s / found.capped_s
        said = f"{percent:.1f}% of its bare speed under a cap of {CAP_PERCENT}%"
        return expect_between(least, percent, most, said)
    percent, slowed = 100 * busy_s / found.capped_s, found.capped_s / found.bare_s
    said = (
        f"it needs {100 * busy_s / found.bare_s:.0f}% of the card by "
        f"{'the profiler' if found.profiled_s else 'its bill'}; under a cap of {CAP_PERCENT}% it "
        f"has {percent:.1f}%, and takes {slowed:.2f} times as long"
    )
    return expect_between(least if slowed > _UNDER_ITS_CAP else 0, percent, most, said)


def billed(found: Measurement) -> str:
    if found.profiled_s is None:
        raise NotRun(f"the profiler saw no kernel; a step was billed {_ms(found.billed_s)}")
    said = f"a step is billed {_ms(found.billed_s)}, and the profiler sees {_ms(found.profiled_s)}"
    expect(fairly_billed(found.billed_s, found.profiled_s, found.bare_s), said)
    return said


def memory(found: Measurement) -> str:
    if found.unseen_mib is None:
        raise NotRun("NVML does not give this process's memory: see driver.pids")
    said = f"NVML less the library's count is {found.unseen_mib:+,.0f} MiB"
    expect(-SLACK / MIB <= found.unseen_mib <= MOST_UNSEEN_MIB, said)
    return said


def fairly_billed(billed_s: float, true_s: float, wall_s: float) -> bool:
    """Whether a share would come out within the tolerance, at the job's own pace or at the cap."""
    return abs(billed_s - true_s) <= TOLERANCE_POINTS * max(wall_s / 100, true_s / CAP_PERCENT)


def billed_for(
    test: TrialSlice, worker: Worker, probe: str, *arguments: object
) -> tuple[float, Any]:
    """The seconds that the slice is billed for one probe, and what the probe returns."""
    time.sleep(_SETTLE_S)
    before_s = test.usage().gpu_s
    result = worker.call(probe, *arguments)
    time.sleep(_SETTLE_S)
    return test.usage().gpu_s - before_s, result


def _measure(model: Model, rig: AcceptanceRig) -> Measurement:
    rig.needs_idle_card()
    batch, room = model.batch * rig.scale, (1 + 2 * rig.scale) * GIB
    rig.needs_free(3 * (room + rig.charged_context_mib * MIB))
    build = "training.build", model.name, batch
    timed = rig.slice(room=room, timed=True)
    # A rehearsal saves a process, and times the one with no slice twice.
    bare, in_timed = [rig.bare() for _ in range(1 if rig.short else 2)], rig.inside(timed)
    for worker in (*bare, in_timed):
        worker.start(*build)
    with with_no_slice():
        versions = [worker.result(START_S) for worker in bare]
    in_timed.result(START_S)
    expect_metered(timed)

    def step_s(worker: Worker) -> float:
        return fmean(worker.call("training.step_times", rig.seconds(0.2), rig.seconds(0.8)))

    # They take short turns, so that heat and noise reach all alike.
    rounds = range(1 if rig.short else 9)
    rounds_s = [(step_s(bare[0]), step_s(bare[-1]), step_s(in_timed)) for _ in rounds]
    bare_clock_mhz = rig.clock_mhz()
    steps = max(3, round(rig.seconds(2) / rounds_s[-1][0]))
    billed_s, _ = billed_for(timed, in_timed, "training.run", steps)
    real = rig.own_use(in_timed)
    unseen_mib = None if real is None else (real - timed.usage().used_bytes) / MIB
    in_timed.close()
    in_capped = rig.inside(rig.slice(room=room, compute_bp=CAP_PERCENT * 100))
    in_capped.call(*build, timeout_s=START_S)
    capped_s = fmean(in_capped.call("training.step_times", rig.seconds(2), rig.seconds(8)))
    return Measurement(
        torch=versions[0],
        batch=batch,
        rounds_s=rounds_s,
        capped_s=capped_s,
        billed_s=billed_s / steps,
        unseen_mib=unseen_mib,
        bare_clock_mhz=bare_clock_mhz,
        capped_clock_mhz=rig.clock_mhz(),
        # Last, since the profiler slows its process for good.
        profiled_s=_profiled_step_s(bare[0], min(steps, 50)),
    )


def _profiled_step_s(worker: Worker, steps: int) -> float | None:
    """A profiler that breaks costs only the verdict that needs it."""
    try:
        spans = worker.call("training.profile", steps)
    except ProbeError:
        return None
    busy_us = covered_us = 0.0
    for start_us, length_us in sorted(spans):  # Time in which kernels overlap counts once.
        busy_us += max(0, start_us + length_us - max(start_us, covered_us))
        covered_us = max(covered_us, start_us + length_us)
    return busy_us / 1e6 / steps or None


def _judge(model: Model, verdict: Callable[[Measurement], str], rig: AcceptanceRig) -> str:
    def measure() -> Measurement:
        found = _measure(model, rig)
        rig.figures |= asdict(found)
        return found

    return verdict(rig.once(model.title, measure))


def _ms(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms"


_VERDICTS = [
    (
        metered,
        f"The meter slows {{}} by at most {_METER_PERCENT}%.",
        "Every slice pays this, whatever its share.",
    ),
    (
        capped,
        f"Under a cap of {CAP_PERCENT}%, {{}} gets that much of the card, or all that it needs.",
        "Real jobs do not get the shares that they are promised on this card.",
    ),
    (
        billed,
        "The time billed for {} is what the profiler sees.",
        "Jobs like this one get more or less than their shares, by that ratio.",
    ),
    (
        memory,
        f"With {{}}, the library counts all but {MOST_UNSEEN_MIB} MiB of what NVML shows.",
        "The agent charges the difference to the slice, so small slices have little room left.",
    ),
]
CHECKS = [
    Check(
        f"models.{model.name}.{verdict.__name__}",
        claim.format(model.title),
        partial(_judge, model, verdict),
        advice,
    )
    for model in MODELS
    for verdict, claim, advice in _VERDICTS
]
