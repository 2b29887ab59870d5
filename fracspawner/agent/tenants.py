"""The leases on the card: each one's recent work, and the lines that are sent to its processes."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from fracspawner.agent.memory import MemoryAccount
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
_APPETITE_STEPS = 4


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

    def __init__(self, order: SliceOrder) -> None:
        self.order = order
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
    def __init__(self) -> None:
        self.placed: dict[str, Tenant] = {}
        self.timeline = Timeline()
        self._allowed_at = -math.inf

    @property
    def clients(self) -> list[Connection]:
        return [client for tenant in self.placed.values() for client in tenant.clients]

    def apply_orders(self, orders: Sequence[SliceOrder]) -> None:
        wanted = {order.lease_id: order for order in orders if order.vram_mib}
        for lease_id in self.placed.keys() - wanted.keys():
            for client in list(self.placed.pop(lease_id).clients):
                client.close()
        for lease_id in self.timeline.received_ns.keys() - wanted.keys():
            del self.timeline.received_ns[lease_id]
        for lease_id, order in wanted.items():
            tenant = self.placed.setdefault(lease_id, Tenant(order))
            if order.stop_in_s is not None:
                tenant.tell(f"overrun {max(1, math.ceil(order.stop_in_s))}")
            elif tenant.order.stop_in_s is not None:
                tenant.tell("overrun 0")
            tenant.order = order

    def tick(self, now_ns: int, outside: float | None, speed: float) -> None:
        """Settles what is due, and tells the slices. The arguments are `contention.observe`'s."""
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
            claims = {name: t.claim(now, received_ns[name]) for name, t in self.placed.items()}
            for lease_id, share in contention.allowances(claims).items():
                self.placed[lease_id].tell(f"allow {round(share * WHOLE_CARD_BP)}")

    def interference(self, now: float, throttling: bool) -> float | None:
        slices = ((t.work(INTERFERENCE_S, now), t.share) for t in self.placed.values())
        return contention.interference(slices, throttling=throttling)
