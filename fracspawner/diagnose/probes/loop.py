"""A job's step, repeated in a thread while the worker answers other probes."""

from __future__ import annotations

import bisect
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor


class _Loop:
    def __init__(self, step: Callable[[], None]) -> None:
        self.ends_at: list[float] = []
        """On the monotonic clock, which all processes share."""
        self.stopping = threading.Event()
        self.done = ThreadPoolExecutor(1).submit(self._repeat, step)

    def _repeat(self, step: Callable[[], None]) -> None:
        while not self.stopping.is_set():
            step()
            self.ends_at.append(time.monotonic())

    def wait_for_step(self, after: float) -> None:
        """Raises the error that ended the thread, if one did."""
        while not self.ends_at or self.ends_at[-1] < after:
            if self.done.done():
                self.done.result()
                raise RuntimeError("the job was stopped")
            time.sleep(0.01)


_loops: list[_Loop] = []


def start(step: Callable[[], None]) -> None:
    """Returns once the first step has ended."""
    _loops.append(_Loop(step))
    _loops[-1].wait_for_step(0)


def stop() -> None:
    _loops[-1].stopping.set()
    _loops[-1].done.result()


def step_s_between(start: float, end: float) -> float:
    """The mean time of the steps that overlap this span, which begins after the first step."""
    _loops[-1].wait_for_step(end)
    ends_at = _loops[-1].ends_at
    first, last = bisect.bisect_right(ends_at, start) - 1, bisect.bisect_left(ends_at, end)
    return (ends_at[last] - ends_at[first]) / (last - first)
