"""A campus that is driven only through routes, so that any release's service can run it.

`tests.faults.stage` is that of the release that runs: `record` copies this file into the old one.
"""

import json
import random
import re
from datetime import UTC, datetime

from fracspawner import settings as settings_files
from fracspawner.messages.agent import CardReading
from fracspawner.messages.spawner import SpawnerState
from tests.faults.stage import BY_NAME, Run, Stage

COURSE = "courses/{course_id}"
LAB = f"{COURSE}/labs/{{lab_id}}"
CARDS = {"T4-0": "T4", "T4-1": "T4", "T4-2": "T4", "L4-0": "L4", "A10-0": "A10"}
OFFERED = {"zoë", "held", "first", "lapsed", "restarted", "stepped-out", "over-budget", "unlucky"}
"""Whose offers are kept, since each is long."""
WEEKLY = {"weekly": 6, "from": "2025-09-03", "to": "2025-09-23"}
SETTINGS = {
    "pools": {model.lower(): {"model": model, "vram": "15GiB"} for model in CARDS.values()},
    "profiles": {
        "cpu": {},
        "small": {"pool": "t4", "vram": "1GiB", "compute": 5, "price": 0.37},
        "dear": {"pool": "t4", "vram": "2GiB", "compute": 5, "price": 3.3},
        "custom": {"pool": "t4", "vram": {"min": "1GiB", "max": "4GiB"}, "compute": 10},
        "whole": {"pool": "t4", "dedicated": True, "price": 1.9},
        "brief": {"pool": "t4", "vram": "1GiB", "autostop": {"idle": "2m", "notice": "1m"}},
        "timed": {"pool": "t4", "vram": "1GiB", "autostop": {"max_runtime": "1h"}},
        "seat": {"pool": "l4", "vram": "1/8", "price": 0.2},
        "guest": {"pool": "l4", "vram": "1/2", "price": 0.8},
        "half": {"pool": "a10", "vram": "1/2", "price": 0.5, "name": "Moitié"},
    },
    "admission": {"slices_per_user": 2, "slices_per_card": 16},
    "autostop": {"idle": "never", "gpu_idle": "never", "max_runtime": "8h"},
    "funds": {"faculty": {"amount": 500}},
    "courses": {
        "dl": {
            "name": "Réseaux 深層",
            "quota": WEEKLY,
            "budget": 200,
            "fund": "faculty",
            "department": "Informatique",
            "instructors": ["prof"],
            "assistants": ["tutor"],
        },
        "vision": {"budget": 100, "fund": "faculty", "time_zone": "Europe/Zurich"},
        "tiny": {"budget": 0.1},
    },
}


def at(time):
    """Seconds since the epoch. A time with no date is on the day of the upgrade."""
    text = time if "T" in time else f"2025-09-10T{time}"
    return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp())


def iso(time):
    return datetime.fromtimestamp(at(time), UTC).isoformat()


def reading(uuid):
    return CardReading(uuid=uuid, model=CARDS[uuid], vram_mib=15360)


class Campus(Stage):
    """Its hub finishes each start and stop at the next round, except those of `slow` users."""

    def __init__(self, state_dir, time, database_url=None):
        service = {"state_dir": str(state_dir), "database_url": database_url}
        given = {**SETTINGS, "service": {**service, "starts_in_flight": 50}}
        super().__init__(settings_files.load(given), random.Random(0), at(time))
        self.slow, self.unplugged = set(), set()

    async def boot(self):
        async def discover():
            return [reading(uuid) for uuid in CARDS if uuid not in self.unplugged]

        await super().boot()
        self.service.fleet.discover = discover

    def outside(self):
        """What the hub and the machine know, which an upgrade of the service leaves as it is."""
        runs = [
            {**vars(run), "lease": run.lease and run.lease.model_dump(), "settled": None}
            for run in self.hub.runs.values()
        ]
        return {"runs": runs, "unplugged": sorted(self.unplugged)}

    def set_outside(self, outside):
        self.unplugged = set(outside["unplugged"])
        for kept in outside["runs"]:
            run = Run(kept["user"], kept["name"], kept["options"], kept["pending"])
            run.lease = kept["lease"] and SpawnerState(**kept["lease"])
            run.launched = kept["launched"]
            self.hub.runs[run.user, run.name] = run

    async def ask(self, route, body=None, /, **path):
        """A route's answer to an admin, as JSON."""
        answer = await self.call(route, body, **{key: str(text) for key, text in path.items()})
        return json.loads(BY_NAME[route].answer.dump_json(answer, by_alias=True))

    # Time

    async def round(self):
        """Each of the service's loops runs once, and the hub does what it was asked."""
        steps = [self.loops.tick, *(step for step, _, _ in self.lab_loops.loops()[:3])]
        for step in (*steps, self.loops.reconcile):
            await step()
            await self.quiet()
        for run in list(self.hub.runs.values()):
            if run.user not in self.slow:
                await self.settle(run)
        await self.quiet()

    async def settle(self, run):
        for _ in range(2):
            if self.hub.runs.get((run.user, run.name)) is run:
                await self.hub.advance(run)

    async def go_to(self, time, step_s=None):
        """In steps, or in one. The service takes a step of over 30 s for an outage."""
        while self.now < at(time):
            self.now = min(at(time), self.now + step_s) if step_s else at(time)
            await self.round()

    # What users do

    async def start(self, user, profile, name="", **options):
        run = self.hub.runs[user, name] = Run(user, name, {"profile": profile, **options})
        await (self.hub.advance(run) if user in self.slow else self.settle(run))
        assert run.launched, f"{user} could not start {profile}"
        return run.lease.lease_id

    async def stop(self, user, name=""):
        await self.hub.begin_stop(self.hub.runs[user, name])
        await self.hub.finish(self.hub.runs[user, name])

    async def join_line(self, user, **options):
        return await self.ask("POST users/{name}/line", {"profile": "half", **options}, name=user)

    async def leases(self, user):
        """Newest first."""
        return (await self.ask("GET users/{name}", name=user))["leases"]

    # What can be seen

    async def answers(self):
        """All that the routes tell of the campus, by route."""
        found = {}

        async def get(route, query=None, **path):
            name = route.format(**path) + "".join(f"?{k}={v}" for k, v in (query or {}).items())
            found[name] = await self.ask(f"GET {route}", query, **path)
            return found[name]

        users = set()
        for course in await get("courses"):
            where = {"course_id": course["id"]}
            for part in ("entries", "grants", "leases", "exposure", "outlook"):
                await get(f"{COURSE}/{part}", **where)
            for member in await get(f"{COURSE}/members", **where):
                users.add(member["name"])
                await get("users/{name}/statements/{course_id}", name=member["name"], **where)
            for when in ("past", "coming"):
                for lab in await get(f"{COURSE}/labs", {"when": when}, **where):
                    await get(f"{LAB}/seats", lab_id=lab["id"], **where)
        for user in sorted(users):
            await get("users/{name}/labs", name=user)
            if user in OFFERED:
                await get("users/{name}/offer", name=user)
            for lease in (await get("users/{name}", name=user))["leases"]:
                if lease["state"] != "ended":
                    await get("leases/{lease_id}", lease_id=lease["id"])
        for card in await get("cards"):
            await get("cards/{card_id}/leases", card_id=card["id"])
        for by in ("user", "course", "department", "day"):
            await get("usage", {"by": by})
        await get("funds")
        await get("alerts")
        return found


def lease_ids(answers):
    return set(re.findall(r"\b[0-9a-f]{32}\b", json.dumps(answers)))


def without_new_ids(answers, known):
    """Leases made after the upgrade have random ids, which no two runs share."""
    text = json.dumps(answers)
    for lease_id in lease_ids(answers) - known:
        text = text.replace(lease_id, "new")
    return {route: answer for route, answer in json.loads(text).items() if route != "leases/new"}
