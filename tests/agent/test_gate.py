"""The relay's rules, with each order of events played out exactly."""

import pytest

from fracspawner.agent import wakes
from fracspawner.agent.gate import UNREACHABLE_S, GateContext, SliceGate
from fracspawner.agent.gate_process import GateLine, GateProcess
from fracspawner.agent.tenants import Tenants
from fracspawner.messages.agent import GateOrder, SliceOrder
from fracspawner.units import MIB


def order_of(state, name="home", **gate):
    return SliceOrder(lease_id=name, key="k", vram_mib=2048, gate=GateOrder(state=state, **gate))


class Server:
    """One on-demand server's gate. A second passes at each step."""

    def __init__(self, **context):
        self.now, self.hurries = 0.0, 0
        self.context = GateContext(self._hurry, **{"knows_processes": True, **context})
        self.gate = SliceGate(order_of("detached"), self.context, self.now)

    def _hurry(self):
        self.hurries += 1

    def step(self):
        self.now += 1
        return self.now

    def report(self):
        return self.gate.demand(self.step())

    def order(self, state, **gate):
        self.gate.apply_order(order_of(state, **gate), self.step())

    def exchange(self, state, **gate):
        demand = self.report()
        self.order(state, **gate)
        return demand

    def holder(self):
        process = Process(self, "wants", 1)
        self.exchange("attached")
        process.say("holds", 1)
        process.heard()
        return process


class Process:
    def __init__(self, server, *line):
        self._server, self._lines = server, []
        self.at_gate = GateProcess(lambda line: self._lines.append(line) or True, None)
        server.gate.join(self.at_gate, server.step())
        if line:
            self.say(*line)

    def say(self, *line):
        self._server.gate.hear_gate(self.at_gate, GateLine(*line), self._server.step())

    def ask_where(self):
        self._server.gate.hear_where(self.at_gate)

    def die(self):
        self._server.gate.leave(self.at_gate, self._server.step())

    def heard(self):
        """Since the last call."""
        lines, self._lines[:] = self._lines[:], []
        return lines


def test_only_orders_that_answer_an_ask_let_it_go():
    server = Server()
    server.report()
    process = Process(server, "wants", 1)
    assert server.hurries == 1
    server.order("attached")
    assert "go 1" not in process.heard()
    assert server.exchange("attached").wants
    assert process.heard() == ["size 2048 0", "go 1"]
    demand = server.report()
    assert demand.holds and not demand.wants


@pytest.mark.parametrize("state", ["attached", "refused"])
def test_an_answer_is_not_for_an_ask_that_came_after_the_report(state):
    server = Server()
    process = Process(server, "wants", 1)
    server.report()
    process.say("wants", 2)
    server.order(state)
    assert process.heard()[-1] == "wait 2 -"


def test_a_slice_that_is_held_and_was_reported_so_needs_no_report():
    server = Server()
    server.holder()
    assert "go 1" not in Process(server, "wants", 1).heard(), "the last report held nothing"
    server.exchange("attached")
    hurries = server.hurries
    assert "go 1" in Process(server, "wants", 1).heard()
    assert server.hurries == hurries


def test_a_report_of_an_unused_slice_that_is_on_its_way_stops_any_go():
    server = Server()
    first = server.holder()
    server.exchange("attached")
    first.die()
    server.gate.see_memory(False, False, server.step())
    assert server.report().holds is False
    server.gate.see_memory(True, False, server.step())
    assert "go 1" not in Process(server, "wants", 1).heard()


def test_a_slice_is_held_until_a_later_reading_shows_its_memory_gone():
    server = Server()
    process = server.holder()
    began_before = server.step()
    process.say("parked", 1, 300 * MIB)
    server.gate.see_memory(False, False, began_before)
    assert server.report().holds
    server.gate.see_memory(True, False, server.step())
    assert server.report().holds
    hurries = server.hurries
    server.gate.see_memory(False, False, server.step())
    demand = server.report()
    assert (demand.holds, demand.parked_mib, server.hurries) == (False, 300, hurries + 1)


@pytest.mark.parametrize(
    ("unexplained", "after_s", "holds"), [(False, 1, False), (True, 1, True), (True, 6, False)]
)
def test_without_names_the_cards_total_decides_for_a_while(unexplained, after_s, holds):
    server = Server()
    server.holder().die()
    server.gate.see_memory(None, unexplained, server.now + after_s)
    assert server.report().holds is holds


def test_a_new_agent_does_not_say_that_a_slice_is_unused_or_may_move():
    server = Server(knows_processes=False)
    process = Process(server)
    process.ask_where()
    assert process.heard() == ["size 2048 0", "here"]
    assert server.report().holds is None


def test_a_refusal_is_plain_and_the_process_may_ask_again():
    server = Server()
    process = Process(server, "wants", 1)
    server.exchange("refused", message="No crédits\nleft " + "x" * 600)
    line = process.heard()[-1]
    assert line.startswith("no 1 No credits left xxx") and len(line) < 512
    assert not server.report().wants
    process.say("wants", 2)
    server.exchange("attached")
    assert process.heard()[-1] == "go 2"


def test_a_call_waits_for_a_silent_service_only_so_long():
    server = Server(service_answers=False)
    process = Process(server, "wants", 1)
    server.report()
    server.gate.miss_orders(UNREACHABLE_S - 1, server.step())
    assert process.heard()[-1] == "wait 1 The GPU service cannot be reached."
    server.gate.miss_orders(UNREACHABLE_S, server.step())
    assert process.heard()[-1].startswith("no 1 The GPU service has not answered")


@pytest.mark.parametrize(
    ("parks", "after_s", "told"), [(True, 1.5, 1), (True, None, 0), (False, 1.5, 0), (None, 1.5, 0)]
)
def test_parking_needs_both_the_self_test_and_the_order(parks, after_s, told):
    server = Server(parks=parks)
    process = server.holder()
    server.exchange("attached", park_after_s=after_s)
    assert process.heard() == ["park 1500"] * told
    server.exchange("leaving", park_after_s=after_s, end_in_s=9, message="Over.")
    assert process.heard() == [f"leave 9 {told} Over."]
    newcomer = Process(server, "wants", 1)
    assert server.exchange("leaving", end_in_s=5).wants
    assert {line.split()[0] for line in newcomer.heard()} == {"size", "wait"}


def test_a_process_that_holds_a_slice_with_no_lease_is_given_notice():
    server = Server()
    process = Process(server, "holds", 1)
    server.exchange("detached")
    assert [line[:10] for line in process.heard()[1:]] == ["leave 10 0", "leave 8 0 "]


def test_processes_that_ask_the_way_together_get_one_answer():
    server = Server()
    first, second = Process(server), Process(server)
    first.ask_where()
    assert server.report().may_move
    second.ask_where()
    assert first.heard() == second.heard() == ["size 2048 0"]
    server.order("moved", card_uuid="GPU-2", agent_address="unix:/two")
    assert first.heard() == second.heard() == ["moved GPU-2 unix:/two"]
    first.say("wants", 1)
    assert first.heard()[-1].startswith("no 1 This server has moved")


def test_a_server_with_cuda_initialised_stays():
    server = Server()
    Process(server, "none")
    process = Process(server)
    process.ask_where()
    assert process.heard()[-1] == "here"
    assert not server.report().may_move


class Sleepers:
    """Attached servers, each with one process that is to wake."""

    def __init__(self, *sizes_mib):
        self.servers = [Server() for _ in sizes_mib]
        self.processes = []
        for server, size_mib in zip(self.servers, sizes_mib, strict=True):
            self.processes.append(Process(server, "wakes", 1, size_mib * MIB))
            server.exchange("attached")

    def going(self, free_mib, at):
        free_bytes = None if free_mib is None else free_mib * MIB
        wakes.admit([server.gate for server in self.servers], free_bytes, at, at)
        return [process.at_gate.is_restoring for process in self.processes]


def test_a_wake_needs_its_bytes_and_a_margin_and_does_not_hold_up_a_smaller_one():
    sleepers = Sleepers(1000, 500)
    assert sleepers.going(None, at=10) == [False, False]
    assert sleepers.going(500, at=10) == [False, False]
    sleepers.servers[0].exchange("attached")
    assert "it needs 1064 MiB" in sleepers.processes[0].heard()[-1]
    assert sleepers.going(1000, at=10) == [False, True]


def test_one_restore_at_a_time_and_the_next_needs_a_reading_from_after_it():
    sleepers = Sleepers(500, 500)
    assert sleepers.going(9000, at=5) == sleepers.going(9000, at=6) == [True, False]
    sleepers.servers[0].now = 7
    sleepers.processes[0].say("holds", 1)
    assert sleepers.going(9000, at=7) == [False, False]
    assert sleepers.going(9000, at=9) == [False, True]


def test_a_stuck_restore_keeps_its_room_but_not_the_turn():
    sleepers = Sleepers(500, 500)
    assert sleepers.going(1000, at=5) == sleepers.going(1000, at=99) == [True, False]
    assert sleepers.going(1200, at=99) == [True, True]


def test_only_attached_slices_share_the_cards_time():
    tenants = Tenants()
    states = ("attached", "leaving", "detached", "waiting", "refused", "moved")
    tenants.apply_orders([order_of(state, name=state) for state in states])
    assert list(tenants.attached) == ["attached", "leaving"]
    assert "moved" not in tenants.placed and tenants.find("moved")
