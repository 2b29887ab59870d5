from collections import Counter

import pytest
from sqlalchemy import text

from tests.faults.checker import Checker
from tests.faults.history import History
from tests.faults.on_demand import OnDemandHistory
from tests.faults.pools import PoolsHistory
from tests.faults.simulation import simulate
from tests.support.world import HOUR, course


# In 351, a server that died unseen shares the last second of a budget with a running one.
# In 1710, a lab whose seats are charged is moved after the clock has gone back.
@pytest.mark.parametrize("seed", [*range(30), 351, 1710])
def test_the_books_hold(seed, tmp_path):
    assert simulate(seed, tmp_path)["writes"]


def test_they_hold_with_a_gpu_on_demand(tmp_path):
    seen = Counter()
    for seed in range(1, 16, 2):
        (folder := tmp_path / str(seed)).mkdir()
        seen += simulate(seed, folder, kind=OnDemandHistory)
    assert seen["gates attached to one that wakes"] and seen["gates waiting to one that wants"]


def test_they_hold_with_several_pools_and_cards(tmp_path):
    seen = Counter()
    for seed in (3, 15, 35):
        (folder := tmp_path / str(seed)).mkdir()
        seen += simulate(seed, folder, kind=PoolsHistory)
    assert seen["runs on two cards"] and seen["runs in a later pool"]


@pytest.mark.parametrize("seed", range(30, 33))
def test_they_hold_on_postgresql(seed, tmp_path, postgres):
    kind = OnDemandHistory if seed % 2 else History
    assert simulate(seed, tmp_path, postgres.new_database(), kind)["writes"]


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE leases SET vram_mib = 20000",
        "UPDATE leases SET state = 'waiting'",
        "UPDATE leases SET billed_until = billed_until + 60",
        "UPDATE courses SET spent = spent - 1",
        "UPDATE entries SET why = 'Edited'",
        "DELETE FROM entries",
    ],
)
def test_the_checker_finds_damage(make_world, damage):
    world, check = make_world({"courses": {"dl101": course(budget=5)}}), Checker()
    world.run("student1", HOUR)
    world.start("student2")
    world.read(lambda tx: check(tx.db.connection()))
    world.write(lambda tx: tx.db.execute(text(damage)))
    with pytest.raises(AssertionError):
        world.read(lambda tx: check(tx.db.connection()))
