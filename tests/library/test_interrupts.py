"""Ctrl-C reaches a program whose launch is being held, and lifts no cap."""

import signal
import sys
import time
from pathlib import Path

import pytest

from tests.library.building import CHECKOUT
from tests.library.host import go, until

PROGRAM = CHECKOUT / "tests/library/programs/interrupted.py"


def start(host, own, scenario):
    return host.start(own, Path(sys.executable), PROGRAM, scenario)


def wait_until_held(own):
    before_s = own.usage().held_s
    until(lambda: own.usage().held_s > before_s + 0.05)


@pytest.mark.parametrize("scenario", ["main_thread", "other_thread", "more_work_in_the_handler"])
def test_a_held_launch_lets_python_handle_an_interrupt(host, scenario):
    """At 0.01% the launch would be held for 500 s, which outlasts the test's patience."""
    own = host.slice(compute_bp=1)
    process = start(host, own, scenario)
    for _cell in range(3):
        go(process)
        wait_until_held(own)
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == "interrupted\n"
        time.sleep(0.6)  # Until then, launches would still pass for the same interrupt.


def test_a_handler_that_is_saved_and_restored_is_still_the_one_called(host):
    own = host.slice(compute_bp=1)
    process = start(host, own, "swapping_handlers")
    for expected in ("first", "second", "first"):
        go(process)
        wait_until_held(own)
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == f"{expected}\n"
        time.sleep(0.6)


@pytest.mark.parametrize(("number", "most_s"), [(signal.SIGUSR1, 0.2), (signal.SIGINT, 10.4)])
def test_a_storm_of_signals_lifts_no_cap(host, number, most_s):
    own = host.slice(compute_bp=1)
    process = start(host, own, "ignoring")
    go(process)
    wait_until_held(own)
    for _ in range(300):
        process.send_signal(number)
        time.sleep(0.01)
    process.kill()
    assert len(process.stdout.readlines()) * 0.1 <= most_s
