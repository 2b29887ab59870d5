"""The real service, on cards whose agents are stubs: `SETTINGS_FILE CARD_COUNT`."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from fracspawner import settings
from fracspawner.backends.base import CardOrder, CardStatus, Fleet
from fracspawner.messages.agent import CardReading
from fracspawner.service.app import serve


@dataclass
class StubFleet(Fleet):
    count: int

    async def discover(self) -> list[CardReading]:
        return [
            CardReading(uuid=f"GPU-{number}", model="Tesla T4", vram_mib=15360, simulated=True)
            for number in range(self.count)
        ]

    async def sync(self, orders: Sequence[CardOrder]) -> list[CardStatus]:
        return [CardStatus(order.id, agent_address="stub") for order in orders]

    async def close(self) -> None:
        pass


if __name__ == "__main__":
    asyncio.run(serve(settings.load(sys.argv[1]), StubFleet(int(sys.argv[2]))))
