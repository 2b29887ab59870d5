"""What the service does all day must not read the history."""

import time
from datetime import datetime

import pytest

from benchmarks.campus import term
from fracspawner.service.cards import inventory
from fracspawner.service.labs import lab_stops, rounds
from fracspawner.service.leases import reconcile
from tests.support.world import World, course

STEPS = {
    "tick": lambda world: world.tick(),
    "offer": lambda world: world.offer("newcomer"),
    "run": lambda world: world.run("newcomer", 60),
    "status": lambda world: world.status(world.start("newcomer")),
    "report": lambda world: world.report(world.cards()[0].id),
    "reconcile": lambda world: world.write(reconcile.apply, [], {}, world.now),
    "orders": lambda world: world.write(inventory.orders, world.keys),
    "labs": lambda world: (world.write(rounds.tick), world.write(lab_stops.schedule_stops)),
}


@pytest.fixture(scope="module")
def worlds(tmp_path_factory):
    terms = course(fund="all", budget=10**5, quota=[{"amount": 1000, "until": "2999-01-01"}])
    given = {"funds": {"all": {"amount": 10**6}}, "courses": {"dl101": terms}}
    joined = {"courses": {"dl101": {**terms, "students": [*terms["students"], "newcomer"]}}}
    now = datetime.fromtimestamp(time.time()).astimezone().isoformat()
    found = [World(tmp_path_factory.mktemp("history"), given, now=now) for _ in range(2)]
    found[1].write(term.write_history, 3000)
    for world in found:
        world.restart(joined)
    yield found
    for world in found:
        world.close()


def instructions(world, step):
    """SQLite's own count, in tens."""
    ticks = []
    link = world.write(lambda tx: tx.db.connection().connection.dbapi_connection)
    link.set_progress_handler(lambda: ticks.append(None), 10)
    step(world)
    link.set_progress_handler(None, 0)
    return len(ticks)


@pytest.mark.parametrize("name", STEPS)
def test_a_step_costs_the_same_after_a_term(worlds, name):
    empty, full = (instructions(world, STEPS[name]) for world in worlds)
    assert 0 < full < 2 * empty + 20
