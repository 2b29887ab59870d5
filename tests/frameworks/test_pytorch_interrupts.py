"""Interrupting a notebook reaches real PyTorch while its launch is being held."""

import signal

import pytest

from tests.agent.rig import wait_for


@pytest.mark.timeout(300, func_only=True)
def test_a_held_launch_lets_python_handle_an_interrupt(pytorch, host):
    """At 0.01% a kernel of 50 ms holds the next for 500 s, which outlasts the test's patience."""
    own, inside = host.slice(1024, compute_bp=1)
    with pytorch.start(inside) as student:
        assert student.call("take", mib=1) == "cuda:0"
        student.begin("launch_until_interrupted")
        wait_for(lambda: own.usage().held_s > 0.2)
        student.process.send_signal(signal.SIGINT)
        assert student.result() == "interrupted"
