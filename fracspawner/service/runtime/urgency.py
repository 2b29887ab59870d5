"""Lets what a person waits for go ahead of what nobody waits for.

The service's threads share one interpreter, so two pieces of work at once both take twice as long.
"""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

LONGEST_WAIT_S = 2.0
"""After this, work that gives way goes on anyway, so that a rush of starts cannot starve it."""


class RightOfWay:
    def __init__(self, longest_wait_s: float = LONGEST_WAIT_S) -> None:
        self._longest_wait_s = longest_wait_s
        self._holders = 0
        self._clear = asyncio.Event()
        self._clear.set()

    @contextmanager
    def take(self) -> Iterator[None]:
        """For short work only. Any number may hold it together."""
        self._holders += 1
        self._clear.clear()
        try:
            yield
        finally:
            self._holders -= 1
            if not self._holders:
                self._clear.set()

    async def give(self) -> None:
        if self._holders:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._longest_wait_s):
                    await self._clear.wait()
