"""Runs the labs' rounds, and has the hub start their servers a few at a time."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Awaitable, Callable
from math import ceil

from sqlalchemy import select

from fracspawner.backends.table import backend_of
from fracspawner.service.labs import lab_stops, review, rounds
from fracspawner.service.labs.roll import UNCLOSED
from fracspawner.service.labs.rounds import Start
from fracspawner.service.parts import Service
from fracspawner.service.people import accounts
from fracspawner.service.runtime.hub import HubUnavailable
from fracspawner.settings import Settings
from fracspawner.store.tables import Lab
from fracspawner.store.transaction import Tx

_BUSY_PAUSE_S = 10
_HUB_WIDE = UNCLOSED & Lab.hub_wide.is_(True)


def starts_at_once(settings: Settings) -> int:
    """On one machine, too many Jupyter servers that start together outlast the hub's timeout."""
    most = settings.service.starts_in_flight
    chosen = "starts_in_flight" in settings.service.model_fields_set
    if chosen or not backend_of(settings).one_machine:
        return most
    return min(most, 2 * (os.cpu_count() or 1))


class LabLoops:
    def __init__(self, service: Service) -> None:
        self.service, self.runner, self.hub = service, service.runner, service.hub
        self._turns = asyncio.Semaphore(starts_at_once(service.settings))

    def loops(self) -> list[tuple[Callable[[], Awaitable[None]], int, asyncio.Event | None]]:
        """Each step, how often it runs in seconds, and what wakes it sooner."""
        return [
            (self.run_labs, 2, self.service.labs_changed),
            (self.give_notice, 10, None),
            (self.review_labs, 30, self.service.review_wanted),
            (self.follow_hub_users, 300, None),
        ]

    async def run_labs(self) -> None:
        await self.service.cards_found.wait()
        outcome = await self.runner.write(rounds.tick)
        for start in outcome.starts:
            self.service.once(f"seat {start.seat_id}", self._start(start))
        if outcome.unfinished:
            self.service.labs_changed.set()

    async def give_notice(self) -> None:
        await self.service.cards_found.wait()
        await self.runner.write(lab_stops.schedule_stops)

    async def review_labs(self) -> None:
        await self.service.cards_found.wait()
        for read in review.READS:
            for write in await self.runner.read_slow(read):
                await self.runner.write(write)

    async def follow_hub_users(self) -> None:
        if await self.runner.read(lambda tx: tx.first(Lab, _HUB_WIDE) is not None):
            names = sorted(await self.hub.user_names())
            for lab_id in await self.runner.read_slow(_with_other_users, names):
                await self.runner.write(_set_hub_users, lab_id, names)
                self.service.review_wanted.set()

    async def _start(self, start: Start) -> None:
        """The semaphore is held until the server is ready, since the hub is busy until then."""
        async with self._turns:
            if await self.runner.write(rounds.begin_asking, start):
                await self._ask(start)

    async def _may_create(self, user: str) -> bool:
        """Only someone who has yet to log in, and not one who was renamed or deleted."""
        await self.service.follower.confirm(user)
        allowed = self.service.settings.service.create_users
        return allowed and not await self.runner.read(accounts.had_account, user)

    async def _ask(self, start: Start) -> None:
        # With no options, so that the student's next start still reuses their own.
        answer = await self.hub.start(start.user, "", None)
        if answer.status == 404 and await self._may_create(start.user):
            made = await self.hub.create_users([start.user])
            answer = made if made.status == 400 else await self.hub.start(start.user, "", None)
        if answer.status == 404 or answer.login_expired:
            await self.runner.write(rounds.note_absent, start)
        elif answer.status == 429:
            pause_s = ceil(answer.retry_after_s or _BUSY_PAUSE_S)
            # Without a time, it is the hub's limit on running servers, which waiting may not cure.
            problem = None if answer.retry_after_s else answer.message
            await self.runner.write(rounds.note_answer, start, problem, pause_s)
            await asyncio.sleep(min(pause_s, _BUSY_PAUSE_S))
        elif answer.status in (502, 503, 504):
            raise HubUnavailable(
                f"starting a server of {start.user}: {answer.status} {answer.message}"
            )
        elif answer.status < 300:
            problem = await self.hub.start_problem(start.user, "")
            await self.runner.write(rounds.note_answer, start, problem)
        else:
            there = any(not each.name for each in await self.hub.servers_of(start.user) or [])
            await self.runner.write(rounds.note_answer, start, None if there else answer.message)


def _with_other_users(tx: Tx, names: list[str]) -> list[int]:
    lists = tx.db.execute(select(Lab.id, Lab.hub_users).where(_HUB_WIDE))
    return [lab_id for lab_id, users in lists if users != names]


def _set_hub_users(tx: Tx, lab_id: int, names: list[str]) -> None:
    tx.need(Lab, lab_id).hub_users = names
