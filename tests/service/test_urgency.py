"""Who goes first, and who counts as flooding."""

import asyncio

import pytest

from fracspawner.errors import Refused
from fracspawner.service.api import limits
from fracspawner.service.runtime.urgency import UrgentWork


def test_background_work_waits_for_all_urgent_work_even_if_it_fails():
    async def run():
        urgent_work = UrgentWork(longest_wait_s=3600)
        await urgent_work.wait()
        with pytest.raises(Refused), urgent_work.running():
            with urgent_work.running():
                waiting = asyncio.create_task(urgent_work.wait())
                await asyncio.sleep(0.01)
            await asyncio.sleep(0.01)
            assert not waiting.done()
            raise Refused("nothing_free", "No slice is free.")
        await asyncio.wait_for(waiting, 30)

    asyncio.run(run())


def test_urgent_work_that_never_ends_starves_nobody():
    async def run():
        urgent_work = UrgentWork(longest_wait_s=0.01)
        with urgent_work.running():
            done, _ = await asyncio.wait([asyncio.create_task(urgent_work.wait())], timeout=30)
        assert done

    asyncio.run(run())


def test_a_flood_is_known_before_it_is_refused_and_forgotten_after_it():
    now = [0.0]
    throttle = limits.Throttle(lambda: now[0])
    floods = [throttle.spend("student1") for _ in range(limits.BURST)]
    assert floods == [False] * 21 + [True] * (limits.BURST - 21)
    with pytest.raises(Refused, match="10 a second"):
        throttle.spend("student1")
    assert not throttle.spend("student2")
    now[0] += limits.BURST / limits.REQUESTS_PER_S
    assert not throttle.spend("student1")
