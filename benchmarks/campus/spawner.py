"""The hub's side of the campus: a spawner that starts no process."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

from jupyterhub.spawner import Spawner
from tornado.simple_httpclient import SimpleAsyncHTTPClient
from traitlets import Integer
from traitlets.config import Config

import fracspawner
from fracspawner.demo.hub import configure_stock_hub
from fracspawner.demo.plan import Plan
from fracspawner.spawner.mixin import FracMixin


class StubSpawner(Spawner):
    stubs_port = Integer().tag(config=True)
    _running = False

    async def _tell_stubs(self, method: str, body: str | None) -> None:
        client = SimpleAsyncHTTPClient(force_instance=True)
        url = f"http://127.0.0.1:{self.stubs_port}/servers/{self.user.name}"
        await client.fetch(url, method=method, body=body, connect_timeout=300, request_timeout=300)
        client.close()
        self._running = method == "PUT"

    async def start(self) -> Any:
        await self._tell_stubs("PUT", json.dumps(self.get_env()))
        return "127.0.0.1", self.stubs_port

    async def poll(self) -> int | None:
        return None if self._running else 0

    async def stop(self, now: bool = False) -> None:
        await self._tell_stubs("DELETE", None)


class LeasedStubSpawner(FracMixin, StubSpawner):
    pass


def configure(c: Config, folder: str, stubs_port: int, cards: int) -> None:
    plan = Plan.read(folder)
    configure_stock_hub(c, plan)
    c.JupyterHub.log_level = "WARN"
    c.JupyterHub.tornado_settings = {"slow_spawn_timeout": 0}
    c.StubSpawner.stubs_port = stubs_port
    c.JupyterHub.spawner_class = LeasedStubSpawner if cards else StubSpawner
    if not cards:
        c.JupyterHub.concurrent_spawn_limit = 0  # At its best: with a limit, some must retry.
        c.Spawner.apply_user_options = lambda spawner, options: None
        return
    fracspawner.configure(c, plan.settings)
    service = c.JupyterHub.services[-1]
    settings_file = service["command"][-1]
    service["command"] = [
        sys.executable,
        "-m",
        "benchmarks.campus.service",
        settings_file,
        str(cards),
    ]
    service["environment"]["PYTHONPATH"] = str(Path(__file__).parents[2])
