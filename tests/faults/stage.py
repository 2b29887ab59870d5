"""The real service, with a hub, a network and a machine that misbehave as a seed tells them."""

import asyncio
import uuid
from collections import Counter
from dataclasses import dataclass, field

from fracspawner.backends.base import CardStatus, Fleet
from fracspawner.errors import Refused, UserError
from fracspawner.keys import Keys
from fracspawner.messages.agent import CardReading
from fracspawner.messages.spawner import SpawnerState
from fracspawner.service.api import ROUTES
from fracspawner.service.api.routing import Call
from fracspawner.service.courses.permissions import Caller
from fracspawner.service.leases import deadlines
from fracspawner.service.loops.background import Loops
from fracspawner.service.loops.labs import LabLoops
from fracspawner.service.parts import Service, follow_settings
from fracspawner.service.runtime.hub import HubAnswer, HubServer, HubUnavailable
from fracspawner.service.runtime.transactions import TransactionRunner
from fracspawner.store.database import Unavailable

BY_NAME = {f"{route.method} {route.path}": route for route in ROUTES}
ADMIN = Caller("admin", (), in_person=True, admin=True)


class Lost(Exception):
    """No answer came, and the caller cannot tell whether the request did."""


def reading(name):
    return CardReading(uuid=name, model="Tesla T4", vram_mib=15360)


class CrashingRunner(TransactionRunner):
    """Dies in a chosen write, just before its commit or just after. It uses no threads."""

    def __init__(self, stage):
        super().__init__(stage.settings, lambda: stage.now, deadlines.enforce, follow_settings)
        self.stage, self.dead, self.writes_left = stage, False, None

    async def read(self, work, *args, **kwargs):
        await self._take_turn()
        return self.read_now(work, *args, **kwargs)

    read_slow = read

    async def write(self, work, *args, **kwargs):
        await self._take_turn()
        self.stage.seen["writes"] += 1
        if self.writes_left is None or self.writes_left > 0:
            self.writes_left = self.writes_left and self.writes_left - 1
            return self.write_now(work, *args, **kwargs)
        self.dead, committed = True, self.stage.chance.random() < 0.5

        def last_work(tx):
            work(tx, *args, **kwargs)
            tx.db.flush()
            if not committed:
                raise Unavailable("killed")

        self.stage.seen["crashes"] += 1
        self.write_now(last_work)
        raise Unavailable("killed")

    write_first = write_unsynced = write

    async def _take_turn(self):
        await asyncio.sleep(0)
        self.stage.turns += 1
        if self.dead:
            raise Unavailable("killed")


class Cards(Fleet):
    async def discover(self):
        return [reading(f"GPU-{number}") for number in range(2)]

    async def sync(self, orders):
        return [CardStatus(order.id, agent_address="agent") for order in orders]

    async def close(self):
        pass


@dataclass
class Run:
    """A server in the hub, with its spawner."""

    user: str
    name: str
    options: dict
    pending: str | None = "spawn"
    lease: SpawnerState | None = None
    launched: bool = False
    settled: asyncio.Event = field(default_factory=asyncio.Event)


class Hub:
    """It does what the hub and our spawner do, one step each time that it is told to."""

    def __init__(self, stage):
        self.stage, self.runs = stage, {}

    def _asked(self):
        if self.stage.service.runner.dead or self.stage.unlucky():
            raise HubUnavailable("no answer")

    async def servers(self):
        self._asked()
        return [
            HubServer(run.user, run.name, run.pending is None, run.pending, run.lease)
            for run in self.runs.values()
        ]

    async def servers_of(self, user):
        return [server for server in await self.servers() if server.user == user]

    async def start(self, user, name, options):
        self._asked()
        if (user, name) in self.runs:
            return HubAnswer(400, "It is already running.")
        self.runs[user, name] = Run(user, name, dict(options or {}))
        self._asked()
        return HubAnswer(202, "")

    async def stop(self, user, name):
        self._asked()
        if run := self.runs.get((user, name)):
            await self.begin_stop(run)
        self._asked()
        return HubAnswer(202, "")

    async def start_problem(self, user, name):
        if run := self.runs.get((user, name)):
            await run.settled.wait()
        return None if run and run.pending is None else "It did not start."

    async def _hint(self, run, step, body=None):
        try:
            await self.stage.send(
                f"POST spawner/leases/{{lease_id}}/{step}", body, lease_id=run.lease.lease_id
            )
        except Lost:
            pass
        except Refused as refusal:
            assert refusal.status == 404

    async def begin_stop(self, run):
        if run.pending != "stop":
            run.pending = "stop"
            run.settled.set()
            if run.lease:
                await self._hint(run, "stopping")

    async def finish(self, run, failure=None):
        run.pending, run.launched = "stop", False
        if run.lease:
            await self._hint(run, "release", {"failure": failure})
        self.forget(run)

    def forget(self, run):
        run.pending = "stop"
        del self.runs[run.user, run.name]
        run.settled.set()

    async def advance(self, run):
        if run.pending == "stop":
            await self.finish(run)
        elif run.pending and run.launched:
            run.pending = None
            run.settled.set()
            await self._hint(run, "ready", {})
        elif run.pending:
            try:
                await self._launch(run)
            except (Lost, Refused) as error:
                await self.finish(run, str(error) or "The service is away.")

    async def _launch(self, run):
        if run.lease is None:
            run.lease = SpawnerState(lease_id=uuid.uuid4().hex, profile="")
            request = {"user": run.user, "server_name": run.name, "options": run.options}
            try:
                grant = await self.stage.send(
                    "POST spawner/admit", {**request, "lease_id": run.lease.lease_id}
                )
            except Refused:
                run.lease = None
                raise
            run.lease = SpawnerState(lease_id=grant.lease_id, profile=grant.profile)
        else:
            grant = await self.stage.send(
                "GET spawner/leases/{lease_id}", lease_id=run.lease.lease_id
            )
        if grant.state != "starting":
            raise Refused("lease_ended", "The slice was withdrawn.")
        if grant.place is None or grant.place.ready:
            run.launched = True


class Stage:
    def __init__(self, settings, chance, now):
        self.settings, self.chance, self.now = settings, chance, now
        self.hub, self.service = Hub(self), None
        self.fleet = Cards()
        self.loss, self.turns, self.seen = 0.0, 0, Counter()

    def unlucky(self):
        return self.chance.random() < self.loss

    async def boot(self):
        await self.halt()
        self.service = Service(
            self.settings, Keys("secret"), CrashingRunner(self), self.hub, self.fleet
        )
        self.service.watching_since = self.now
        self.service.cards_found.set()
        self.loops, self.lab_loops = Loops(self.service), LabLoops(self.service)

    async def halt(self):
        if self.service:
            self.service.runner.dead = True
            tasks = list(self.service.tasks.values())
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await self.quiet()
            self.service.runner.close()

    async def quiet(self):
        """Let the service's own tasks run until all wait for something."""
        before = None
        while before != self.turns:
            before = self.turns
            for _ in range(12):
                await asyncio.sleep(0)

    async def send(self, name, body=None, /, **path):
        """A request that may be lost, on its way there or back, or arrive twice."""
        if self.unlucky():
            self.seen["lost"] += 1
            raise Lost
        if self.unlucky():
            self.seen["repeated"] += 1
            await self.call(name, body, **path)
        answer = await self.call(name, body, **path)
        if self.unlucky():
            self.seen["lost"] += 1
            raise Lost
        return answer

    async def call(self, name, body=None, /, **path):
        route = BY_NAME[name]
        models = {"body": route.body, "query": route.query}
        given = {key: model.model_validate(body or {}) for key, model in models.items() if model}
        try:
            return await route.function(Call(self.service, ADMIN), **path, **given)
        except Unavailable as error:
            if str(error) != "killed":
                raise AssertionError(error) from error
            raise Lost from None
        except UserError:
            self.seen["refused"] += 1
            raise
