"""Unmodified frameworks in an on-demand slice, under the real library and the real agent."""

import signal
import time
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

from fracspawner.messages.agent import GateOrder
from tests.agent.rig import Rig, reading, wait_for
from tests.frameworks.framework import PROGRAMS, Student
from tests.frameworks.test_acceptance import passed, rehearse
from tests.frameworks.test_doctor import outcomes_of

MODULES = {"pytorch": "torch", "tensorflow": "tensorflow", "jax": "jax"}
# A thread of JAX's asks about its streams every 5 s, which is no use of the card.
QUIET_S = {"tensorflow": 0.2, "jax": 6}


@dataclass
class Notebook:
    """A student's process. The test takes the service's part, by giving the agent its orders."""

    rig: Rig
    lease: object
    student: Student

    def order(self, state, **fields):
        self.lease.gate = GateOrder(state=state, **fields)
        self.rig.sync()

    def until(self, condition):
        return self.rig.until(lambda report: condition(reading(report, self.lease).demand))

    def used_bytes(self):
        return self.rig.card.record().used_bytes[self.student.pid]

    def call_when_attached(self, function):
        """The call must wait, with nothing on the card, until the slice is attached."""
        self.student.begin(function)
        self.until(lambda demand: demand.wants)
        assert not self.used_bytes()
        self.order("attached")
        result = self.student.result()
        assert self.used_bytes()
        return result

    def interrupt_waiting(self, function):
        self.student.begin(function)
        self.until(lambda demand: demand.wants)
        self.student.process.send_signal(signal.SIGINT)
        return self.student.result()

    def park(self, after_s=0.2):
        wait_for(lambda: self.rig.reports[-1].parks)
        self.order("attached", park_after_s=after_s)
        self.until(lambda demand: demand.parked_mib and demand.holds is False)
        self.order("detached")
        assert not self.used_bytes()


@contextmanager
def notebook_with(framework, **variables):
    """The process must exit cleanly at the end, whether or not it is parked."""
    with Rig() as rig:
        rig.orders.test_parking = True
        lease = rig.lease(2048, compute_bp=2500, gate=GateOrder(state="detached"))
        environment = rig.environment(lease) | variables
        with framework.start(environment, PROGRAMS / "on_demand.py") as student:
            lease.root_pid = student.pid
            assert student.call("load", framework=MODULES[framework.name]) is not False
            yield Notebook(rig, lease, student)
        assert "Traceback" not in rig.log(), rig.log()
        assert rig.card.record().fatal_restores == 0


@pytest.mark.timeout(300, func_only=True)
def test_pytorch_outlives_refusals_and_interrupts_before_it_attaches_and_while_parked(pytorch):
    with notebook_with(pytorch) as notebook:
        notebook.order("refused", message="You have no credits left.")
        assert "CUDA error" in notebook.student.call("put")
        assert "You have no credits left." in notebook.student.errors()
        notebook.order("waiting", message="You are number 3 in line.")
        assert notebook.interrupt_waiting("put") == "interrupted"
        notebook.until(lambda demand: not demand.wants)
        assert notebook.call_when_attached("put") == "done"
        assert notebook.student.call("is_intact")
        notebook.student.call("train")
        notebook.park()
        assert notebook.interrupt_waiting("put") == "interrupted"
        notebook.until(lambda demand: not demand.wants)
        assert notebook.call_when_attached("is_intact")
        notebook.student.call("train")
        notebook.park()


@pytest.mark.timeout(300, func_only=True)
@pytest.mark.parametrize("backend", ["native", "cudaMallocAsync"])
def test_parked_pytorch_frees_tensors_and_trains_on_the_cpu_with_no_wake(pytorch, backend):
    with notebook_with(pytorch, PYTORCH_CUDA_ALLOC_CONF=f"backend:{backend}") as notebook:
        assert notebook.call_when_attached("put") == "done"
        notebook.student.call("keep_tensors_whose_freeing_takes_events")
        notebook.park()
        notebook.order("refused", message="You have no credits left.")
        notebook.student.call("free_those_tensors")
        notebook.student.call("train_on_the_cpu")
        assert "You have no credits left." not in notebook.student.errors()
        notebook.order("detached")
        assert notebook.call_when_attached("is_intact")
        notebook.student.call("keep_tensors_whose_freeing_takes_events")
        assert notebook.rig.card.record().blocked_calls == 0


@pytest.mark.timeout(300, func_only=True)
@pytest.mark.parametrize("name", ["tensorflow", "jax"])
def test_it_attaches_after_a_refusal_and_parks_with_its_data_intact(request, name):
    with notebook_with(request.getfixturevalue(name)) as notebook:
        notebook.order("refused", message="You have no credits left.")
        assert "Error" in notebook.student.call("put")
        assert "You have no credits left." in notebook.student.errors()
        notebook.order("detached")
        if name == "jax":
            # JAX looks for a card once, and from then on it would use the CPU.
            assert "Platforms present are: cpu" in notebook.student.call("put")
            notebook.student.call("clear_jax_backends")
        assert notebook.call_when_attached("put") == "done"
        notebook.park(after_s=QUIET_S[name])
        time.sleep(QUIET_S[name])
        assert not reading(notebook.rig.sync(), notebook.lease).demand.wants
        assert notebook.call_when_attached("is_intact")
        notebook.park()


def test_the_doctor_parks_and_wakes_pytorch(pytorch, host):
    checks = "demand.torch", "parking.torch-expandable", "parking.torch-async"
    for outcome in outcomes_of(pytorch, host, *checks).values():
        assert outcome["verdict"] == "pass", outcome["detail"]
    assert host.cards[0].record().restores == 3, "one is the test of the machine"


def test_a_rehearsal_parks_pytorch_again_and_again_and_with_loader_workers(pytorch, tmp_path):
    checks = rehearse(pytorch, tmp_path, "--part=parking.cycles", "--part=parking.dataloader")
    assert "3 cycles with its tensors intact" in passed(checks["parking.cycles"])
    assert "64 MiB intact" in passed(checks["parking.dataloader"])
