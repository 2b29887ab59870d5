"""`python -m tests.store.schemas` keeps today's schema, with rows in every table."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from fracspawner.messages.labs import NewLab
from fracspawner.messages.public import NewGrant, NewRefund
from fracspawner.service.api import money
from fracspawner.service.courses.permissions import Caller
from fracspawner.service.labs import rounds, schedule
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


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        world = World(Path(folder), SETTINGS)
        live_through_a_morning(world)
        world.close()
        with closing(sqlite3.connect(Path(folder, "fracspawner.sqlite"))) as database:
            [(version,)] = database.execute(f"SELECT * FROM {VERSION_TABLE}")
            with Path(__file__).with_name(f"{version}.sql").open("x") as file:
                file.writelines(f"{line}\n" for line in database.iterdump())
