"""The compute share, judged by work done: a job's speed in a slice over its speed in none.

That needs no trust in the library's own meter or in NVML's samples.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean, median

from fracspawner.diagnose.doctor.outcome import Check, expect
from fracspawner.diagnose.doctor.rig import Rig
from fracspawner.diagnose.worker import Worker

CAP_PERCENT = 25
TOLERANCE_POINTS = 3
WARM_S = 1.0
MEASURE_S = 3.0
_ATTEMPTS = 3


@dataclass(frozen=True)
class Job:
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


TYPICAL = Job(0.002, 10)
JOBS = {
    "short": ("0.1 ms kernels", Job(0.0001, 200)),
    "long": ("200 ms kernels", Job(0.2, 1)),
    "grid": ("kernels of many blocks", Job(0.0005, 10, blocks=4096)),
    "graph": ("graphs", Job(0.001, 20, graph=True)),
    "streams": ("four streams", Job(0.002, 20, streams=4)),
}


def alone_s(rig: Rig, job: Job) -> float:
    """The job's time with the card to itself. The quickest counts, since noise only adds."""
    shape = job.shape(rig)
    with rig.outsider() as worker:
        return float(min(worker.call("work.rounds", shape, 0.1, 0.3)))


def received_percent(rig: Rig, job: Job, workers: Sequence[Worker]) -> list[float]:
    """The share of the card that each gets while all of them repeat the job."""
    best_s = alone_s(rig, job)
    for worker in workers:
        worker.start("work.rounds", job.shape(rig), WARM_S, MEASURE_S)
    return [100 * best_s / fmean(worker.result()) for worker in workers]


def capped(job: Job, processes: int, rig: Rig) -> str:
    rig.needs_idle_card()
    test = rig.slice(processes, compute_bp=CAP_PERCENT * 100)
    workers = [test.process() for _ in range(processes)]
    # A busy host can starve the card for a moment, but cannot make a slice faster.
    for _attempt in range(_ATTEMPTS):
        percent = sum(received_percent(rig, job, workers))
        if percent >= CAP_PERCENT - TOLERANCE_POINTS:
            break
    said = f"{percent:.1f}% of the card under a cap of {CAP_PERCENT}%"
    expect(percent <= CAP_PERCENT + TOLERANCE_POINTS, f"too much: {said}")
    expect(percent >= CAP_PERCENT - TOLERANCE_POINTS, f"too little: {said}")
    return said


def neighbours(rig: Rig) -> str:
    """With no agent each is also billed for the other's turns, so only the cap is promised."""
    rig.needs_idle_card()
    caps = (20, 40)
    workers = [rig.slice(compute_bp=cap * 100).process() for cap in caps]
    got = received_percent(rig, TYPICAL, workers)
    said = f"{got[0]:.1f}% and {got[1]:.1f}% under caps of {caps[0]}% and {caps[1]}%"
    for cap, percent in zip(caps, got, strict=True):
        expect(percent <= cap + TOLERANCE_POINTS, f"too much: {said}")
        expect(percent >= cap / 2 - TOLERANCE_POINTS, f"too little: {said}")
    return said


def light_job(rig: Rig) -> str:
    rig.needs_idle_card()
    worker = _paced_process(rig)
    job = Job(0.002, 2)
    best_s = alone_s(rig, job)
    taken_s = median(worker.call("work.rounds", job.shape(rig), WARM_S, 1, 9 * best_s))
    said = f"a step of {best_s * 1000:.1f} ms took {taken_s * 1000:.1f} ms"
    expect(taken_s <= 1.5 * best_s, f"too little: {said}")
    return f"needing 10% of the card, {said}"


def capture(rig: Rig) -> str:
    _paced_process(rig).call("work.capture_under_load", rig.iterations(0.002), 20)
    return "20 graphs were captured and run while launches were being held"


def _paced_process(rig: Rig) -> Worker:
    """A process that has been seen to be held back, so that what it gets away with means much."""
    worker = rig.slice(compute_bp=CAP_PERCENT * 100).process()
    best_s = alone_s(rig, TYPICAL)
    percent = 100 * best_s / fmean(worker.call("work.rounds", TYPICAL.shape(rig), 0.5, 0.5))
    expect(percent < 1.5 * CAP_PERCENT, f"too much: {percent:.0f}% under a cap of {CAP_PERCENT}%")
    return worker


CHECKS = [
    *(
        Check(f"share.{name}", f"The share holds for {what}.", partial(capped, job, 1))
        for name, (what, job) in JOBS.items()
    ),
    Check("share.processes", "Three processes draw on one share.", partial(capped, TYPICAL, 3)),
    Check("share.neighbours", "Two busy slices each keep under their cap.", neighbours),
    Check("share.light", "A job that needs less than its share is not slowed.", light_job),
    Check("share.capture", "Pacing breaks no stream capture.", capture),
]
