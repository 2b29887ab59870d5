"""Reads the card from a thread, so that a driver that is slow or hangs holds up no slice."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Generic, TypeVar

from fracspawner.agent.readings import CardError, GpuProcess, OpenCard, Sample
from fracspawner.agent.vendors import NVIDIA, Vendor
from fracspawner.messages.agent import CardReading
from fracspawner.threads import in_daemon_thread

TIMEOUT_S = 20.0
T = TypeVar("T")


class ThreadedReader(Generic[T]):
    """Runs one function in a thread. While one call hangs, no other is made."""

    def __init__(self, function: Callable[[], T], source: str) -> None:
        self._function, self._source = function, source
        self._reading: asyncio.Future[T] | None = None
        self._turn = asyncio.Lock()

    async def read(self) -> T:
        """Raises CardError."""
        async with self._turn:
            if self._reading is None or self._reading.done():
                self._reading = in_daemon_thread(self._function)
            try:
                async with asyncio.timeout(TIMEOUT_S):
                    return await asyncio.shield(self._reading)
            except TimeoutError:
                raise CardError(f"{self._source} has not answered for {TIMEOUT_S:.0f} s") from None
            except CardError:
                raise
            except Exception as error:
                raise CardError(f"{self._source} failed: {error!r}") from None


class Sampler:
    """The agent's card and the machine's others have a thread each, so that a card that hangs
    does not take the others out of service."""

    def __init__(
        self, uuid: str | None, vendor: Vendor = NVIDIA, *, memory_only: bool = False
    ) -> None:
        self._uuid, self._vendor, self._memory_only = uuid, vendor, memory_only
        self._served: OpenCard | None = None
        self._own = ThreadedReader(self._sample, vendor.source)
        self._others = ThreadedReader(lambda: vendor.processes_elsewhere(self._uuid), vendor.source)
        self.card: CardReading | None = None

    async def sample(self) -> Sample:
        return await self._own.read()

    async def processes_elsewhere(self) -> list[GpuProcess]:
        return await self._others.read()

    def _sample(self) -> Sample:
        if self._served is None:
            self._served = self._vendor.open_card(self._uuid)
            self.card, self._uuid = self._served.reading, self._served.reading.uuid
        try:
            return self._served.sample_memory() if self._memory_only else self._served.sample()
        except Exception:
            # A driver that was reloaded knows none of the old handles.
            self._served.close()
            self._served = None
            raise
