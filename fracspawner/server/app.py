"""Connects the extension's parts to the server's life cycle.

News that cannot wait for a poll goes out on Jupyter's event socket, which Lab keeps open anyway.
That reaches a hidden tab, and a tab whose route the hub has already taken away.
"""

from __future__ import annotations

import asyncio
import contextlib
import os
from functools import partial
from pathlib import Path
from typing import Any

from jupyter_server.extension.application import ExtensionApp
from tornado.ioloop import IOLoop
from traitlets import Bool, Float

from fracspawner import rest
from fracspawner import slice as slices
from fracspawner.server import materials
from fracspawner.server.check import CheckRunner
from fracspawner.server.client import TIMEOUT_S, LeaseClient
from fracspawner.server.handlers import ROUTES, Extension
from fracspawner.server.heartbeat import HeartbeatSender
from fracspawner.server.monitor import SAMPLE_S, Monitor
from fracspawner.server.proxied_pages import STATIC_DIR, add_script_to_proxied_pages
from fracspawner.server.renames import follow_login
from fracspawner.server.saves import watch_saves
from fracspawner.server.terminals import TypingWatcher

NEWS_EVENT = "https://fracspawner.invalid/events/news"
"""A name, never fetched. jupyter_events wants a URI."""
_NEWS_SCHEMA = {
    "$id": NEWS_EVENT,
    "version": "1",
    "title": "News of this server's lease",
    "description": "A stop or release is near, or the slice, the line or a job has changed.",
    "type": "object",
    "properties": {"view": {"title": "As api/fracspawner/status gives it", "type": "object"}},
}
_PATIENCE_S = 2.0
_WATCH_GATES_S = 0.25
_WATCH_JOBS_S = 1.0


class FracspawnerApp(ExtensionApp):
    name = "fracspawner"

    materials_wait = Float(
        10.0,
        help="Seconds that start-up waits for the course's files, so that a lab's notebook is "
        "there when the browser opens it. A slower fetch goes on in the background.",
    ).tag(config=True)

    watch_proxied_pages = Bool(
        True,
        help="Add a script to the pages of programs behind jupyter-server-proxy, such as "
        "code-server and RStudio. It reports typing and clicking, and shows the notice of a stop.",
    ).tag(config=True)

    heartbeats: HeartbeatSender | None = None

    def initialize_settings(self) -> None:
        server: Any = self.serverapp
        self.check = CheckRunner()
        self._tasks: list[asyncio.Task[None]] = []
        self._slice_problem: str | None = None
        self._early_heartbeat: asyncio.Task[None] | None = None
        self.static_paths = [str(STATIC_DIR)]
        service = rest.from_a_server(TIMEOUT_S)
        client = LeaseClient(service) if service else None
        mark = f"{rest.LEASE_VARIABLE}={client.lease_id if client else '-'}"
        self.monitor = Monitor(server, self._find_slice(), mark)
        if client:
            self.heartbeats = HeartbeatSender(
                client, self.monitor, self.log, self._announce, partial(follow_login, server)
            )
            watch_saves(server, self._note_input)
            self.monitor.tabs.watch_event_sockets(server.event_logger)
            if self.watch_proxied_pages:
                add_script_to_proxied_pages(server)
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
        self._tasks.append(asyncio.create_task(self._watch_jobs()))
        if self.heartbeats:
            self._tasks.append(asyncio.create_task(self.heartbeats.run()))
            self._tasks.append(asyncio.create_task(self._watch_typing()))
            self._tasks.append(asyncio.create_task(self.monitor.tabs.ping()))
            if self.monitor.gpu and self.monitor.gpu.limits.on_demand:
                self._tasks.append(asyncio.create_task(self._watch_gates(self.heartbeats)))

    async def _watch_gates(self, heartbeats: HeartbeatSender) -> None:
        before: dict[int, str] = {}
        while True:
            self.monitor.read_gpu()
            if (gates := self.monitor.gates()) != before:
                before = gates
                heartbeats.hurry()
                await self._announce()
            await asyncio.sleep(_WATCH_GATES_S)

    async def _watch_jobs(self) -> None:
        jobs = self.monitor.jobs
        await jobs.refresh()
        while True:
            before = jobs.latest
            await asyncio.sleep(_WATCH_JOBS_S)
            await jobs.refresh()
            if jobs.latest != before:
                if self.heartbeats and self.heartbeats.warned_of_idleness:
                    self.heartbeats.hurry()
                await self._announce()

    async def _watch_typing(self) -> None:
        loop = asyncio.get_running_loop()
        watcher = TypingWatcher(self.serverapp, lambda: loop.call_soon_threadsafe(self._note_input))
        while True:
            watcher.watch_new_terminals()
            await asyncio.sleep(SAMPLE_S)

    async def stop_extension(self) -> None:
        for task in self._tasks:
            task.cancel()
        if self.heartbeats:
            # This answer says why the server is stopping, and it is the last chance to pass it on.
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self.heartbeats.send(), _PATIENCE_S)
            await asyncio.sleep(0.1)

    async def saw_input(self, age_s: float) -> None:
        if heartbeat := self._note_input(age_s):
            await asyncio.wait([heartbeat], timeout=_PATIENCE_S)

    def _note_input(self, age_s: float = 0.0) -> asyncio.Task[None] | None:
        """If the input may put a stop off, gives the heartbeat that tells the service at once."""
        self.monitor.activity.saw_input(self.monitor.clock() - age_s)
        sender = self.heartbeats
        if not sender or not sender.warned_of_idleness or sender.service_unavailable:
            return None
        if self._early_heartbeat is None or self._early_heartbeat.done():
            self._early_heartbeat = asyncio.create_task(sender.send())
        return self._early_heartbeat

    async def view(self, since: float | None) -> dict[str, Any]:
        """All that Lab shows. The history starts at the clock time `since`, or is left out."""
        heartbeats = self.heartbeats
        memory = await self.monitor.memory(heartbeats.status if heartbeats else None)
        now = self.monitor.clock()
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
            "jobs": self.monitor.jobs.listed(self.monitor.waiting_pids()),
            "points": [point for point in self.monitor.history if point[0] >= after],
            "readings": [r for r in heartbeats.readings if r[0] >= after] if heartbeats else [],
            "problems": [problem for problem in problems if problem],
        }

    async def _announce(self) -> None:
        """Never raises, so that whoever watches for news goes on."""
        server: Any = self.serverapp
        try:
            server.event_logger.emit(schema_id=NEWS_EVENT, data={"view": await self.view(None)})
        except Exception:
            self.log.exception("fracspawner: cannot send news to Lab")
