"""One random history of a course, decided by its seed.

A third of the seeds have a crash at every step, a third at some, and a third none.
"""

import random
import uuid
from contextlib import suppress
from datetime import UTC, datetime

from sqlalchemy import text

from fracspawner import settings as settings_files
from fracspawner.errors import Refused
from fracspawner.service.loops import clock_steps
from fracspawner.service.runtime.hub import HubUnavailable
from fracspawner.store.database import Unavailable
from tests.faults.checker import Checker
from tests.faults.stage import Lost, Run, Stage, reading
from tests.support.world import HOUR, MINUTE, at

STUDENTS = [f"student{number}" for number in range(1, 6)]
BEGINS = at("2025-11-01T22:00-04:00")  # A quota period ends in two hours, and then summer time.
LAB = "courses/{course_id}/labs/{lab_id}"
CHOICES = [
    {"profile": "cpu"},
    {"profile": "small"},
    {"profile": "small", "priority": True},
    {"profile": "half"},
    {"profile": "whole"},
    {"profile": "custom", "vram": "5000MiB"},
]


def quota(chance):
    days = ("2025-11-01", "2025-11-02", "2025-11-04")
    return [
        {"amount": chance.choice((0.1, 0.7, 3)), "until": day, "reset": day != days[1]}
        for day in days
    ]


def settings_for(chance, folder):
    people = {"students": STUDENTS, "instructors": ["instructor"], "fund": "shared"}
    return {
        "fleet": chance.choice(("local", "kubernetes")),
        "pools": {"t4": {"vram": chance.choice(("15GiB", "16GiB")), "max_cards": 2}},
        "profiles": {
            "small": {"vram": "2GiB", "compute": 25, "price": 0.37},
            "half": {"vram": "1/2"},
            "whole": {"dedicated": True, "price": 1.9},
            "custom": {"vram": {"min": "1GiB", "max": "8GiB"}},
        },
        "admission": {"slices_per_user": 2},
        "autostop": {"idle": chance.choice(("30m", "never")), "max_runtime": "6h"},
        "funds": {"shared": {"amount": chance.choice((3, 100))}},
        "courses": {
            "a": {
                **people,
                "quota": quota(chance),
                "time_zone": "America/New_York",
                "run_through_reset": chance.random() < 0.5,
                "budget": chance.choice((2, 6, 50)),
            },
            "b": {**people, "budget": chance.choice((1, 50))},
        },
        "service": {"state_dir": str(folder), "starts_in_flight": 20},
    }


class History(Stage):
    def __init__(self, seed, folder, database_url=None):
        chance = random.Random(seed)
        given = self.given(chance, folder)
        given["service"]["database_url"] = database_url
        super().__init__(settings_files.load(given), chance, BEGINS)
        self.crash_rate, self.check, self.story = (0, 0.2, 1)[seed % 3], Checker(), []
        self.ids = random.Random(seed)

    def given(self, chance, folder):
        return settings_for(chance, folder)

    def rows(self, query):
        return self.service.runner.read_now(lambda tx: tx.db.execute(text(query)).all())

    def pick(self, query):
        if not (rows := self.rows(query)):
            raise Lost
        return self.chance.choice(rows)

    def some_run(self):
        if not self.hub.runs:
            raise Lost
        return self.chance.choice(list(self.hub.runs.values()))

    def instant(self, *seconds):
        return datetime.fromtimestamp(self.now + self.chance.choice(seconds), UTC).isoformat()

    def options(self):
        more = {"course": self.chance.choice("aab"), "wait": self.chance.random() < 0.4}
        return {**self.chance.choice(CHOICES), **more}

    # The steps.

    async def start(self):
        key = (self.chance.choice([*STUDENTS, "instructor"]), self.chance.choice(("", "", "x")))
        run = self.hub.runs.setdefault(key, Run(*key, self.options()))
        await self.hub.advance(run)

    async def stop(self):
        await self.hub.begin_stop(self.some_run())

    async def server_dies(self):
        run = self.some_run()
        if self.chance.random() < 0.5:
            self.hub.forget(run)
        else:
            await self.hub.finish(run, "It exited.")

    async def change_slice(self):
        lease = self.pick("SELECT id FROM leases WHERE state = 'running' ORDER BY number")
        wish = {"when": self.chance.choice(("now", "job_ends")), "then": self.options()}
        await self.send("POST leases/{lease_id}/stop", wish, lease_id=lease.id)

    async def time_passes(self):
        self.now += self.chance.choice((1, 20, 25, 4 * MINUTE, 11 * MINUTE, 40 * MINUTE, 3 * HOUR))
        await self.all_go_on()

    async def clock_steps_back(self):
        self.now -= self.chance.choice((1, 90, HOUR))

    async def clock_is_set_forward(self):
        step_s = self.chance.choice((90, 6 * HOUR))
        with suppress(Unavailable):
            await self.service.runner.write(clock_steps.move_along, step_s)
        self.now += step_s

    async def join_line(self):
        wish = {**self.options(), "wait": False}
        await self.send("POST users/{name}/line", wish, name=self.chance.choice(STUDENTS))

    async def all_go_on(self):
        steps = [self.loops.tick, self.loops.sync_cards, self.loops.reconcile, self.agents_report]
        steps += [step for step, _, _ in self.lab_loops.loops()[:3]]
        for step in self.chance.sample(steps, len(steps)):
            with suppress(Lost, HubUnavailable, Unavailable):
                await step()
        await self.quiet()
        for run in list(self.hub.runs.values()) * 2:
            if self.hub.runs.get((run.user, run.name)) is run and not self.unlucky():
                await self.hub.advance(run)

    async def agents_report(self):
        for card in self.rows("SELECT * FROM cards WHERE state = 'requested' ORDER BY id"):
            report = {"card": reading(card.uuid or card.id)}
            await self.send("POST cards/{card_id}/report", report, card_id=card.id)

    async def card_trouble(self):
        card = self.pick("SELECT id FROM cards WHERE state != 'gone' ORDER BY id")
        name, body = self.chance.choice(
            (("POST cards/{card_id}/report", {"lost": True}), ("POST cards/{card_id}/drain", None))
        )
        await self.send(name, body, card_id=card.id)

    async def edit(self):
        changes = (
            {"quota": quota(self.chance)},
            {"budget": self.chance.choice((0.5, 4, 60))},
            {"run_through_reset": self.chance.random() < 0.5},
        )
        await self.send("PATCH courses/{course_id}", self.chance.choice(changes), course_id="a")

    async def grant(self):
        wish = {"user": self.chance.choice(STUDENTS), "amount": 0.3, "why": "Asked"}
        wish |= {"expires": self.instant(10 * MINUTE, 5 * HOUR), "key": uuid.uuid4().hex}
        await self.send("POST courses/{course_id}/grants", wish, course_id="a")

    async def withdraw(self):
        grant = self.pick("SELECT * FROM entries WHERE kind = 'grant' ORDER BY id")
        wish = {"grant": grant.id, "everyone": self.chance.random() < 0.5, "why": "A slip"}
        await self.send("POST courses/{course_id}/withdrawals", wish, course_id=grant.course_id)

    async def refund(self):
        lease = self.pick("SELECT * FROM leases WHERE ready_at > 0 ORDER BY number")
        outage = {"start": self.instant(-5 * HOUR, -HOUR), "end": self.instant(-MINUTE, HOUR)}
        wish = {**self.chance.choice((outage, {"lease": lease.id})), "why": "Outage"}
        await self.send("POST courses/{course_id}/refunds", wish, course_id=lease.course_id)

    async def schedule_lab(self):
        lab = {"start": self.instant(MINUTE, 15 * MINUTE, 2 * HOUR), "profile": "small"}
        lab |= {key: self.chance.random() < 0.3 for key in ("exam", "course_pays")}
        lab["minutes"] = self.chance.choice((30, 120))
        await self.send("POST courses/{course_id}/labs", lab, course_id=self.chance.choice("aab"))

    async def change_lab(self):
        lab = self.pick("SELECT * FROM labs WHERE closed_at IS NULL ORDER BY id")
        name, body, path = self.chance.choice(
            (
                (f"POST {LAB}/extend", {"minutes": 20}, {}),
                (f"POST {LAB}/end", {}, {}),
                (f"POST {LAB}/retry", {}, {}),
                (f"DELETE {LAB}", {}, {}),
                (f"PATCH {LAB}", {"start": self.instant(MINUTE, HOUR)}, {}),
                (f"PUT {LAB}/windows/{{name}}", {"minutes": 180}, {"name": STUDENTS[0]}),
            )
        )
        await self.send(name, body, course_id=lab.course_id, lab_id=str(lab.id), **path)

    async def change_class(self):
        name = self.chance.choice(("PUT", "DELETE")) + " courses/{course_id}/members/{name}"
        await self.send(name, course_id="a", name=STUDENTS[-1])

    WEIGHTS = {start: 12, time_passes: 12, all_go_on: 4, stop: 3, server_dies: 2, change_slice: 2}
    WEIGHTS |= {edit: 2, grant: 2, refund: 2, schedule_lab: 2, change_lab: 2, change_class: 1}
    WEIGHTS |= {withdraw: 1, card_trouble: 1, clock_steps_back: 1}
    WEIGHTS |= {clock_is_set_forward: 1, join_line: 3}
    STEPS = 40

    # The whole.

    async def play(self):
        await self.boot()
        try:
            await self.all_go_on()
            self.loss = self.chance.choice((0, 0.03, 0.1))
            for step in self.chance.choices(
                list(self.WEIGHTS), self.WEIGHTS.values(), k=self.STEPS
            ):
                await self.take(step)
            await self.let_all_end()
        finally:
            await self.halt()

    async def take(self, step):
        self.story.append(f"{self.now} {step.__name__}")
        crashes = self.chance.random() < self.crash_rate
        if crashes:
            many = step.__name__ in ("time_passes", "all_go_on")
            self.service.runner.writes_left = self.chance.randrange(20 if many else 2)
        with suppress(Lost, Refused):
            await step(self)
        await self.quiet()
        if crashes:
            await self.boot()
        self.audit()

    def audit(self):
        self.service.runner.read_now(lambda tx: self.check(tx.db.connection()))
        for run in self.hub.runs.values():
            if run.launched:
                state = self.check.leases[run.lease.lease_id].state
                assert state != "ended", f"its place was given up while it ran: {run}"

    async def let_all_end(self):
        """With no more faults and no more requests, time alone must end everything."""
        self.loss = 0
        for _ in range(30):
            self.now += 3 * HOUR
            await self.all_go_on()
            await self.quiet()
            self.audit()
            unclosed = self.rows("SELECT id FROM labs WHERE closed_at IS NULL")
            live = [lease for lease in self.check.leases.values() if lease.state != "ended"]
            if not (live or unclosed or self.hub.runs):
                break
        else:
            raise AssertionError(f"never ended: {live} {unclosed} {self.hub.runs}")
        assert self.rows("SELECT id FROM courses WHERE booked != 0") == []
        for name in STUDENTS[:-1]:
            account = await self.call("GET users/{name}", name=name)
            statement = await self.call(
                "GET users/{name}/statements/{course_id}", name=name, course_id="a"
            )
            assert statement.balance == account.balances["a"].remaining >= 0, statement
        self.seen.update(f"ended by {lease.end_reason}" for lease in self.check.leases.values())
        self.seen.update(f"{entry.kind} entries" for entry in self.check.entries)
