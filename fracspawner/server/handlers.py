"""The Lab extension's routes, under `api/fracspawner/`. None counts as activity in itself.

GET    status?since=T                     the view, with the history after clock time T
POST   status   {since, input_age_s}      the same, and reports a person's last input
POST   stop     {when, then}              stops or restarts the server, now or after its job
DELETE stop                               withdraws "when the job ends"
GET    work                               what is running, and would be ended by a restart
GET    offer                              what the user could change to
POST   line     user_options              joins the waiting line
DELETE line                               leaves it
POST   check                              runs `fracspawner check`
POST   release  {may_end}                 on demand: gives the GPU back, with no restart
PUT    slice    user_options              on demand: changes the size, with no restart
GET    jobs                               the list of jobs, oldest first
POST   jobs     {notebook, id}            runs a copy of a notebook as a job, and gives that job
DELETE jobs/ID                            cancels a job, and gives it

A refusal is a 409 with {reason, message}. In `POST jobs`, `notebook` is a path from the server's
root. `id` is optional, and is up to 64 letters, digits, - and _; a repeat of it makes no new job.

The view has the list as `jobs`. A job is:

id, number, name            `number` is what `fracspawner jobs` calls it
state                       queued, waiting (for the GPU), running, done, failed or cancelled
submitted, started, ended   Unix times, or null
exit_status                 or null
output                      a path from the server's root that Lab can open, or null
cut_off, message            whether it failed because the server stopped; null or why it failed

`work` lists {kind, id, name, program}. The first three are a consumer's, and `program` is the name
of a process that it runs, or null for a kernel that is running a cell.

In the view, `lease.on_demand` is `OnDemand` of `messages/server.py`, and `memory.parked` lists the
parked consumers as `memory.holders` lists the others.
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
from fracspawner.server.monitor import Monitor


class Extension(Protocol):
    """What the routes need of `FracspawnerApp`."""

    check: CheckRunner
    heartbeats: HeartbeatSender | None
    monitor: Monitor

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
    async def send_view(self, since: float | None) -> None:
        self.extension.monitor.tabs.saw_one()
        self.send(await self.extension.view(since))

    @web.authenticated
    @authorized
    async def get(self) -> None:
        await self.send_view(_seconds("since", self.get_argument("since", None)))

    @web.authenticated
    @authorized
    async def post(self) -> None:
        body = self.body()
        since = _seconds("since", body.get("since"))
        if (age_s := _seconds("input_age_s", body.get("input_age_s"))) is not None:
            await self.extension.saw_input(age_s)
        await self.send_view(since)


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


class WorkHandler(Handler):
    @web.authenticated
    @authorized
    async def get(self) -> None:
        self.send(await self.extension.monitor.running_work())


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


class ReleaseHandler(Handler):
    @web.authenticated
    @authorized
    async def post(self) -> None:
        await self.relay(self.heartbeats.client.release(self.body()))


class SliceHandler(Handler):
    @web.authenticated
    @authorized
    async def put(self) -> None:
        await self.relay(self._change())

    async def _change(self) -> None:
        if self.by_guest:
            raise Refused("forbidden", "Only this server's owner can change its slice.", 403)
        await self.heartbeats.client.change_slice(self.body())


class JobsHandler(Handler):
    @web.authenticated
    @authorized
    async def get(self) -> None:
        monitor = self.extension.monitor
        await monitor.jobs.refresh()
        monitor.read_gpu()
        self.send(monitor.jobs.listed(monitor.waiting_pids()))

    @web.authenticated
    @authorized(action="execute")
    async def post(self) -> None:
        body, jobs = self.body(), self.extension.monitor.jobs
        await self.relay(jobs.submit(body.get("notebook"), body.get("id")), changes_status=False)


class JobHandler(Handler):
    @web.authenticated
    @authorized(action="execute")
    async def delete(self, job_id: str) -> None:
        await self.relay(self.extension.monitor.jobs.cancel(job_id), changes_status=False)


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
    ("/api/fracspawner/work", WorkHandler),
    ("/api/fracspawner/offer", OfferHandler),
    ("/api/fracspawner/line", LineHandler),
    ("/api/fracspawner/check", CheckHandler),
    ("/api/fracspawner/release", ReleaseHandler),
    ("/api/fracspawner/slice", SliceHandler),
    ("/api/fracspawner/jobs", JobsHandler),
    ("/api/fracspawner/jobs/([^/]+)", JobHandler),
]
