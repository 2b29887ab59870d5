"""Connects the extension's parts to the server's life cycle.

News that cannot wait for a poll goes out on Jupyter's event socket, which Lab keeps open anyway.
That reaches a hidden tab, and a tab whose route the hub has already taken away.
"""

from __future__ import annotations

import asyncio
import contextlib
import os
from pathlib import Path
from typing import Any

from jupyter_server.extension.application import ExtensionApp
from tornado.ioloop import IOLoop
from traitlets import Float

from fracspawner import rest
from fracspawner import slice as slices
from fracspawner.server import materials
from fracspawner.server.check import CheckRunner
from fracspawner.server.client import TIMEOUT_S, LeaseClient
from fracspawner.server.handlers import ROUTES, Extension
from fracspawner.server.heartbeat import HeartbeatSender
from fracspawner.server.monitor import Monitor

NEWS_EVENT = "https://fracspawner.invalid/events/news"
"""A name, never fetched. jupyter_events wants a URI."""
_NEWS_SCHEMA = {
    "$id": NEWS_EVENT,
    "version": "1",
    "title": "News of this server's lease",
    "description": "A stop is near or has begun, or the user's turn in the line has come.",
    "type": "object",
    "properties": {"view": {"title": "As api/fracspawner/status gives it", "type": "object"}},
}
_PATIENCE_S = 2.0


class FracspawnerApp(ExtensionApp):
    name = "fracspawner"

    materials_wait = Float(
        10.0,
        help="Seconds that start-up waits for the course's files, so that a lab's notebook is "
        "there when the browser opens it. A slower fetch goes on in the background.",
    ).tag(config=True)

    heartbeats: HeartbeatSender | None = None

    def initialize_settings(self) -> None:
        server: Any = self.serverapp
        self.check = CheckRunner()
        self._tasks: list[asyncio.Task[None]] = []
        self._slice_problem: str | None = None
        service = rest.from_a_server(TIMEOUT_S)
        client = LeaseClient(service) if service else None
        mark = f"{rest.LEASE_VARIABLE}={client.lease_id if client else '-'}"
        self.monitor = Monitor(server, self._find_slice(), mark)
        if client:
            self.heartbeats = HeartbeatSender(client, self.monitor, self.log, self._announce)
        self._materials = self._fetch_materials(Path(server.root_dir))
        server.event_logger.register_event_schema(_NEWS_SCHEMA)
        extension: Extension = self
        self.settings["fracspawner_app"] = extension
        IOLoop.current().add_callback(self._begin)

    def initialize_handlers(self) -> None:
        self.handlers.extend(ROUTES)

    def _find_slice(self) -> slices.Slice | None:
        try:
            found = slices.current()
        except slices.SliceError as error:
            self.log.warning("fracspawner: %s", error)
            self._slice_problem = str(error)
            return None
        return found if found and found.limits.card_uuid else None

    def _fetch_materials(self, home: Path) -> materials.Fetch | None:
        if not (description := os.environ.get(materials.VARIABLE)):
            return None
        fetch = materials.Fetch(description, home, self.log)
        fetch.start()
        fetch.join(self.materials_wait)
        return fetch

    def _begin(self) -> None:
        if self.heartbeats or self.monitor.gpu:
            self._tasks.append(asyncio.create_task(self.monitor.run()))
        if self.heartbeats:
            self._tasks.append(asyncio.create_task(self.heartbeats.run()))

    async def stop_extension(self) -> None:
        for task in self._tasks:
            task.cancel()
        if self.heartbeats:
            # This answer says why the server is stopping, and it is the last chance to pass it on.
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self.heartbeats.send(), _PATIENCE_S)
            await asyncio.sleep(0.1)

    async def saw_input(self, age_s: float) -> None:
        self.monitor.activity.saw_input(self.monitor.clock() - age_s)
        sender = self.heartbeats
        if sender and sender.warned_of_idleness and not sender.service_unavailable:
            await asyncio.wait([asyncio.create_task(sender.send())], timeout=_PATIENCE_S)

    async def view(self, since: float | None) -> dict[str, Any]:
        """All that Lab shows. The history starts at the clock time `since`, or is left out."""
        memory = await self.monitor.memory()
        heartbeats, now = self.heartbeats, self.monitor.clock()
        after = now + 1 if since is None else since
        problems = [
            self._slice_problem,
            self.monitor.problem,
            self._materials.problem if self._materials else None,
        ]
        return {
            "clock": round(now, 2),
            "lease_id": heartbeats.client.lease_id if heartbeats else None,
            "away": heartbeats.service_unavailable if heartbeats else False,
            "lease": heartbeats.status if heartbeats else None,
            "lease_age_s": round(now - heartbeats.status_at, 2) if heartbeats else 0,
            "memory": memory,
            "points": [point for point in self.monitor.history if point[0] >= after],
            "readings": [r for r in heartbeats.readings if r[0] >= after] if heartbeats else [],
            "problems": [problem for problem in problems if problem],
        }

    async def _announce(self) -> None:
        server: Any = self.serverapp
        server.event_logger.emit(schema_id=NEWS_EVENT, data={"view": await self.view(None)})
