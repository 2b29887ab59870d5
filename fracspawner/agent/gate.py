"""Relays between an on-demand slice's processes and the service. No I/O, given the time.

The service ends a lease when a report says that the slice is neither wanted nor held. So a process
is told to go ahead only if the last orders have the slice attached, and their report and every
later one kept it so. From then on it counts as holding, until it says otherwise or dies, and the
slice is held until NVML shows its memory gone.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from fracspawner.agent.gate_process import GateLine, GateProcess
from fracspawner.messages.agent import Demand, GateOrder, SliceOrder
from fracspawner.units import MIB

UNREACHABLE_S = 60
"""Calls wait so long for a service that does not answer."""
_LEAVE_S = 10
"""The notice for a process that holds a slice for which the orders give no time."""
_RECONNECTS_S = 2
_WATCHED_S = 3
_UNNAMED_GONE_S = 5
_ALWAYS_ATTACHED = GateOrder(state="attached")

_NO_SERVICE = "The GPU service cannot be reached."
_GAVE_UP = f"The GPU service has not answered for {UNREACHABLE_S} s. Try again later."
_REFUSED = "The GPU slice was refused."
_BEING_GIVEN_BACK = "This server's slice is being given back. The call then waits for a new one."
_NO_LEASE = "This server no longer has its GPU slice."
_MOVED = "This server has moved to another card. Restart this kernel or program to use the GPU."


@dataclass
class GateContext:
    """What the gates of one card share."""

    report_now: Callable[[], None] = lambda: None
    read_memory_now: Callable[[], None] = lambda: None
    parks: bool | None = None
    """Whether the self-test passed."""
    knows_processes: bool = False
    """False in a new agent, until the processes have had time to reconnect."""
    service_answers: bool = True


class SliceGate:
    """Times are on the monotonic clock. A slice that is not on demand is always attached."""

    def __init__(self, order: SliceOrder, context: GateContext, now: float) -> None:
        self._context = context
        self.processes: list[GateProcess] = []
        self.pids: set[int] = set()
        """Those that have had its memory. NVML may still list one that has died."""
        self._order = order
        self._has_memory = False
        self._released_at = -math.inf
        """When its last process stopped holding. Only a later reading can show the memory gone."""
        self._held_by_word = False
        self._kept_until = -math.inf
        self._reported = Demand()
        self._held_since_orders = False
        self._leave_at: float | None = None
        self.apply_order(order, now)

    @property
    def order(self) -> GateOrder:
        return self._order.gate or _ALWAYS_ATTACHED

    @property
    def has_place(self) -> bool:
        return self.order.state in ("attached", "leaving")

    @property
    def holders(self) -> list[GateProcess]:
        return [process for process in self.processes if process.holds]

    @property
    def holds(self) -> bool:
        return self._held_by_word or self._has_memory

    def join(self, process: GateProcess, now: float) -> None:
        self.processes.append(process)
        self.answer(now)

    def leave(self, process: GateProcess, now: float) -> None:
        self.processes.remove(process)
        if process.is_starting:
            # If it has only lost its connection, it is about to take memory that NVML cannot show.
            self._kept_until = now + _RECONNECTS_S
        if process.waits:
            self._context.report_now()
        self.answer(now)

    def hear_gate(self, process: GateProcess, line: GateLine, now: float) -> None:
        waited = process.waits
        if process.hear(line, now):
            self.answer(now)
            if process.waits or waited:
                self._context.report_now()

    def hear_where(self, process: GateProcess) -> None:
        process.asks_where = True
        if self.order.state != "moved" and not self._may_move():
            self._answer_where()
        else:
            self._context.report_now()

    def _may_move(self) -> bool:
        if self._order.gate is None or not self._context.knows_processes or self.holds:
            return False
        return not any(process.uses_this_card for process in self.processes)

    def _answer_where(self) -> None:
        """All that ask are answered together, so that they use the same card."""
        order = self.order
        for process in self.processes:
            if not process.asks_where:
                continue
            process.asks_where = process.reported_where = False
            if order.state == "moved":
                process.send(f"moved {order.card_uuid} {order.agent_address}")
            else:
                process.uses_this_card = True
                process.tell_size(self._order)
                process.send("here")

    def demand(self, now: float) -> Demand:
        """For the report that is about to be sent. The next orders are taken to answer it."""
        holders = self.holders
        for process in self.processes:
            process.reported_ask, process.reported_where = process.waiting_ask, process.asks_where
        self._held_since_orders &= self.holds
        self._reported = Demand(
            wants=any(process.waits for process in self.processes),
            holds=self.holds or (False if self._context.knows_processes else None),
            idle_s=min((process.idle_s(now) for process in holders), default=None),
            parked_mib=min(2**31 - 1, -(-sum(p.parked_bytes for p in self.processes) // MIB)),
            declines=next((p.line.declines for p in holders if p.line.declines), None),
            may_move=any(process.asks_where for process in self.processes) and self._may_move(),
        )
        return self._reported

    def apply_order(self, order: SliceOrder, now: float) -> None:
        self._order = order
        self._held_since_orders = bool(self._reported.holds)
        if self.order.state == "attached":
            self._leave_at = None
        elif self.order.end_in_s is not None:
            self._leave_at = now + self.order.end_in_s
        for process in self.processes:
            process.answered_ask = process.reported_ask
            if self.order.state == "refused" and process.is_answered:
                process.refuse(self.order.message or _REFUSED)
        self._after_exchange(now)

    def miss_orders(self, silent_s: float, now: float) -> None:
        """The report had no answer, and nor has any for `silent_s`."""
        for process in self.processes:
            if silent_s >= UNREACHABLE_S and process.waits and process.reported_ask is not None:
                process.refuse(_GAVE_UP)
        self._after_exchange(now)

    def _after_exchange(self, now: float) -> None:
        if any(process.reported_where for process in self.processes):
            self._answer_where()
        self.answer(now)

    def may_go(self, process: GateProcess) -> bool:
        """Whether the process waits, and the service cannot be ending the lease as unused."""
        if not process.waits or self.order.state != "attached":
            return False
        is_kept = self._held_since_orders and self.holds
        return self._order.gate is None or process.is_answered or is_kept

    def go(self, process: GateProcess, now: float) -> None:
        process.go(self._order, now)
        self._note_holders(now)

    def answer(self, now: float) -> None:
        """Tells each process how things stand. Call it at least twice a second."""
        for process in self.processes:
            if self.order.state != "moved":
                process.tell_size(self._order)
            elif process.waits:
                process.refuse(_MOVED)
            if self.may_go(process) and process.line.state == "wants":
                self.go(process, now)
            elif self.may_go(process) and process.lacks_room is None:
                self._context.read_memory_now()
            process.repeat_answer(self._why_waiting(process), now)
            if process.holds:
                self._tell_holder(process, now)
        self._note_holders(now)

    def _why_waiting(self, process: GateProcess) -> str | None:
        if self.may_go(process):
            return process.lacks_room
        if not self._context.service_answers:
            return _NO_SERVICE
        if self.order.state == "leaving":
            return _BEING_GIVEN_BACK
        return self.order.message if self.order.state == "waiting" else None

    def _tell_holder(self, process: GateProcess, now: float) -> None:
        order = self.order
        after_s = order.park_after_s if self._context.parks else None
        if order.state != "attached":
            if self._leave_at is None:
                self._leave_at = now + _LEAVE_S
            seconds = max(0, math.ceil(self._leave_at - now))
            text = (order.message if order.state == "leaving" else None) or _NO_LEASE
            process.repeat(f"leave {seconds} {int(after_s is not None)}", now, text)
        elif after_s is not None and self._context.service_answers:
            # With no service, parking would save nothing, and the process could not wake.
            process.repeat(f"park {max(0, round(after_s * 1000))}", now)

    def _note_holders(self, now: float) -> None:
        holders = self.holders
        self.pids.update(process.pid for process in holders if process.pid)
        held, self._held_by_word = self._held_by_word, bool(holders) or now < self._kept_until
        if held and not self._held_by_word:
            self._has_memory, self._released_at, self._leave_at = True, now, None
            self._context.read_memory_now()

    def awaits_release(self, now: float) -> bool:
        """Whether its memory should be about to go, so that NVML is worth reading often."""
        return self._has_memory and not self._held_by_word and now < self._released_at + _WATCHED_S

    def see_memory(self, has_memory: bool | None, unexplained: bool, read_at: float) -> None:
        """Takes a reading that began at `read_at`. `has_memory` is None if NVML cannot name
        all of it. The slice's memory is then gone once the card has none that is `unexplained`,
        or after a few seconds, when what remains is reported as outside."""
        if read_at < self._released_at:
            return
        if has_memory is None:
            is_recent = read_at < self._released_at + _UNNAMED_GONE_S
            has_memory = self._has_memory and unexplained and is_recent
        held, self._has_memory = self.holds, has_memory
        if held and not self.holds:
            self._context.report_now()
