"""One process that stands for every server and every agent: `FOLDER SERVICE_URL`.

Each reports to the service as the real one does, with its own token or key, as often as it is told.
"""

from __future__ import annotations

import asyncio
import json
import random
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import jupyterhub
from tornado import httpserver, netutil, web
from tornado.httpclient import HTTPClientError
from tornado.simple_httpclient import SimpleAsyncHTTPClient

from fracspawner.keys import Keys

_BEAT = {"idle_s": 1, "gpu_idle_s": 1, "vram_used_mib": 900, "vram_peak_mib": 1200, "refusals": 0}
_METER = {"level": "steady", "slowdown_percent": 3, "window_s": 180, "causes": {"cap": 80}}
_SLICE = {"vram_mib": 900, "gpu_percent": 10, "gpu_idle_s": 0, "meter": _METER}

counts: Counter[str] = Counter()
servers: dict[str, asyncio.Task[None]] = {}
agents: list[asyncio.Task[None]] = []


async def post(path: str, authorization: str, body: object) -> dict[str, Any]:
    try:
        response = await SimpleAsyncHTTPClient(max_clients=2000).fetch(
            sys.argv[2] + path,
            method="POST",
            body=json.dumps(body),
            headers={"Authorization": authorization},
        )
    except (OSError, HTTPClientError):
        counts["failed"] += 1
        return {}
    counts["answered"] += 1
    return json.loads(response.body)


async def be_server(environment: dict[str, str]) -> None:
    while lease_id := environment.get("FRACSPAWNER_LEASE_ID"):
        token = environment["JUPYTERHUB_API_TOKEN"]
        status = await post(f"leases/{lease_id}/heartbeat", f"token {token}", _BEAT)
        await asyncio.sleep(status.get("next_heartbeat_s", 5))


async def be_agent(card: dict[str, Any], key: str) -> None:
    reading = {name: card[name] for name in ("uuid", "model", "vram_mib", "simulated")}
    report = {"card": reading, "used_mib": 7000, "outside_mib": 0, "interference_percent": 3}
    orders: dict[str, Any] = {}
    await asyncio.sleep(random.random() * 2)
    while True:
        slices = [{"lease_id": order["lease_id"], **_SLICE} for order in orders.get("slices", ())]
        orders = await post(
            f"cards/{card['id']}/report", f"key {key}", {**report, "slices": slices}
        )
        await asyncio.sleep(orders.get("next_report_s", 2))


class Server(web.RequestHandler):
    def put(self, user: str) -> None:
        servers[user] = asyncio.create_task(be_server(json.loads(self.request.body)))

    def delete(self, user: str) -> None:
        servers.pop(user).cancel()


class Agents(web.RequestHandler):
    def put(self) -> None:
        keys = Keys.load(Path(sys.argv[1], "state"))
        for card in json.loads(self.request.body):
            agents.append(asyncio.create_task(be_agent(card, keys.card(card["id"]))))


class Anything(web.RequestHandler):
    def get(self) -> None:
        self.set_header("X-JupyterHub-Version", jupyterhub.__version__)
        self.finish({"servers": len(servers), "answered": 0, "failed": 0, **counts})


async def main() -> None:
    routes = [("/servers/(.*)", Server), ("/agents", Agents), (".*", Anything)]
    sockets = netutil.bind_sockets(0, "127.0.0.1", backlog=2048)
    httpserver.HTTPServer(web.Application(routes)).add_sockets(sockets)
    print(sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(main())
