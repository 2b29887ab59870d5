"""On-demand slices with the real agent and library. The test gives the service's orders."""

import secrets

import pytest

from fracspawner.messages.agent import GateOrder, SliceOrder
from fracspawner.simulator import Card
from tests.agent.kernels import RigKernel
from tests.agent.rig import Rig, reading, wait_for

UNAVAILABLE = "CUDA_ERROR_DEVICE_UNAVAILABLE"
DETACHED, ATTACHED = GateOrder(state="detached"), GateOrder(state="attached")
WAITING = GateOrder(state="waiting", message="You are number 3 in the line.")
PARKS_AT_ONCE = GateOrder(state="attached", park_after_s=0.2)
NEVER_S = 1000
"""With this long between reports, only those that the agent sends of its own accord come."""


def until_demand(rig, lease, **expected):
    """The last report, once it says this of the lease. It may have been sent already."""

    def latest():
        found = reading(report := rig.reports[-1], lease)
        demand = found.demand.model_dump() if found and found.demand else {}
        return expected.items() <= demand.items() and report

    return wait_for(latest)


def waiting_kernel(rig):
    lease = rig.lease(gate=WAITING)
    (kernel := RigKernel(rig, lease)).begin("use()")
    wait_for(lambda: WAITING.message in kernel.stderr())
    return lease, kernel


@pytest.fixture(scope="module", autouse=True)
def abandoned():
    """A call whose agent was killed for good. Its 30 s pass while the other tests run."""
    with Rig() as rig:
        _, kernel = waiting_kernel(rig)
        rig.stop_agent()
        yield kernel


@pytest.fixture(scope="module")
def shared_rig():
    with Rig(Card(vram_mib=4096)) as rig:
        rig.orders.test_parking = True
        rig.until(lambda report: report.parks)
        yield rig


@pytest.fixture
def rig(shared_rig):
    yield shared_rig
    assert "Traceback" not in shared_rig.log(), shared_rig.log()
    shared_rig.end_jobs()
    shared_rig.orders.slices.clear()
    shared_rig.orders.next_report_s, shared_rig.away = 0.25, False
    # An unknown lease's hello has the agent report at once.
    shared_rig.connect().say("hello", 1, secrets.token_hex(16), "-", 1)


def test_the_self_test_is_nobodys_stray(rig):
    assert rig.card.record().restores == 1
    assert not any(report.outside_mib or report.parking_problem for report in rig.reports)


def test_an_attach_and_a_release_wait_for_no_regular_report(rig):
    until_demand(rig, rig.lease(gate=DETACHED), holds=False)
    rig.orders.next_report_s = NEVER_S
    wait_for(lambda: rig.answered.next_report_s == NEVER_S)
    lease = SliceOrder(lease_id=secrets.token_hex(16), key="k" * 64, vram_mib=512, gate=ATTACHED)
    rig.orders.slices.append(lease)
    seen, kernel = len(rig.reports), RigKernel(rig, lease)
    assert kernel.run("use()") is True
    demands = [found.demand for r in rig.reports[seen:] if (found := reading(r, lease))]
    assert any(each.may_move for each in demands) and any(each.wants for each in demands)
    kernel.run("close()")
    assert reading(until_demand(rig, lease, wants=False, holds=False), lease).vram_mib == 0


def test_a_call_waits_is_refused_and_can_be_made_again(rig):
    lease, kernel = waiting_kernel(rig)
    assert not rig.card.record().used_bytes[kernel.process.pid]
    lease.gate = GateOrder(state="refused", message="You have no credits left.")
    assert kernel.answer() == UNAVAILABLE
    assert "You have no credits left." in kernel.stderr()
    lease.gate, lease.vram_mib = ATTACHED, 1024
    assert kernel.run("use()") is True
    assert kernel.run("gpu.memory()[1] // MIB") == 1024


def test_a_parked_process_wakes_only_into_room(rig):
    lease = rig.lease(gate=PARKS_AT_ONCE)
    kernel = RigKernel(rig, lease)
    assert kernel.run("use(1500)") is True
    parked = reading(until_demand(rig, lease, wants=False, holds=False), lease)
    assert (parked.vram_mib, parked.counted_mib, parked.without_library) == (0, 0, [])
    assert parked.demand.parked_mib >= 1600

    stranger = rig.job()
    stranger.ask("allocate(2500)")
    kernel.begin("use()")
    wait_for(lambda: "too little of the card free" in kernel.stderr())
    stranger.end()
    assert kernel.answer() is True
    assert rig.card.record().fatal_restores == 0


def test_a_process_that_may_not_park_is_ended_when_the_lease_is_over(rig):
    lease = rig.lease(gate=ATTACHED)
    kernel = RigKernel(rig, lease)
    kernel.run("use()")
    lease.gate = GateOrder(state="leaving", end_in_s=0, message="Your turn is over.")
    with pytest.raises(EOFError, match="Your turn is over"):
        kernel.answer()
    until_demand(rig, lease, wants=False, holds=False)


def test_a_wait_outlives_the_service_and_the_agent(rig):
    held = rig.lease(gate=ATTACHED)
    RigKernel(rig, held).run("use()")
    lease, kernel = waiting_kernel(rig)
    rig.away = True
    wait_for(lambda: "cannot be reached" in kernel.stderr())
    rig.stop_agent()
    seen, rig.away, lease.gate = len(rig.reports), False, ATTACHED
    rig.start_agent()
    assert kernel.answer() is True
    demands = [found.demand for r in rig.reports[seen:] if (found := reading(r, held))]
    assert demands and all(each.holds is not False for each in demands)


def test_a_bad_gate_line_ends_its_connection(rig):
    lease = rig.lease(gate=DETACHED)
    for junk in ("gate", "gate wants 1 2", "gate sleeps 1 0 0 -", "gate wants -1 0 0 -"):
        (line := rig.connect(lease)).say(junk)
        assert line.hear("nothing") is None, junk


def test_a_failed_self_test_unnamed_processes_and_a_service_that_stays_away():
    card = Card(checkpoints="refused", pids="host", driver_version=595)
    with Rig(
        card, tcp=True, prelude="from fracspawner.agent import gate; gate.UNREACHABLE_S = 1"
    ) as rig:
        rig.orders.test_parking = True
        assert "did not park" in rig.until(lambda report: report.parks is False).parking_problem
        lease = rig.lease(gate=PARKS_AT_ONCE)
        kernel = RigKernel(rig, lease)
        kernel.run("use(500)")
        rig.until(lambda report: (reading(report, lease).demand.idle_s or 0) > 1)
        assert reading(rig.sync(), lease).demand.declines is None, "it was never told to park"
        kernel.end()
        until_demand(rig, lease, wants=False, holds=False)

        _, kernel = waiting_kernel(rig)
        rig.away = True
        assert kernel.answer() == UNAVAILABLE
        assert "The GPU service has not answered" in kernel.stderr()


def test_a_call_whose_agent_never_comes_back_fails_with_a_sentence(abandoned):
    assert abandoned.answer() == UNAVAILABLE
    assert "agent has not answered" in abandoned.stderr()
