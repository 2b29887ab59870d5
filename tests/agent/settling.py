"""Waits for a measurement to settle. One sample that fits does not show that it has."""

import time

IN_A_ROW = 4
RELAPSES = 2
"""A loaded machine may spoil a sample or two. More than this is the measurement's own swinging."""


def settle(measure, fits, timeout_s=90):
    """Calls `measure` until enough samples in a row fit, and fails if they keep ceasing to."""
    deadline, samples, run, relapses = time.monotonic() + timeout_s, [], 0, 0
    while run < IN_A_ROW:
        samples.append(measure())
        if fits(samples[-1]):
            run += 1
            continue
        relapses, run = relapses + bool(run), 0
        assert relapses <= RELAPSES, f"it swings in and out: {samples}"
        assert time.monotonic() < deadline, f"it had not settled after {timeout_s} s: {samples}"
