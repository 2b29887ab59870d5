"""The Lab extension's routes, under `api/fracspawner/`. None counts as activity in itself.

GET    status?since=T                     the view, with the history after clock time T
POST   status   {since, input_age_s}      the same, and reports a person's last input
POST   stop     {when, then}              stops or restarts the server, now or after its job
DELETE stop                               withdraws "when the job ends"
GET    offer                              what the user could change to
POST   line     user_options              joins the waiting line
DELETE line                               leaves it
POST   check                              runs `fracspawner check`
"""

from __future__ import annotations

import json
import os
from collections.abc import Awaitable
from typing import Any, Protocol

from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler
from tornado import web

from fracspawner.errors import Refused
from fracspawner.rest import ServiceUnavailable
from fracspawner.server.check import CheckRunner
from fracspawner.server.heartbeat import HeartbeatSender


class Extension(Protocol):
    """What the routes need of `FracspawnerApp`."""

    check: CheckRunner
    heartbeats: HeartbeatSender | None

    async def view(self, since: float | None) -> dict[str, Any]: ...

    async def saw_input(self, age_s: float) -> None: ...


class Handler(APIHandler):
    auth_resource = "fracspawner"
    _track_activity = False

    @property
    def extension(self) -> Extension:
        extension: Extension = self.settings["fracspawner_app"]
        return extension

    @property
    def heartbeats(self) -> HeartbeatSender:
        if self.extension.heartbeats is None:
            raise web.HTTPError(409, "This server was not started by a hub with fracspawner.")
        return self.extension.heartbeats

    @property
    def by_guest(self) -> bool:
        """Whether the hub knows the sender as someone other than this server's owner."""
        user = self.current_user
        hub_user = user if isinstance(user, dict) else getattr(user, "hub_user", None)
        return hub_user is not None and hub_user["name"] != os.environ.get("JUPYTERHUB_USER")

    def body(self) -> dict[str, Any]:
        body = self.get_json_body()
        if body is not None and not isinstance(body, dict):
            raise web.HTTPError(400, "The body must be a JSON object.")
        return body or {}

    def send(self, answer: Any) -> None:
        self.finish(json.dumps(answer, separators=(",", ":")))

    async def relay(self, request: Awaitable[Any], changes_status: bool = True) -> None:
        try:
            answer = await request
        except Refused as refusal:
            # To Lab, a 403 or a 404 would say something about this server itself.
            self.set_status(409)
            self.send({"reason": refusal.reason, "message": refusal.message})
        except ServiceUnavailable:
            self.set_status(409)
            message = "The fracspawner service is not answering. Try again in a minute."
            self.send({"reason": "service_away", "message": message})
        else:
            if changes_status:
                await self.heartbeats.send()
            self.send(answer or {})


class StatusHandler(Handler):
    @web.authenticated
    @authorized
    async def get(self) -> None:
        self.send(await self.extension.view(_seconds("since", self.get_argument("since", None))))

    @web.authenticated
    @authorized
    async def post(self) -> None:
        body = self.body()
        since = _seconds("since", body.get("since"))
        if (age_s := _seconds("input_age_s", body.get("input_age_s"))) is not None:
            await self.extension.saw_input(age_s)
        self.send(await self.extension.view(since))


class StopHandler(Handler):
    @web.authenticated
    @authorized
    async def post(self) -> None:
        request = {**self.body(), "by_guest": True} if self.by_guest else self.body()
        await self.relay(self.heartbeats.client.stop(request))

    @web.authenticated
    @authorized
    async def delete(self) -> None:
        await self.relay(self.heartbeats.client.withdraw_stop())


class OfferHandler(Handler):
    @web.authenticated
    @authorized
    async def get(self) -> None:
        await self.relay(self.heartbeats.client.offer(), changes_status=False)


class LineHandler(Handler):
    @web.authenticated
    @authorized
    async def post(self) -> None:
        await self.relay(self._join())

    async def _join(self) -> None:
        if self.by_guest:
            raise Refused("forbidden", "Only this server's owner can join the line.", 403)
        await self.heartbeats.client.join_line(self.body())

    @web.authenticated
    @authorized
    async def delete(self) -> None:
        if line := (self.heartbeats.status or {}).get("line"):
            await self.relay(self.heartbeats.client.leave_line(line["lease_id"]))
        else:
            self.send({})


class CheckHandler(Handler):
    @web.authenticated
    @authorized(action="execute")
    async def post(self) -> None:
        await self.relay(self.extension.check.run(), changes_status=False)


def _seconds(name: str, value: Any) -> float | None:
    if value is None:
        return None
    try:
        if not isinstance(value, bool) and 0 <= (seconds := float(value)) <= 1e9:
            return seconds
    except (TypeError, ValueError, OverflowError):
        pass
    raise web.HTTPError(400, f"{name} must be a number of seconds, not below zero.")


ROUTES = [
    ("/api/fracspawner/status", StatusHandler),
    ("/api/fracspawner/stop", StopHandler),
    ("/api/fracspawner/offer", OfferHandler),
    ("/api/fracspawner/line", LineHandler),
    ("/api/fracspawner/check", CheckHandler),
]
