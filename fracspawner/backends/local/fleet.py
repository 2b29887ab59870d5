"""The machine's own cards. Each agent is a child of the service, which never loads a driver."""

from __future__ import annotations

import asyncio
import logging
import os
import sys
import time
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Sequence
from contextlib import suppress

from pydantic import TypeAdapter, ValidationError

from fracspawner.backends.base import CardOrder, CardStatus, Fleet
from fracspawner.keys import SECRET_VARIABLE
from fracspawner.messages.agent import CardReading
from fracspawner.settings import Settings

log = logging.getLogger(__name__)

_AGENT = (sys.executable, "-m", "fracspawner.agent")
_NOT_FOR_AGENTS = ("JUPYTERHUB_", "JPY_", SECRET_VARIABLE, "FRACSPAWNER_DATABASE_URL")
_RESTART_AFTER_S = 3
_LIST_TIMEOUT_S = 60


class LocalFleet(Fleet):
    def __init__(self, settings: Settings, prefix: str) -> None:
        self._socket_dir = (settings.service.run_dir or settings.service.state_dir) / "agents"
        self._service_url = f"{settings.service.own_url}{prefix}api/"
        self._env = {k: v for k, v in os.environ.items() if not k.startswith(_NOT_FOR_AGENTS)}
        self._agents: dict[str, tuple[Process, float]] = {}
        self._ordered: set[str | None] | None = None
        """The UUIDs in the last orders."""

    async def discover(self) -> list[CardReading] | None:
        lister = await asyncio.create_subprocess_exec(
            *_AGENT, "--list", env=self._env, stdin=DEVNULL, stdout=PIPE, stderr=PIPE
        )
        try:
            async with asyncio.timeout(_LIST_TIMEOUT_S):
                output, errors = await lister.communicate()
            cards = TypeAdapter(list[CardReading]).validate_json(output)
            if not lister.returncode:
                return cards
            # One vendor's driver has failed. That must not pass for the loss of its cards.
            log.error("Cannot list all the cards: %s", errors.decode(errors="replace").strip())
            if self._ordered is not None and self._ordered <= {card.uuid for card in cards}:
                return cards
        except TimeoutError:
            log.error("Listing the machine's cards took over %d s", _LIST_TIMEOUT_S)
        except ValidationError:
            log.error(
                "Cannot list the machine's cards: %s", errors.decode(errors="replace").strip()
            )
        finally:
            await _end(lister)
        return None

    async def sync(self, orders: Sequence[CardOrder]) -> list[CardStatus]:
        self._ordered = {order.uuid for order in orders}
        for card_id in self._agents.keys() - {order.id for order in orders}:
            await _end(self._agents.pop(card_id)[0])
        for order in orders:
            agent, started = self._agents.get(order.id, (None, float("-inf")))
            dead = agent is None or agent.returncode is not None
            if dead and time.monotonic() - started > _RESTART_AFTER_S:
                self._agents[order.id] = await self._launch(order), time.monotonic()
        return [
            CardStatus(order.id, self._address(order), waiting_for="Waiting for the card's agent.")
            for order in orders
        ]

    def _address(self, order: CardOrder) -> str:
        return f"unix:{self._socket_dir / order.id}.sock"

    async def _launch(self, order: CardOrder) -> Process:
        if not self._socket_dir.exists():
            self._socket_dir.mkdir(parents=True, exist_ok=True)
            self._socket_dir.chmod(0o711)
        own = {
            "FRACSPAWNER_SERVICE_URL": self._service_url,
            "FRACSPAWNER_CARD_ID": order.id,
            "FRACSPAWNER_CARD_KEY": order.key,
            "FRACSPAWNER_CARD_UUID": order.uuid or "",
            "FRACSPAWNER_VENDOR": order.vendor,
            "FRACSPAWNER_AGENT_LISTEN": self._address(order),
            "FRACSPAWNER_PARENT_PID": str(os.getpid()),
        }
        return await asyncio.create_subprocess_exec(*_AGENT, env=self._env | own, stdin=DEVNULL)

    async def close(self) -> None:
        await asyncio.gather(*(_end(agent) for agent, _ in self._agents.values()))
        self._agents.clear()


async def _end(process: Process) -> None:
    for send in (process.terminate, process.kill):
        if process.returncode is None:
            with suppress(ProcessLookupError, TimeoutError):
                send()
                async with asyncio.timeout(2):
                    await process.wait()
