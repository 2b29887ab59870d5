"""Makes background work pause while a request that a person waits for is being served.

The service's threads share one interpreter, so two pieces of work at once both take twice as long.
"""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

LONGEST_WAIT_S = 2.0
"""Background work pauses no longer than this, so that a rush of starts cannot starve it."""


class UrgentWork:
    def __init__(self, longest_wait_s: float = LONGEST_WAIT_S) -> None:
        self._longest_wait_s = longest_wait_s
        self._count = 0
        self._none_running = asyncio.Event()
        self._none_running.set()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Mark a short piece of work as urgent. Several may be at once."""
        self._count += 1
        self._none_running.clear()
        try:
            yield
        finally:
            self._count -= 1
            if not self._count:
                self._none_running.set()

    async def wait(self) -> None:
        if self._count:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._longest_wait_s):
                    await self._none_running.wait()
