"""A real hub, proxy, service and database, with stubs for the servers and the cards' agents."""

from __future__ import annotations

import asyncio
import json
import subprocess
import sys
import time
from collections.abc import Awaitable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import psutil
import requests
from tornado.httpclient import HTTPResponse
from tornado.simple_httpclient import SimpleAsyncHTTPClient

from tests.support.hub import Hub, wait_for

T = TypeVar("T")
ROOT = Path(__file__).resolve().parents[2]

SETTINGS = {
    "pools": {"t4": {"model": "Tesla T4", "vram": "15GiB", "cost_hour": 0.35}},
    "currency": "EUR",
    "profiles": {"eighth": {"vram": "1/8", "price": 0.12}},
}

_CONFIG = """\
import sys
sys.path.insert(0, {root!r})
from benchmarks.campus.spawner import configure
configure(get_config(), {folder!r}, {port}, {cards})
"""


class Campus(Hub):
    """With no cards, the hub is a stock one."""

    def __init__(self, folder: Path, settings: dict[str, Any], cards: int) -> None:
        super().__init__(folder, {**SETTINGS, **settings})
        self.card_count = cards

    def _launch(self) -> None:
        super()._launch()
        self.service_url = (
            f"http://127.0.0.1:{self.plan.settings['service']['port']}/services/fracspawner/api/"
        )
        command = [sys.executable, "-m", "benchmarks.campus.stubs", self.folder, self.service_url]
        self._stubs = subprocess.Popen(
            command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.stubs_url = f"http://127.0.0.1:{(port := int(self._stubs.stdout.readline()))}/"
        self.plan.config_file.write_text(
            _CONFIG.format(
                root=str(ROOT), folder=str(self.folder), port=port, cards=self.card_count
            )
        )

    def __exit__(self, *_: object) -> None:
        if stubs := getattr(self, "_stubs", None):
            stubs.communicate()
        super().__exit__()

    def wait_until_ready(self) -> None:
        def answers(path: str) -> bool:
            try:
                return self.request("GET", path).ok
            except requests.ConnectionError:
                return False

        wait_for(lambda: answers("hub/api/user"), "the hub")
        if self.card_count:
            wait_for(lambda: answers("services/fracspawner/api/cards"), "the service")
            wait_for(lambda: len(self.cards()) == self.card_count, "the cards")
            self.http.put(f"{self.stubs_url}agents", json=self.cards()).raise_for_status()
            wait_for(lambda: {card["state"] for card in self.cards()} == {"ready"}, "the agents")

    def service_process(self) -> psutil.Process:
        return next(c for c in self.process.children() if f"{__name__}.service" in c.cmdline())

    def stubs(self) -> dict[str, int]:
        """How many servers run, and counts of the reports that were answered and that failed."""
        return self.http.get(f"{self.stubs_url}counts").json()

    async def fetch(self, method: str, url: str, body: Any = None, auth: str = "") -> HTTPResponse:
        """Raises unless it succeeds: nothing is tried twice."""
        client = SimpleAsyncHTTPClient(force_instance=True)
        try:
            return await client.fetch(
                url if url.startswith("http") else self.url + url,
                method=method,
                body=None if body is None else json.dumps(body),
                headers={"Authorization": auth or f"token {self.token}"},
                connect_timeout=600,
                request_timeout=600,
            )
        finally:
            client.close()

    async def start_server(self, user: str) -> None:
        """As a browser does: ask, and then follow the progress until the server is ready."""
        path = f"hub/api/users/{user}/server"
        await self.fetch("POST", path, {"profile": "eighth"})
        events = (await self.fetch("GET", f"{path}/progress")).body
        if not json.loads(events.rpartition(b"data:")[2]).get("ready"):
            raise RuntimeError(f"{user} did not start: {events.decode()}")


async def timed(work: Awaitable[object]) -> float:
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


async def gather(works: Iterable[Awaitable[T]], at_once: int) -> list[T]:
    turns = asyncio.Semaphore(at_once)

    async def in_turn(work: Awaitable[T]) -> T:
        async with turns:
            return await work

    return await asyncio.gather(*map(in_turn, works))


def names(count: int) -> list[str]:
    return [f"student{number}" for number in range(count)]
