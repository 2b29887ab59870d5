"""Seeded histories of teams, grants, refunds and edits. Money's invariants hold at every step."""

import random
from contextlib import suppress

import pytest

from fracspawner.errors import Refused
from fracspawner.messages.public import Page
from fracspawner.service.courses import catalog, teams
from fracspawner.service.reporting import outlook
from tests.faults.checker import Checker
from tests.service.test_money import grant, instant, refund, withdraw
from tests.support.world import DAY, HOUR, STUDENTS, course
from tests.term.test_teams import change, shown, terms

PEOPLE, TEAMS = STUDENTS[:5], ["Red", "Blue"]
DAYS = [("2025-09-10", True), ("2025-09-11", False), ("2025-09-13", True), ("2025-09-30", True)]


class History:
    def __init__(self, make_world, seed):
        self.chance, self.leases, self.statements = random.Random(seed), [], {}
        given = course(quota=self.quota(), budget=30, run_through_reset=bool(seed % 2))
        self.world = make_world({"courses": {"dl101": given}})
        for name, logins in zip(TEAMS, (PEOPLE[:3], PEOPLE[3:]), strict=True):
            self.world.on_course(teams.create, terms(name, 1.5, logins))

    def amount(self):
        return self.chance.randrange(1, 3_000_000) / 1e6

    def quota(self):
        return [{"amount": self.amount(), "until": day, "reset": reset} for day, reset in DAYS]

    def start(self):
        user, size = self.chance.choice(PEOPLE), f"{self.chance.randrange(1024, 3000)}MiB"
        if all(self.world.lease(each).user != user for each in self.leases):
            options = {"vram": size, "team_pays": self.chance.random() < 0.7}
            self.leases.append(self.world.start(user, "custom", **options))

    def stop(self):
        if self.leases:
            self.world.release(self.leases.pop(self.chance.randrange(len(self.leases))))

    def wait(self):
        """No server runs past the stop that was foreseen for it, unless another's made room."""
        world = self.world
        foreseen = {each: world.lease(each).paid_until for each in self.leases}
        world.wait(self.chance.randrange(1, 6 * HOUR))
        ended = [lease for lease in map(world.lease, self.leases) if lease.stopped]
        for lease in ended:
            if lease.end_reason == "credits" and foreseen[lease.id] is not None:
                first = lease.stopped == min(each.stopped for each in ended)
                assert lease.stopped == foreseen[lease.id] or not first, lease
            world.release(lease.id)
            self.leases.remove(lease.id)

    def grant(self):
        whom = self.chance.choice([{"team": x} for x in TEAMS] + [{"user": PEOPLE[0]}])
        expires = instant(self.world.now + self.chance.randrange(1, DAY))
        grant(self.world, amount=self.amount(), expires=expires, **whom)

    def withdraw(self):
        if given := self.world.on_course(outlook.grant_views, Page()):
            withdraw(self.world, self.chance.choice(given))

    def refund(self):
        start = self.world.now - self.chance.randrange(1, DAY)
        refund(self.world, start=instant(start), end=instant(start + 3 * HOUR))

    def edit_team(self):
        logins = self.chance.sample(PEOPLE, self.chance.randrange(1, 4))
        name = self.chance.choice(TEAMS)
        [other] = (team for team in shown(self.world).values() if team.name != name)
        taken = {member.name for member in other.members if not member.former}
        change(self.world, name, allowance=2 * self.amount(), members=sorted(set(logins) - taken))

    def edit_quota(self):
        self.world.on_course(catalog.edit, {"quota": self.quota()})

    def check_statement(self, user):
        """It adds up, is never below zero, and its past stays as it was."""
        statement = self.world.statement(user)
        assert statement.balance == self.world.balance(user).remaining, statement
        assert min(line.balance for line in statement.lines) >= 0, statement
        before = self.statements.get(user, [])
        assert statement.lines[: len(before)] == before
        settled = self.world.now - 1
        self.statements[user] = [
            line for line in statement.lines if not line.at or line.at.timestamp() < settled
        ]


@pytest.mark.parametrize("seed", range(3))
def test_money_holds_through_a_history(make_world, seed):
    history, check = History(make_world, seed), Checker()
    steps = ["start"] * 6 + ["wait"] * 4 + ["stop", "grant", "withdraw", "refund"]
    steps += ["edit_team", "edit_quota"]
    for _ in range(100):
        with suppress(Refused):
            getattr(history, history.chance.choice(steps))()
        history.world.read(lambda tx: check(tx.db.connection()))
        history.check_statement(history.chance.choice(PEOPLE))
    assert sum(entry.payer == "team" for entry in check.entries) > 5
