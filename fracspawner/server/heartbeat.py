"""Sends heartbeats at the pace that the service asks for, and keeps its last answer.

An outage is logged when it begins and when it ends. Open tabs never add requests to the service.
"""

from __future__ import annotations

import asyncio
import logging
import math
import random
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, Optional

from fracspawner.errors import Refused
from fracspawner.rest import ServiceUnavailable
from fracspawner.server.client import LeaseClient
from fracspawner.server.monitor import HISTORY_S, Monitor
from fracspawner.server.terminals import StopNotices

SHORTEST_PAUSE_S = 0.5
LONGEST_RETRY_S = 20.0
_LEAST_GAP_S = 0.25

Reading = tuple[float, str, Optional[float], Optional[str]]
"""The clock, the meter's level just then, its slowdown in percent, and the main cause."""


class HeartbeatSender:
    def __init__(
        self,
        client: LeaseClient,
        monitor: Monitor,
        log: logging.Logger,
        on_news: Callable[[], Awaitable[None]],
        on_login: Callable[[str | None], None] = lambda login: None,
    ) -> None:
        self.client = client
        self.status: dict[str, Any] | None = None
        self.status_at = 0.0
        self.readings: deque[Reading] = deque()
        self._monitor = monitor
        self._log = log
        self._on_news = on_news
        self._on_login = on_login
        self._notices = StopNotices(monitor.lease_pids)
        self._failures = 0
        self._one_at_a_time = asyncio.Lock()
        self._changed_at = -math.inf
        self._hurried: asyncio.Future[None] | None = None

    @property
    def service_unavailable(self) -> bool:
        """True once two heartbeats in a row have failed."""
        return self._failures >= 2

    @property
    def warned_of_idleness(self) -> bool:
        stop = (self.status or {}).get("stop") or {}
        return bool(stop.get("warn") and stop.get("can_keep_running"))

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            self._hurried = loop.create_future()
            await self.send()
            await asyncio.sleep(_LEAST_GAP_S)
            await asyncio.wait([self._hurried], timeout=self._pause_s() - _LEAST_GAP_S)

    def hurry(self) -> None:
        """Sends one now, and more at growing intervals, since the service hears of a change from
        the card's agent, which may be a little later. An outage keeps its own pace."""
        self._changed_at = self._monitor.clock()
        if self._hurried and not self._hurried.done() and not self._failures:
            self._hurried.set_result(None)

    def _pause_s(self) -> float:
        if self._failures or self.status is None:
            # Spread out, so that a class's servers do not all call a restarted service at once.
            return min(2.0 ** min(self._failures, 5), LONGEST_RETRY_S) * random.uniform(0.5, 1)
        asked_s = float(self.status.get("next_heartbeat_s", 10))
        return max(SHORTEST_PAUSE_S, min(asked_s, self._monitor.clock() - self._changed_at))

    async def send(self) -> None:
        """Sends one now. Never raises, since a server that stops sending is taken for idle."""
        async with self._one_at_a_time:
            try:
                status = await self.client.heartbeat(self._monitor.heartbeat())
                before, self.status, self.status_at = self.status, status, self._monitor.clock()
                if self.service_unavailable:
                    self._log.info("fracspawner: the service is back")
                self._failures = 0
                self._on_login(status.get("user"))
                self._note_meter(status.get("meter"))
                device = status.get("device")
                self._monitor.has_unmeasured_device = bool(device and not device["measured"])
                if _news(status) != _news(before or status):
                    await self._on_news()
                self._notices.tell(status)
            except Exception as error:
                self._failures += 1
                if self._failures == 2:
                    unexpected = not isinstance(error, (ServiceUnavailable, Refused))
                    self._log.warning(
                        "fracspawner: the service is unavailable: %s", error, exc_info=unexpected
                    )

    def _note_meter(self, meter: dict[str, Any] | None) -> None:
        if meter:
            level, slowdown = meter.get("recent_level", "unknown"), meter.get("slowdown_percent")
            self.readings.append((round(self.status_at, 1), level, slowdown, meter.get("cause")))
        while self.readings and self.readings[0][0] < self.status_at - HISTORY_S:
            self.readings.popleft()


def _news(status: dict[str, Any]) -> tuple[object, ...]:
    """The parts of a status whose change is pushed to every tab, even a hidden one."""
    stop, line = status.get("stop") or {}, status.get("line") or {}
    on_demand = status.get("on_demand") or {}
    release = on_demand.get("release") or {}
    return (
        status.get("state"),
        stop.get("warn") and stop.get("reason"),
        line.get("position") == 0,
        status.get("missed_turn"),
        status.get("vram_mib"),
        [on_demand.get(name) for name in ("state", "position", "message")],
        release.get("reason") if release.get("warn") else None,
    )
