"""Runs work on the database off the event loop: writes one at a time, reads beside them."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy.exc import DatabaseError, InterfaceError, OperationalError
from sqlalchemy.orm import Session

from fracspawner.errors import UserError
from fracspawner.settings import Settings
from fracspawner.store.database import Database, Unavailable, url_of
from fracspawner.store.transaction import RecentResults, Tx

log = logging.getLogger(__name__)
P = ParamSpec("P")
T = TypeVar("T")

_REOPEN_AFTER_S = 2
_LOG_AGAIN_S = 60


class TransactionRunner:
    """`before_write` runs first in every write. `on_open` runs after it, each time that the
    database is opened."""

    def __init__(
        self,
        settings: Settings,
        clock: Callable[[], float],
        before_write: Callable[[Tx], None],
        on_open: Callable[[Tx], None],
    ) -> None:
        self.settings, self.clock = settings, clock
        self._before_write, self._on_open = before_write, on_open
        self._database: Database | None = None
        self._problem: str | None = None
        self._failed_at = 0.0
        self._recent = RecentResults()
        self._logged = ("", 0.0)
        self._writer = ThreadPoolExecutor(1, "writer")
        self._ordinary_write = asyncio.Lock()
        self._reader = ThreadPoolExecutor(1, "reader")
        self._slow_readers = ThreadPoolExecutor(2, "slow-reader")

    async def write(self, work: Callable[Concatenate[Tx, P], T], *a: P.args, **k: P.kwargs) -> T:
        async with self._ordinary_write:
            return await self.write_first(work, *a, **k)

    async def write_first(
        self, work: Callable[Concatenate[Tx, P], T], *a: P.args, **k: P.kwargs
    ) -> T:
        """A write that waits behind one ordinary write at most, however many there are."""
        return await self.between_writes(lambda: self.write_now(work, *a, **k))

    async def between_writes(self, step: Callable[[], T]) -> T:
        """Run `step` on the writer's thread, where it may call `write_now`."""
        return await asyncio.wrap_future(self._writer.submit(step))

    async def write_unsynced(self, work: Callable[[Tx], T]) -> T:
        """A write that does not wait for the disk. A power cut can lose it, so use it only for what
        reconciliation would learn from the hub again."""
        return await self.between_writes(lambda: self._write(work, False))

    async def read(self, work: Callable[Concatenate[Tx, P], T], *a: P.args, **k: P.kwargs) -> T:
        return await self._read_on(self._reader, lambda: self.read_now(work, *a, **k))

    async def read_slow(
        self, work: Callable[Concatenate[Tx, P], T], *a: P.args, **k: P.kwargs
    ) -> T:
        """A read that may take seconds, such as a report. It does not delay quick reads."""
        return await self._read_on(self._slow_readers, lambda: self.read_now(work, *a, **k))

    def write_now(self, work: Callable[Concatenate[Tx, P], T], *a: P.args, **k: P.kwargs) -> T:
        """Run `work` in one transaction on this thread. An exception rolls it back."""
        return self._write(lambda tx: work(tx, *a, **k), True)

    def _write(self, work: Callable[[Tx], T], durable: bool) -> T:
        database = self._open()
        try:
            with database.writing(durable) as session:
                tx = self._tx(session)
                self._before_write(tx)
                return work(tx)
        except (OperationalError, InterfaceError) as error:
            raise self._unavailable(error) from error

    def read_now(self, work: Callable[Concatenate[Tx, P], T], *a: P.args, **k: P.kwargs) -> T:
        try:
            with (self._database or self._open()).reading() as session:
                return work(self._tx(session), *a, **k)
        except (OperationalError, InterfaceError) as error:
            raise self._unavailable(error) from error

    def _tx(self, session: Session) -> Tx:
        return Tx(session, self.settings, int(self.clock()), self._recent)

    def _unavailable(self, error: Exception) -> Unavailable:
        """Log the error, at most once a minute for each cause, and give the exception to raise."""
        cause, (last_cause, logged_at) = _cause(error), self._logged
        if cause != last_cause or time.monotonic() > logged_at + _LOG_AGAIN_S:
            log.error("Cannot use the database: %s", cause)
            self._logged = (cause, time.monotonic())
        return Unavailable(cause)

    async def _read_on(self, threads: ThreadPoolExecutor, reading: Callable[[], T]) -> T:
        if self._database is None:
            await self.between_writes(self._open)
        return await asyncio.wrap_future(threads.submit(reading))

    def _open(self) -> Database:
        if self._database is not None and self._database.intact:
            return self._database
        if self._problem and time.monotonic() < self._failed_at + _REOPEN_AFTER_S:
            raise Unavailable(self._problem)
        self.close()
        database = None
        try:
            database = Database(url_of(self.settings), self.settings.service.state_dir)
            with database.writing() as session:
                tx = self._tx(session)
                self._before_write(tx)
                self._on_open(tx)
        except (UserError, OSError, DatabaseError, InterfaceError) as error:
            if database is not None:
                database.close()
            self._problem, self._failed_at = _cause(error), time.monotonic()
            raise self._unavailable(error) from error
        self._database, self._problem = database, None
        return database

    def close(self) -> None:
        database, self._database = self._database, None
        if database is not None:
            database.close()

    async def finish(self) -> None:
        await self.between_writes(self.close)


def _cause(error: Exception) -> str:
    """The driver's own words, without the statement and its parameters."""
    return str(getattr(error, "orig", error)).strip()
