"""The running service's parts, as handlers and loops see them."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

from fracspawner.backends.base import Fleet
from fracspawner.keys import Keys
from fracspawner.service.admission import waiting
from fracspawner.service.billing import ledger
from fracspawner.service.courses import catalog
from fracspawner.service.leases import deadlines
from fracspawner.service.leases.activity import Activity
from fracspawner.service.people.follower import HubFollower
from fracspawner.service.reporting import pool_costs
from fracspawner.service.reporting.wait_histogram import WaitHistogram
from fracspawner.service.runtime.clock import SteadyClock
from fracspawner.service.runtime.hub import Hub, HubUnavailable
from fracspawner.service.runtime.transactions import TransactionRunner
from fracspawner.settings import Settings
from fracspawner.store.database import Unavailable
from fracspawner.store.transaction import Actor, Source, Tx

log = logging.getLogger(__name__)


def make_runner(settings: Settings, clock: Callable[[], float] | None = None) -> TransactionRunner:
    """Its writes first enforce what has fallen due. Its database follows the settings."""
    clock = clock or SteadyClock(settings.service.state_dir)
    return TransactionRunner(settings, clock, deadlines.enforce, follow_settings)


def follow_settings(tx: Tx) -> None:
    catalog.seed(tx.acting_as(Actor(Source.SETTINGS)))
    ledger.forecast_shared(tx)
    pool_costs.follow_settings(tx)
    waiting.end_for_removed_profiles(tx)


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
    waits: WaitHistogram = field(default_factory=WaitHistogram)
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
    starts_need_fresh_login: bool = False
    """The hub starts no server for a user whose login has expired."""

    def __post_init__(self) -> None:
        self.hub_turns = asyncio.Semaphore(self.settings.service.starts_in_flight)
        """Held for each start or stop that the service asks of the hub."""
        self.follower = HubFollower(self.runner, self.hub, self.activity)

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
