"""Periodic work on alerts. Each receiver is sent to by a task of its own, outside any transaction,
so one that fails or hangs delays neither the others nor the service."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable

from fracspawner.messages.alerts import AlertMessage, AlertNews
from fracspawner.messages.common import moment
from fracspawner.service.courses import budget_alerts
from fracspawner.service.notifications import outbox, receivers, sending, status
from fracspawner.service.notifications.receivers import Receiver
from fracspawner.service.parts import Service
from fracspawner.service.runtime.hub import HubUnavailable
from fracspawner.store.database import Unavailable

log = logging.getLogger(__name__)

_CHECK_EVERY_S = 10
_DATABASE_ALERT_AFTER_S = 120
_DATABASE_DOWN = "The service cannot use its database. The hub's log has the cause."
_ASK_HUB_FOR_S = 20


class NotificationLoops:
    def __init__(self, service: Service) -> None:
        self.service, self.runner = service, service.runner
        self._down_since: float | None = None
        self._told_of_outage: set[str] = set()

    def loops(self) -> list[tuple[Callable[[], Awaitable[None]], float, asyncio.Event | None]]:
        return [(self.send_alerts, 2, None), (self.check_alerts, _CHECK_EVERY_S, None)]

    async def check_alerts(self) -> None:
        try:
            changes = await self.runner.read_slow(budget_alerts.changes)
            # Even with no changes, since a database on a full disk can still be read.
            await self.runner.write(budget_alerts.apply, changes)
        except Unavailable:
            self._note_outage()
            raise
        self._down_since, self._told_of_outage = None, set()
        if await self.runner.read_slow(status.alert_is_stale):
            await self.runner.write(status.update_alert)

    async def send_alerts(self) -> None:
        while await self.runner.read(outbox.has_news):
            await self.runner.write(outbox.queue_news)
        for receiver_id in await self.runner.read(outbox.due_receivers):
            self.service.once(f"notify {receiver_id}", self._deliver(receiver_id))

    async def _deliver(self, receiver_id: str) -> None:
        if (batch := await self.runner.write(outbox.next_batch, receiver_id)) is None:
            return
        problem, retry = await self._check_account(batch.receiver)
        if problem is None:
            problem = await self._send(batch.receiver, batch.message)
        while True:
            try:
                return await self.runner.write(outbox.note_try, batch, problem, retry)
            except Unavailable:  # Ending this task now would have the message sent again.
                await asyncio.sleep(_CHECK_EVERY_S)

    async def _check_account(self, receiver: Receiver) -> tuple[str | None, bool]:
        """Why a member of staff must not be mailed, and whether to try again. An instructor can
        make any login staff, such as that of a mailing list, but cannot give it an account."""
        try:
            async with asyncio.timeout(_ASK_HUB_FOR_S):
                if receiver.login and await self.service.hub.servers_of(receiver.login) is None:
                    return "The hub has no such user. They must log in once.", False
        except (HubUnavailable, TimeoutError):
            return "The hub could not be asked whether it has this user.", True
        return None, True

    async def _send(self, receiver: Receiver, message: AlertMessage) -> str | None:
        page = self.service.page_url
        message.url = f"{page.rstrip('/')}/alerts" if "://" in page else None
        problem = await sending.send(receiver, message, self.service.settings.notifications.email)
        if problem:
            log.warning("Could not send alerts to the receiver %s. %s", receiver.id, problem)
        return problem

    def _note_outage(self) -> None:
        """This alert cannot be stored, so it is sent from memory, once in each outage."""
        since = self._down_since = self._down_since or self.service.now
        if self.service.now - since >= _DATABASE_ALERT_AFTER_S:
            for each in receivers.of_admins(self.service.settings):
                if each.id not in self._told_of_outage:
                    self.service.once(f"outage to {each.id}", self._tell_of_outage(each, since))

    async def _tell_of_outage(self, receiver: Receiver, since: float) -> None:
        news = AlertNews(
            id=None,
            event="raised",
            kind="database_down",
            message=_DATABASE_DOWN,
            raised=moment(int(since)),
        )
        told = self._told_of_outage
        if await self._send(receiver, AlertMessage(alerts=[news])) is None:
            told.add(receiver.id)
        else:
            await asyncio.sleep(_DATABASE_ALERT_AFTER_S)
