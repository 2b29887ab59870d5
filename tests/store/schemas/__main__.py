"""`python -m tests.store.schemas` keeps today's schema, with rows in every table."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from fracspawner.messages.labs import NewLab
from fracspawner.messages.lti import Launch
from fracspawner.messages.public import NewGrant, NewRefund
from fracspawner.messages.teams import TeamTerms
from fracspawner.service.api import money
from fracspawner.service.api.repeats import KeyedRequest
from fracspawner.service.courses import catalog, launches, teams
from fracspawner.service.courses.permissions import Caller
from fracspawner.service.labs import rounds, schedule
from fracspawner.service.notifications import outbox, receivers
from fracspawner.store.migrations import VERSION_TABLE
from tests.support.world import HOUR, MINUTE, STUDENTS, World, course

QUOTA = {"weekly": 1.2, "from": "2025-09-08", "to": "2025-09-28"}
TERMS = course(students=STUDENTS[:3], name="Réseaux 深層", quota=QUOTA, budget=50, fund="cs")
SETTINGS = {"funds": {"cs": {"amount": 100}}, "courses": {"dl101": TERMS}}


def live_through_a_morning(world):
    refunded = world.run("student1", HOUR)
    world.run("student1", 2 * HOUR)
    world.write(money.refund, "dl101", NewRefund(lease=refunded, why="An outage"), "instructor")
    wish = NewGrant(amount=0.5, user="student1", why="A project")
    world.write(money.grant, "dl101", wish, "instructor")
    lab = NewLab(start="now", minutes=60, profile="small")
    world.write(schedule.create, "dl101", lab, Caller("instructor"))
    world.write(rounds.tick)
    world.start("student2")
    world.start("instructor", "half")
    world.wait(30 * MINUTE)
    world.write(rounds.tick)
    world.report(world.cards()[0].id, outside_mib=64)


def set_up_a_seminar(world):
    """Fills the tables that a morning leaves empty. Nothing is sent to the webhook."""
    notifications = {"webhook": "http://127.0.0.1:9/alerts"}
    pools = {name: {**pool, "cost_hour": 0.35} for name, pool in world.given["pools"].items()}
    world.restart({"notifications": notifications, "currency": "EUR", "pools": pools})
    world.write(catalog.create, "seminar", {"quota": QUOTA})
    world.on_course(catalog.edit, {"department": "Physics"})
    world.wait(MINUTE)
    world.on_course(catalog.edit, {"quota": QUOTA | {"weekly": 2}}, course_id="seminar")
    world.on_course(teams.create, TeamTerms(name="Rouge", allowance=1), course_id="seminar")
    about = {"platform": "p", "deployment": "d", "context": "c1", "title": "Ethics"}
    world.write(launches.take, Launch(user="student4", role="student", **about))
    world.write(outbox.queue_test, receivers.of_admins(world.settings))
    world.write(KeyedRequest("0" * 64).mark)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        world = World(Path(folder), SETTINGS)
        live_through_a_morning(world)
        set_up_a_seminar(world)
        world.close()
        with closing(sqlite3.connect(Path(folder, "fracspawner.sqlite"))) as database:
            [(version,)] = database.execute(f"SELECT * FROM {VERSION_TABLE}")
            with Path(__file__).with_name(f"{version}.sql").open("x") as file:
                file.writelines(f"{line}\n" for line in database.iterdump())
