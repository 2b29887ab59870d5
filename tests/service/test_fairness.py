"""One caller, or a class at once, does not hold up a start."""

import asyncio

import pytest

from fracspawner.errors import Refused
from fracspawner.service.api import limits
from tests.support.world import World


def test_a_start_waits_behind_one_ordinary_write_at_most(tmp_path):
    world, order = World(tmp_path), []

    async def rush():
        joins = [world.runner.write(lambda tx: order.append("join")) for _ in range(50)]
        await asyncio.gather(*joins, world.runner.write_first(lambda tx: order.append("start")))

    asyncio.run(rush())
    world.close()
    assert (order.index("start"), len(order)) == (1, 51)


def test_a_flood_is_refused_and_forgotten_after_it():
    now = [0.0]
    throttle = limits.Throttle(lambda: now[0])
    for _ in range(limits.BURST):
        throttle.spend("student1")
    with pytest.raises(Refused, match="10 a second"):
        throttle.spend("student1")
    throttle.spend("student2")
    now[0] += limits.BURST / limits.REQUESTS_PER_S
    for _ in range(limits.BURST):
        throttle.spend("student1")
