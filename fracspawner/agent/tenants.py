"""The leases on the card: each one's recent work, and the lines that are sent to its processes."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from itertools import filterfalse
from typing import NamedTuple, Protocol

from fracspawner.agent.gate import GateContext, SliceGate
from fracspawner.agent.memory import MemoryAccount, ReportedUse
from fracspawner.agent.overlap import Source, Timeline
from fracspawner.messages.agent import SliceOrder
from fracspawner.messages.common import Meter
from fracspawner.rules import contention
from fracspawner.rules.contention import Claim, Work
from fracspawner.units import WHOLE_CARD_BP

WINDOW_S = 180
RECENT_S = 5
INTERFERENCE_S = 30
_ALLOW_EVERY_S = 0.2
_ANSWER_EVERY_S = 0.45
_APPETITE_STEPS = 4
_UNKNOWN_KEPT = 256


class Connection(Protocol):
    """One process of a slice, as `clients.Client` keeps it."""

    source: Source
    pid: int | None
    own_pid: int | None

    def send(self, line: str) -> bool: ...

    def close(self) -> None: ...


class _Totals(NamedTuple):
    at: float
    busy_ns: float
    held_ns: float
    received_ns: float


class Tenant:
    """The agent's state for one lease on its card. Times are on the monotonic clock."""

    def __init__(self, order: SliceOrder, context: GateContext) -> None:
        self.order = order
        self.gate = SliceGate(order, context, time.monotonic())
        self.clients: list[Connection] = []
        self.account = MemoryAccount()
        self.worked_at: float | None = None
        self.paused_until = 0.0
        """Its clients are not read until then, since it has used up its part of the agent's CPU."""
        self._busy_ns = self._held_ns = 0
        self._reported_held_ns: int | None = None
        self._totals: deque[_Totals] = deque(maxlen=_APPETITE_STEPS + 1)
        self._history: deque[tuple[int, Work]] = deque()

    @property
    def share(self) -> float:
        return (self.order.compute_bp or WHOLE_CARD_BP) / WHOLE_CARD_BP

    @property
    def has_whole_cards(self) -> bool:
        """It has several cards, and its processes run without the library."""
        return len(self.order.card_uuids) > 1

    @property
    def reported_use(self) -> ReportedUse:
        """An on-demand slice's processes have nothing on the card unless they hold it."""
        processes = len(self.gate.holders if self.order.gate else self.clients)
        return ReportedUse(self.account.counted_bytes if processes else 0, processes)

    def join(self, client: Connection) -> None:
        self.clients.append(client)
        client.send(f"unseen {self.account.unseen_bytes}")

    def leave(self, client: Connection) -> None:
        if client in self.clients:
            self.clients.remove(client)
        if not self.clients:
            self.account, self._reported_held_ns = MemoryAccount(), None

    def tell(self, line: str) -> None:
        for client in list(self.clients):
            client.send(line)

    def worked(self, at: float, busy_ns: int = 0) -> None:
        self.worked_at = max(at, self.worked_at or at)
        self._busy_ns += busy_ns

    def newly_held(self, total_ns: int) -> int:
        """How much the slice's held time has grown. Its processes' totals can come out of order."""
        before_ns = total_ns if self._reported_held_ns is None else self._reported_held_ns
        self._reported_held_ns = max(before_ns, total_ns)
        self._held_ns += self._reported_held_ns - before_ns
        return self._reported_held_ns - before_ns

    def claim(self, now: float, received_ns: float) -> Claim:
        if self._totals and now - self._totals[-1].at > RECENT_S:
            self._totals.clear()
        self._totals.append(_Totals(now, self._busy_ns, self._held_ns, received_ns))
        pairs = zip(self._totals[-1], self._totals[0], strict=True)
        lately = _Totals(*(new - old for new, old in pairs))
        span_ns = max(lately.at, _ALLOW_EVERY_S) * 1e9
        return Claim(
            share=self.share,
            used=max(0.0, lately.received_ns / span_ns),
            hungry=lately.held_ns > 0.02 * span_ns or lately.busy_ns > 0.8 * span_ns,
            burst=self.order.burst and self.order.compute_bp is not None,
            priority=self.order.priority,
        )

    def record(self, work: Work, now: float) -> None:
        if self._history and self._history[-1][0] == int(now):
            work += self._history.pop()[1]
        self._history.append((int(now), work))
        while self._history[0][0] < now - WINDOW_S:
            self._history.popleft()

    def work(self, last_s: float, now: float) -> Work:
        return contention.total(work for at, work in self._history if at >= now - last_s)

    def meter(self, now: float) -> Meter:
        """Its slowdown against running alone, which with `burst` means on the whole card."""
        history = [(at, work) for at, work in self._history if at >= now - WINDOW_S]
        return contention.judge(
            [work for _, work in history],
            self.work(RECENT_S, now),
            cap=1.0 if self.order.burst else self.share,
            window_s=now - history[0][0] if history else 0,
        )


class Tenants:
    def __init__(self, takes_turns: bool = True) -> None:
        self.takes_turns = takes_turns
        """As `Vendor.takes_turns`. Without it there is no time to divide, refund or meter."""
        self.placed: dict[str, Tenant] = {}
        """The leases whose processes belong on this card, on-demand ones with no slice too."""
        self.moved: dict[str, Tenant] = {}
        """On-demand servers that now live on another card. Their processes only ask the way."""
        self.context = GateContext()
        self.after_next_report: list[Callable[[], None]] = []
        """Each is called once, when a report that is yet to be sent is answered or has failed."""
        self._asked_about: deque[str] = deque(maxlen=_UNKNOWN_KEPT)
        self.timeline = Timeline()
        self._allowed_at = self._answered_at = -math.inf

    @property
    def clients(self) -> list[Connection]:
        return [client for tenant in self.placed.values() for client in tenant.clients]

    @property
    def gates(self) -> list[SliceGate]:
        return [tenant.gate for tenant in (*self.placed.values(), *self.moved.values())]

    @property
    def attached(self) -> dict[str, Tenant]:
        """Those that have a place on the card now, and so share its time."""
        return {name: tenant for name, tenant in self.placed.items() if tenant.gate.has_place}

    def find(self, lease_id: str) -> Tenant | None:
        return self.placed.get(lease_id) or self.moved.get(lease_id)

    def await_orders(self, lease_id: str, then: Callable[[], None]) -> None:
        """Asks for orders at once, but not again for the same lease: the processes of one that
        has ended try every second."""
        self.after_next_report.append(then)
        if lease_id not in self._asked_about:
            self._asked_about.append(lease_id)
            self.context.report_now()

    def apply_orders(self, orders: Sequence[SliceOrder]) -> None:
        before, now = self.placed | self.moved, time.monotonic()
        self.placed, self.moved = {}, {}
        for order in orders:
            has_moved = order.gate is not None and order.gate.state == "moved"
            if not (order.vram_mib or has_moved):
                continue
            tenant = before.pop(order.lease_id, None) or Tenant(order, self.context)
            (self.moved if has_moved else self.placed)[order.lease_id] = tenant
            if order.stop_in_s is not None:
                tenant.tell(f"overrun {max(1, math.ceil(order.stop_in_s))}")
            elif tenant.order.stop_in_s is not None:
                tenant.tell("overrun 0")
            tenant.order = order
            tenant.gate.apply_order(order, now)
        self._asked_about = deque(filterfalse(self.find, self._asked_about), _UNKNOWN_KEPT)
        for tenant in before.values():
            for client in list(tenant.clients):
                client.close()
        for lease_id in self.timeline.received_ns.keys() - self.placed.keys():
            del self.timeline.received_ns[lease_id]

    def tick(self, now_ns: int, outside: float | None, speed: float) -> None:
        """Settles what is due, and tells the slices. The arguments are `contention.observe`'s."""
        if not self.takes_turns:
            return
        now = now_ns / 1e9
        self.timeline.settle(now_ns)
        for client in self.clients:
            settled_ns, others_ns = client.source.collect()
            if settled_ns:
                client.send(f"overlap {settled_ns} {others_ns}")
        for lease_id, own, crowd in self.timeline.close(now_ns):
            if tenant := self.placed.get(lease_id):
                work = contention.observe(own, crowd=crowd, outside=outside, speed=speed)
                tenant.record(
                    contention.yielded(work) if tenant.order.burst and crowd else work, now
                )
        if now - self._allowed_at >= _ALLOW_EVERY_S:
            self._allowed_at = now
            received_ns = self.timeline.received_ns
            claims = {name: t.claim(now, received_ns[name]) for name, t in self.attached.items()}
            for lease_id, share in contention.allowances(claims).items():
                self.placed[lease_id].tell(f"allow {round(share * WHOLE_CARD_BP)}")
        if now - self._answered_at >= _ANSWER_EVERY_S:
            self._answered_at = now
            for gate in self.gates:
                gate.answer(now)

    def interference(self, now: float, throttling: bool) -> float | None:
        if not self.takes_turns:
            return None
        slices = ((t.work(INTERFERENCE_S, now), t.share) for t in self.attached.values())
        return contention.interference(slices, throttling=throttling)
