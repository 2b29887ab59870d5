"""One job of a fixed size, timed again and again.

The job is the same on every card and every day, so two people can compare their figures.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from statistics import median

from fracspawner.diagnose.worker import ProbeError, Worker
from fracspawner.gpu.cuda import OUT_OF_MEMORY

ITERATIONS = 1_000_000
KERNELS = 30
_RUN_TIMEOUT_S = 120
_WARM_S = 0.5
_STEADY_PERCENT = 10


@dataclass(frozen=True)
class Run:
    at: str
    seconds: float | None
    error: str | None = None

    def text(self) -> str:
        result = self.error if self.seconds is None else f"{self.seconds:.3f} s"
        return f"{datetime.fromisoformat(self.at):%a %H:%M:%S}  {result}"


@dataclass(frozen=True)
class Timing:
    runs: list[Run]
    median_s: float | None
    min_s: float | None
    max_s: float | None
    spread_percent: float | None
    """From the quickest run to the slowest, as a share of the median."""
    summary: str


def runs(count: int, over_s: float, vendor: str = "nvidia") -> Iterator[Run]:
    """Between runs that are spread out, no process holds the card or any of its memory."""
    if not over_s:
        yield from _in_a_row(count, vendor)
        return
    start = time.monotonic()
    for index in range(count):
        time.sleep(max(0, start + over_s * index / (count - 1) - time.monotonic()))
        yield from _in_a_row(1, vendor)


def summarise(done: list[Run], *, runs_kernels: bool = True) -> Timing:
    """A simulated AMD card takes kernels and does not run them."""
    times = [run.seconds for run in done if run.seconds is not None]
    errors = [run.error for run in done if run.error]
    if not times:
        why = errors[-1] if errors else "it was interrupted"
        return Timing(done, None, None, None, None, f"The job could not be timed: {why}.")
    if not runs_kernels:
        said = "The job was launched, but this card runs no kernel, so its steadiness is unknown."
        return Timing(done, None, None, None, None, said)
    middle, least, most = median(times), min(times), max(times)
    spread = round(100 * (most - least) / middle, 1) if len(times) > 1 else None
    if spread is None:
        summary = f"The job took {middle:.3f} s. One run shows no spread."
    else:
        summary = (
            f"The job took {middle:.3f} s, from {least:.3f} s to {most:.3f} s "
            f"in {len(times)} runs: a spread of {spread:.0f}%. "
        ) + (
            "Timings were steady."
            if spread <= _STEADY_PERCENT
            else "A change in your own timings that is smaller than this may not be your doing."
        )
    if errors:
        summary += f" {len(errors)} of the runs failed: {errors[-1]}."
    return Timing(done, middle, least, most, spread, summary)


def _in_a_row(count: int, vendor: str) -> Iterator[Run]:
    with Worker(vendor=vendor) as worker:
        try:
            worker.call("card.open_card")
            _job(worker)  # On AMD's cards, this compiles the kernel.
            # This raises the card's clock, and spends the time that an idle slice has saved up.
            warm_until = time.monotonic() + _WARM_S
            while time.monotonic() < warm_until:
                _job(worker)
            for _run in range(count):
                yield Run(_now(), _job(worker))
        except ProbeError as error:
            full = "there is no room for one more process in the GPU memory that you have"
            yield Run(_now(), None, full if error.code == OUT_OF_MEMORY else str(error))


def _job(worker: Worker) -> float:
    return round(float(worker.call("work.job", ITERATIONS, KERNELS, timeout_s=_RUN_TIMEOUT_S)), 6)


def _now() -> str:
    return datetime.now().astimezone().isoformat(timespec="seconds")
