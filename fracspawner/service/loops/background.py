"""The service's periodic work. Each round starts from the database, so a failed one loses
nothing."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sqlalchemy import select

from fracspawner.backends.table import backend_of
from fracspawner.service.admission import changing, turns, unattended, waiting
from fracspawner.service.cards import inventory
from fracspawner.service.leases import deadlines, reconcile, server_alerts
from fracspawner.service.leases.activity import Activity
from fracspawner.service.leases.reconcile import KnownServer
from fracspawner.service.loops import clock_steps
from fracspawner.service.loops.labs import LabLoops
from fracspawner.service.loops.notifications import NotificationLoops
from fracspawner.service.parts import Service
from fracspawner.service.reporting import savings
from fracspawner.service.runtime import alerts
from fracspawner.service.runtime.clock import SteadyClock
from fracspawner.service.runtime.hub import HubServer, HubUnavailable
from fracspawner.store.database import Unavailable
from fracspawner.store.tables import Card, Lease, Server, ServerState
from fracspawner.store.transaction import Tx

log = logging.getLogger(__name__)

_OUTAGE_S = 30
"""A gap this long between two ticks is an outage, or a step of the clock."""
_HUB_ALERT_AFTER_S = 10
_CHECK_SERVERS_EVERY_S = 10
_CHECK_TICKETS_EVERY_S = 5
_CHECK_TICKET_AGAIN_S = 60
_ROLL_UP_EVERY_S = 60
_FOLLOW_HUB_EVERY_S = 2
_FOLLOW_GROUPS_EVERY_S = 120
_LOOK_FOR_CARDS_EVERY_S = 30
_BATCH = 100


@dataclass(frozen=True)
class Restart:
    """A server for the hub to start."""

    server_id: str
    """Of the server that it follows or, if `from_line`, of the one that it will be."""
    user: str
    server_name: str
    options: dict[str, Any]
    from_line: bool = False


def tick(tx: Tx, activity: Activity) -> tuple[list[KnownServer], list[Restart]]:
    """Watch the servers and serve the line. Gives the servers to stop, and those to restart."""
    turns.reclaim_unused(tx, activity)
    for server in deadlines.watch(tx, activity):
        changing.keep_next_slice(tx, server)
    activity.presence.mark_tickets(tx)
    waiting.serve(tx)
    turns.end_turns(tx, activity)
    inventory.tidy_pools(tx)
    inventory.clear_old_alerts(tx)
    restarts = [
        Restart(lease.id, lease.user, name, lease.options, from_line=True)
        for lease, name in unattended.to_start(tx, activity.presence)
    ]
    for server in tx.all(Server, Server.restart_by > 0):
        if (server.restart_by or 0) < tx.now:
            server.restart_by = None
        elif server.state == ServerState.ENDED:
            restarts.append(
                Restart(server.id, server.user, server.name, changing.options(tx, server))
            )
    return reconcile.to_stop(tx), restarts


class Loops:
    def __init__(self, service: Service) -> None:
        self.service, self.runner, self.hub = service, service.runner, service.hub
        self.follower = service.follower
        self._ticked_at = float("-inf")
        self._reconcile_now = asyncio.Event()
        self._hub_failing_since: float | None = None
        self._looked_at: float | None = None
        self._ever_held: set[str] = set()
        self._checked_at: dict[tuple[str, str, str], float] = {}

    def start(self) -> None:
        service = self.service
        service.watching_since = int(service.now)
        for step, every_s, wake in (
            (self.tick, 1, service.wake),
            (self.sync_cards, 1, None),
            (self.follow_system_clock, 1, None),
            (self.reconcile, service.settings.service.reconcile_every_s, self._reconcile_now),
            (self.check_servers, _CHECK_SERVERS_EVERY_S, None),
            (self.check_tickets, _CHECK_TICKETS_EVERY_S, None),
            (self.roll_up, _ROLL_UP_EVERY_S, None),
            (self.follower.follow_hub_if_due, _FOLLOW_HUB_EVERY_S, None),
            (self.follower.follow_groups, _FOLLOW_GROUPS_EVERY_S, service.courses_changed),
            *LabLoops(service).loops(),
            *NotificationLoops(service).loops(),
        ):
            service.once(step.__name__, _repeat(step, every_s, wake or asyncio.Event()))

    async def tick(self) -> None:
        service = self.service
        if not -2 <= service.now - self._ticked_at <= _OUTAGE_S:
            service.activity.restart_clocks(service.now)
            service.watching_since = int(service.now)
            self._reconcile_now.set()
        stops, restarts = await self.runner.write(tick, service.activity)
        self._ticked_at = service.now
        for known in stops:
            service.once(f"stop {known.id}", self._stop(known))
        for restart in restarts:
            service.once(f"restart {restart.server_id}", self._restart(restart))

    async def follow_system_clock(self) -> None:
        def step(clock: SteadyClock, step_s: int) -> None:
            log.warning("Following the system's clock, by %+d s", step_s)
            self.runner.write_now(clock_steps.move_along, step_s)
            clock.step(step_s)
            self.service.activity.restart_clocks(clock())

        if isinstance(clock := self.runner.clock, SteadyClock) and (step_s := clock.step_due_s()):
            await self.runner.between_writes(lambda: step(clock, step_s))

    async def _stop(self, known: KnownServer) -> None:
        async with self.service.hub_turns:
            servers = await self.hub.servers_of(known.user) or []
            ours = [s for s in servers if s.lease and s.lease.lease_id == known.id]
            if known.is_gone(servers):
                if await self._is_still_theirs(known.id, known.user):
                    await self.runner.write(reconcile.note_stop, known.id, False)
                return
            if ours:
                await self.runner.write(reconcile.note_seen, known.id)
        if ours and (ours[0].pending == "stop" or await self._ask_to_stop(ours[0])):
            await self.runner.write(reconcile.note_stop, known.id, True)

    async def _ask_to_stop(self, server: HubServer) -> bool:
        """The hub answers only when the server has gone, but is not busy meanwhile. So the request
        counts against `hub_turns` for its first second alone."""
        async with self.service.hub_turns:
            asking = asyncio.ensure_future(self.hub.stop(server.user, server.name))
            await asyncio.wait([asking], timeout=1)
        return (await asking).status in (202, 204)

    async def _restart(self, restart: Restart) -> None:
        async with self.service.hub_turns:
            if not await self._is_still_theirs(restart.server_id, restart.user):
                return
            servers = await self.hub.servers_of(restart.user) or []
            there = [server for server in servers if server.name == restart.server_name]
            if there and (there[0].pending == "stop" or restart.from_line):
                return
            if not there:
                answer = await self.hub.start(restart.user, restart.server_name, restart.options)
                if answer.status == 429:
                    await asyncio.sleep(answer.retry_after_s or 5)
                    return
        forget = unattended.note_asked if restart.from_line else _forget_restart
        await self.runner.write(forget, restart.server_id)

    async def reconcile(self) -> None:
        """Compare our servers with the hub's. While that keeps failing, an alert stands."""
        began = self.service.now
        try:
            await self._compare_with_hub()
        except HubUnavailable as error:
            self._hub_failing_since = self._hub_failing_since or began
            if self.service.now - self._hub_failing_since >= _HUB_ALERT_AFTER_S:
                await self.runner.write(server_alerts.note_hub_unreachable, str(error))
            raise
        self._hub_failing_since = None
        if await self.runner.read(server_alerts.hub_problem):
            await self.runner.write(alerts.clear, server_alerts.HUB_UNREACHABLE, "")

    async def _compare_with_hub(self) -> None:
        before, asked_at = await self.runner.read(reconcile.known_servers), int(self.service.now)
        listed = await self.hub.servers()
        for each in listed:
            if each.lease and each.idle_s is not None:
                self.service.activity.note_hub_activity(
                    each.lease.lease_id, each.idle_s, self.service.now
                )
        servers = reconcile.by_user(listed)
        for user in {known.user for known in before if known.is_gone(servers.get(known.user, ()))}:
            servers[user] = await self.hub.servers_of(user) or []
            await self.follower.confirm(user)
        for server in await self.runner.write(reconcile.apply, before, servers, asked_at):
            self.service.once(f"evict {server.user}/{server.name}", self._evict(server))

    async def _evict(self, server: HubServer) -> None:
        if server in (await self.hub.servers_of(server.user) or []):
            log.warning("Stopping a server of %s that has no lease", server.user)
            await self._ask_to_stop(server)

    async def check_servers(self) -> None:
        since = self.service.watching_since
        await self.runner.write(server_alerts.check_stops, since)
        await self.runner.write(server_alerts.check_heartbeats, since, self.service.activity)

    async def check_tickets(self) -> None:
        """End tickets that keep a slice or a card for someone who could not take it. The hub does
        not announce that a user was deleted, so it is asked."""
        front, now = await self.runner.read(waiting.front_tickets), self.service.now
        recent = {k: at for k, at in self._checked_at.items() if now - at < _CHECK_TICKET_AGAIN_S}
        self._checked_at = recent
        for ticket_id, user, state in (each for each in front if each not in recent):
            deleted = await self.hub.servers_of(user) is None
            if deleted and not await self._is_still_theirs(ticket_id, user):
                continue
            await self.runner.write(waiting.end_if_useless, ticket_id, deleted)
            recent[ticket_id, user, state] = now

    async def sync_cards(self) -> None:
        fleet = self.service.fleet
        if not backend_of(self.service.settings).elastic and await self._should_look():
            self._looked_at = time.monotonic()
            if (readings := await fleet.discover()) is not None:
                await self.runner.write(inventory.note_machines_cards, readings)
        self.service.cards_found.set()
        statuses = await fleet.sync(await self.runner.read(inventory.orders, self.service.keys))
        await self.runner.write(inventory.note_statuses, statuses)

    async def _should_look(self) -> bool:
        """At the start, and then now and again while there are no cards or one is missing."""
        held = await self.runner.read(_held_uuids)
        if self._looked_at is None:
            return True
        self._ever_held |= held
        due = time.monotonic() - self._looked_at > _LOOK_FOR_CARDS_EVERY_S
        return due and (held != self._ever_held or not held)

    async def roll_up(self) -> None:
        activity = self.service.activity
        ids = list({*activity.leases, *activity.servers})
        for start in range(0, len(ids), _BATCH):
            await self.runner.write(activity.roll_up_all, ids[start : start + _BATCH])
        saved = await self.runner.read_slow(savings.of_ended)
        for start in range(0, len(saved), _BATCH):
            await self.runner.write(savings.record, saved[start : start + _BATCH])

    async def _is_still_theirs(self, lease_id: str, user: str) -> bool:
        """False if its owner was renamed, so that what the hub says of `user` is not about them.
        The next round then has the new login."""
        await self.follower.confirm(user)
        return await self.runner.read(lambda tx: tx.need(Lease, lease_id).user) == user


def _forget_restart(tx: Tx, server_id: str) -> None:
    tx.need(Server, server_id).restart_by = None


def _held_uuids(tx: Tx) -> set[str]:
    return {uuid for uuid in tx.db.scalars(select(Card.uuid).where(inventory.HELD)) if uuid}


async def _repeat(step: Callable[[], Awaitable[None]], every_s: float, wake: asyncio.Event) -> None:
    """A failure is logged once, and the step is tried again soon."""
    last_problem = None
    while True:
        wake.clear()
        try:
            await step()
            last_problem = None
        except Exception as error:
            if str(error) != last_problem:
                expected = isinstance(error, HubUnavailable | Unavailable)
                log.warning("Could not %s: %s", step.__name__, error, exc_info=not expected)
            last_problem = str(error)
        await asyncio.sleep(0.2)
        with suppress(TimeoutError):
            pause_s = every_s if last_problem is None else min(every_s, 3)
            async with asyncio.timeout(pause_s - 0.2):
                await wake.wait()
