"""A `Classroom` with the service's follower, and a hub whose accounts and groups the test edits."""

import asyncio
from itertools import count

from fracspawner.messages.people import PeopleFilter
from fracspawner.service.api.routing import Call
from fracspawner.service.courses import members
from fracspawner.service.parts import Service
from fracspawner.service.people import listing
from fracspawner.service.runtime.hub import HubUser
from fracspawner.store.tables import Change
from tests.labs.classroom import ADMIN, Classroom

QUOTA = [{"amount": 10, "until": "2025-12-31"}]


class Accounts:
    """The part of the hub's API that lists users and groups."""

    def __init__(self):
        self.made, self.groups, self._serial = {}, {}, count(1)
        self.missed_once = set()

    def add(self, *logins):
        for login in logins:
            self.made[login] = f"2025-09-01T09:00:00.{next(self._serial):06}Z"

    def rename(self, **new_by_old):
        self.made = {new_by_old.get(login, login): made for login, made in self.made.items()}
        for name, theirs in self.groups.items():
            self.groups[name] = [new_by_old.get(login, login) for login in theirs]

    def model(self, login):
        groups = tuple(name for name, theirs in self.groups.items() if login in theirs)
        return HubUser(login, self.made[login], groups)

    async def user(self, login):
        return self.model(login) if login in self.made else None

    async def users(self):
        missed, self.missed_once = self.missed_once, set()
        return [self.model(login) for login in self.made if login not in missed]

    async def group_names(self):
        return list(self.groups)

    async def group_members(self, name):
        return self.groups.get(name)


class School(Classroom):
    """The hub has `root` and the accounts of everyone whom the course's settings list."""

    def __init__(self, folder, url=None, **terms):
        terms = {"instructors": ["instructor"], "students": ["ada", "bea"], "quota": QUOTA, **terms}
        self.hub = Accounts()
        self.hub.add("root", *terms["instructors"], *terms["students"])
        super().__init__(folder, {"courses": {"dl101": terms}}, url=url)
        self.follow()

    def restart(self, changes=None):
        super().restart(changes)
        self.service = Service(
            self.settings, self.keys, self.runner, self.hub, None, activity=self.activity
        )

    def follow(self):
        asyncio.run(self.service.follower.follow())

    def arrive(self, login):
        user = self.hub.model(login)
        asyncio.run(self.service.follower.arrive(login, user.account, list(user.groups)))

    def call(self, route, *args, caller=ADMIN, **call):
        return asyncio.run(route(Call(self.service, caller, **call), *args))

    def role(self, login):
        return self.read(members.role_in, "dl101", login)

    def sections(self, login):
        return self.read(lambda tx: tx.member("dl101", login).sections)

    def people(self):
        return {each.name: each for each in self.read(listing.search, PeopleFilter())}

    def spent(self, login):
        return sum(course.spent for course in self.people()[login].courses)

    def changes(self, action):
        def rows(tx):
            found = tx.all(Change, Change.action == action, order=Change.id)
            return [(row.source, row.before, row.after) for row in found]

        return self.read(rows)
