"""The compute share, judged by work done: a job's speed in a slice over its speed in none.

That needs no trust in the library's own meter or in NVML's samples.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from statistics import fmean, median

from fracspawner.diagnose.doctor.outcome import Check, Failed, expect
from fracspawner.diagnose.doctor.rig import Rig
from fracspawner.diagnose.worker import Worker

CAP_PERCENT = 25
TOLERANCE_POINTS = 3
WARM_S = 1.0
MEASURE_S = 3.0
_ATTEMPTS = 3
_CLOCK_SAMPLES = 5


@dataclass(frozen=True)
class KernelJob:
    """So many kernels, then a wait for them."""

    kernel_s: float
    kernels: int
    blocks: int = 1
    streams: int = 0
    graph: bool = False

    def shape(self, rig: Rig) -> dict[str, int]:
        return {
            "iterations": rig.iterations(self.kernel_s),
            "kernels": self.kernels,
            "blocks": self.blocks,
            "streams": self.streams,
            "graph": self.graph,
        }


TYPICAL = KernelJob(0.002, 10)
JOBS = {
    "short": ("0.1 ms kernels", KernelJob(0.0001, 200)),
    "long": ("200 ms kernels", KernelJob(0.2, 1)),
    "grid": ("kernels of many blocks", KernelJob(0.0005, 10, blocks=4096)),
    "graph": ("graphs", KernelJob(0.001, 20, graph=True)),
    "streams": ("four streams", KernelJob(0.002, 20, streams=4)),
}


class TooLittle(Failed):
    """A share was too low. A busy host can cause that for a moment, so it is tried again."""


def with_retries(measure: Callable[[Rig], str]) -> Callable[[Rig], str]:
    """A check on timings: it waits for an idle card, and tries again after `TooLittle`."""

    def run(rig: Rig) -> str:
        for _attempt in range(_ATTEMPTS - 1):
            rig.needs_idle_card()
            with suppress(TooLittle):
                return measure(rig)
            rig.clear()
        rig.needs_idle_card()
        return measure(rig)

    return run


def expect_between(least: float, found: float, most: float, said: str) -> str:
    expect(found <= most, f"too much: {said}")
    if found < least:
        raise TooLittle(f"too little: {said}")
    return said


class Baseline:
    """A job's time with the card to itself, against which later runs of it are judged.

    A card may lower its clock when it is lightly used or hot. The kernel's time follows the clock
    alone, so later times are scaled to the clock of the baseline.
    """

    def __init__(self, rig: Rig, job: KernelJob) -> None:
        self._rig, self._shape = rig, job.shape(rig)
        with rig.outsider() as worker:
            # The quickest counts, since noise only adds.
            self.seconds: float = min(worker.call("work.rounds", self._shape, 0.2, 0.3))
            self._clock_mhz = rig.clock_mhz()
        self.note = ""
        """Words to add to a result if the last times were scaled for the clock, or else empty."""

    def rounds(
        self, workers: Sequence[Worker], for_s: float = MEASURE_S, gap_s: float = 0
    ) -> list[list[float]]:
        """Each worker's times, while all of them repeat the job."""
        for worker in workers:
            worker.start("work.rounds", self._shape, WARM_S, for_s, gap_s)
        time.sleep(WARM_S)
        clock_mhz = 0
        for _sample in range(_CLOCK_SAMPLES):
            clock_mhz = max(clock_mhz, self._rig.clock_mhz() or 0)
            time.sleep(for_s / _CLOCK_SAMPLES)
        scale, self.note = 1.0, ""
        if clock_mhz and self._clock_mhz and abs(clock_mhz / self._clock_mhz - 1) > 0.02:
            scale = clock_mhz / self._clock_mhz
            self.note = (
                f" (allowing for a clock that went from {self._clock_mhz} to {clock_mhz} MHz)"
            )
        return [[seconds * scale for seconds in worker.result()] for worker in workers]

    def percents(self, workers: Sequence[Worker], for_s: float = MEASURE_S) -> list[float]:
        """The share of the card that each gets."""
        return [100 * self.seconds / fmean(times) for times in self.rounds(workers, for_s)]


def capped(job: KernelJob, processes: int, rig: Rig) -> str:
    alone = Baseline(rig, job)
    test = rig.slice(processes, compute_bp=CAP_PERCENT * 100)
    percent = sum(alone.percents([test.process() for _ in range(processes)]))
    said = f"{percent:.1f}% of the card under a cap of {CAP_PERCENT}%{alone.note}"
    least, most = CAP_PERCENT - TOLERANCE_POINTS, CAP_PERCENT + TOLERANCE_POINTS
    return expect_between(least, percent, most, said)


def neighbours(rig: Rig) -> str:
    """With no agent each is also billed for the other's turns, so only the cap is promised."""
    caps, alone = (20, 40), Baseline(rig, TYPICAL)
    got = alone.percents([rig.slice(compute_bp=cap * 100).process() for cap in caps])
    said = f"{got[0]:.1f}% and {got[1]:.1f}% under caps of {caps[0]}% and {caps[1]}%{alone.note}"
    for cap, percent in zip(caps, got):
        expect_between(cap / 2 - TOLERANCE_POINTS, percent, cap + TOLERANCE_POINTS, said)
    return said


def light_job(rig: Rig) -> str:
    worker, alone = _paced_process(rig), Baseline(rig, KernelJob(0.002, 2))
    taken_s = median(alone.rounds([worker], for_s=1, gap_s=9 * alone.seconds)[0])
    step = f"a step of {alone.seconds * 1000:.1f} ms took {taken_s * 1000:.1f} ms"
    if taken_s > 1.5 * alone.seconds:
        raise TooLittle(f"too little: {step}{alone.note}")
    return f"needing 10% of the card, {step}{alone.note}"


def capture(rig: Rig) -> str:
    _paced_process(rig).call("work.capture_under_load", rig.iterations(0.002), 20)
    return "20 graphs were captured and run while launches were being held"


def _paced_process(rig: Rig) -> Worker:
    """A process in a capped slice. Raises Failed unless the cap is seen to hold it back."""
    alone, worker = Baseline(rig, TYPICAL), rig.slice(compute_bp=CAP_PERCENT * 100).process()
    (percent,) = alone.percents([worker], for_s=0.5)
    expect(percent < 1.5 * CAP_PERCENT, f"too much: {percent:.0f}% under a cap of {CAP_PERCENT}%")
    return worker


def _check(name: str, claim: str, measure: Callable[[Rig], str]) -> Check[Rig]:
    advice = (
        "Shares are not exact on this card, though ceilings do not depend on them. "
        "`sharing.pacing: false` lets slices simply take turns."
    )
    return Check(f"share.{name}", claim, with_retries(measure), advice)


CHECKS = [
    *(
        _check(name, f"The share holds for {what}.", partial(capped, job, 1))
        for name, (what, job) in JOBS.items()
    ),
    _check("processes", "Three processes draw on one share.", partial(capped, TYPICAL, 3)),
    _check("neighbours", "Two busy slices each keep under their cap.", neighbours),
    _check("light", "A job that needs less than its share is not slowed.", light_job),
    _check("capture", "Pacing breaks no stream capture.", capture),
]
