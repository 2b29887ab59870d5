"""The running service's parts, as handlers and loops see them."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

from fracspawner.backends.base import Fleet
from fracspawner.keys import Keys
from fracspawner.service.courses import catalog
from fracspawner.service.leases import lifecycle
from fracspawner.service.leases.activity import Activity
from fracspawner.service.runtime.hub import Hub, HubUnavailable
from fracspawner.service.runtime.transactions import TransactionRunner
from fracspawner.service.runtime.urgency import UrgentWork
from fracspawner.settings import Settings
from fracspawner.store.database import Unavailable

log = logging.getLogger(__name__)


def make_runner(settings: Settings, clock: Callable[[], float] = time.time) -> TransactionRunner:
    """Its writes first charge and stop what has fallen due. Its database follows the settings."""
    return TransactionRunner(settings, clock, before_write=lifecycle.catch_up, on_open=catalog.seed)


@dataclass
class Service:
    settings: Settings
    keys: Keys
    runner: TransactionRunner
    hub: Hub
    fleet: Fleet
    prefix: str = "/services/fracspawner/"
    page_url: str = "/services/fracspawner/"
    """Where a browser finds the pages: the prefix, or a whole URL with `subdomain_host`."""
    activity: Activity = field(default_factory=Activity)
    urgent_work: UrgentWork = field(default_factory=UrgentWork)
    watching_since: int = 0
    """When the service last started or came out of an outage. It saw nothing just before."""
    cards_found: asyncio.Event = field(default_factory=asyncio.Event)
    """Set once the first search for the machine's cards has finished."""
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    """Set it to run the next tick now."""
    courses_changed: asyncio.Event = field(default_factory=asyncio.Event)
    labs_changed: asyncio.Event = field(default_factory=asyncio.Event)
    review_wanted: asyncio.Event = field(default_factory=asyncio.Event)
    tasks: dict[str, asyncio.Task[None]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.hub_turns = asyncio.Semaphore(self.settings.service.starts_in_flight)
        """Held for each start or stop that the service asks of the hub."""

    @property
    def now(self) -> float:
        return self.runner.clock()

    def once(self, name: str, work: Coroutine[Any, Any, None]) -> None:
        """Run `work` in the background, unless a task of this name is still running."""
        if name in self.tasks:
            work.close()
            return
        task = self.tasks[name] = asyncio.create_task(work, name=name)
        task.add_done_callback(self._finished)

    def _finished(self, task: asyncio.Task[None]) -> None:
        del self.tasks[task.get_name()]
        error = None if task.cancelled() else task.exception()
        if isinstance(error, HubUnavailable | Unavailable):
            log.warning("%s: %s", task.get_name(), error)
        elif error is not None:
            log.error("%s failed", task.get_name(), exc_info=error)
