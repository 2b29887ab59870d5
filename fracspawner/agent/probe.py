"""The probe's own process: `python -m fracspawner.agent.probe UUID`. Standard library only.

It opens a context and prints `open`. After a line on its input it times one small job now and
then, printing `START END RAN` in nanoseconds, until its input ends. The times are the card's own,
so a busy CPU is not mistaken for a busy card. It holds no memory but its context.
"""

from __future__ import annotations

import random
import select
import signal
import statistics
import sys
import time
from collections import deque
from contextlib import suppress
from itertools import pairwise

from fracspawner.gpu.cuda import Driver, DriverError, Gpu

DUTY = 0.004
"""Its part of the card's time, on average."""
STEP_S = 0.0002
_LONG_STEPS = 20
"""With the two short steps, a little over two of the hardware's turns."""
JOB_S = (2 + _LONG_STEPS) * STEP_S
_BLOCKING_SYNC = 1


class Probe:
    """Times three kernels. The first covers the time to queue the others. The second is too short
    to be interrupted, and gives the card's speed. In the third every other process gets turns."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._rates = deque([gpu.calibrate(rounds=2)], maxlen=3)
        self._events = [gpu.driver.create("cuEventCreate", _BLOCKING_SYNC) for _ in range(3)]

    def run(self) -> tuple[int, int, int] | None:
        """The job's start, end and time on the card. None if the timing is unreliable."""
        call, step = self._gpu.driver.call, max(1, round(statistics.median(self._rates) * STEP_S))
        start_ns = time.monotonic_ns()
        for event, steps in zip(self._events, (1, 1, _LONG_STEPS), strict=True):
            self._gpu.launch(step * steps)
            call("cuEventRecord", event, None)
        queued_s = (time.monotonic_ns() - start_ns) / 1e9
        call("cuEventSynchronize", self._events[2])
        seen_ns = time.monotonic_ns()
        short_s, long_s = (self._gpu.seconds_between(*pair) for pair in pairwise(self._events))
        if queued_s > 4 * STEP_S or short_s <= 0:
            return None
        self._rates.append(step / short_s)
        if not 0.8 < short_s / STEP_S < 1.25:
            return None
        ran_ns, took_ns = (
            round(short_s * (2 + _LONG_STEPS) * 1e9),
            round((2 * short_s + long_s) * 1e9),
        )
        # It waited for its first turn at most as long as for one of the other two.
        start_ns = max(start_ns, min(seen_ns - took_ns, start_ns + (took_ns - ran_ns) // 2))
        return start_ns, start_ns + took_ns, ran_ns


def _rest() -> bool:
    """Sleeps for a random time, to stay out of step with any cap. False once the input ends."""
    return not select.select([sys.stdin], [], [], JOB_S / DUTY * random.uniform(0.8, 1.2))[0]


def main(uuid: str) -> int:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        with Driver().open(uuid) as gpu:
            print("open", flush=True)
            if not sys.stdin.readline():
                return 0
            with suppress(DriverError):
                gpu.set_stack_bytes(0)
            probe = Probe(gpu)
            while _rest():
                if timing := probe.run():
                    print(*timing, flush=True)
    except DriverError as error:
        print(error, flush=True)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
