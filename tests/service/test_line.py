"""Who gets a slice from the line, and that the form, a start and the line agree."""

import asyncio

import pytest

from fracspawner.service.courses import members
from fracspawner.service.leases import placing
from fracspawner.service.loops.background import Loops
from fracspawner.service.parts import Service
from tests.service.test_admission import fill, offered, queue
from tests.support.world import MINUTE, SETTINGS


def test_a_ticket_for_one_slice_is_no_way_past_the_line_to_another(make_world):
    world = make_world()
    world.start("student3")
    queue(world, "student1", "whole"), queue(world, "student2")
    assert offered(world, "student1", "small").can_wait
    assert world.refusal("student1").reason == "nothing_free"


def test_someone_who_waits_alone_may_use_a_small_slice_meanwhile(make_world):
    world = make_world()
    world.start("student3")
    queue(world, "student1", "whole")
    assert offered(world, "student1", "small").refusal is None
    assert world.start("student1")
    assert world.place("student1").profile == "whole"


def test_the_form_offers_nothing_that_a_held_slice_would_not_get(make_world):
    world = make_world()
    running = fill(world)
    queue(world, "student9"), queue(world, "student10")
    world.release(running[0])
    assert offered(world, "student9", "small").refusal is None
    assert offered(world, "student9", "custom").can_wait
    assert world.refusal("student9", "custom").reason == "nothing_free"


def test_no_slice_is_held_for_a_student_who_was_dropped(make_world):
    world = make_world()
    running = fill(world)
    queue(world, "student9"), queue(world, "student10")
    world.on_course(members.drop, "student9")
    world.release(running[0])
    world.tick()
    assert world.place("student9") is None and world.place("student10").position == 0


def test_the_line_does_not_offer_the_card_beside_which_a_start_failed(make_world):
    world = make_world()
    world.on_lease(world.admit("student1"), placing.relocate, "Its volume is in another zone.")
    world.wait(MINUTE)
    assert world.place("student1").position == 1
    assert offered(world, "student1", "small").can_wait
    assert world.refusal("student1").reason == "nothing_free"
    assert world.start("student2")
    world.plug_in(2)
    world.tick()
    held = world.lease(world.place("student1").lease_id)
    assert (held.state, held.card) == ("held", world.cards()[1].id)


@pytest.mark.parametrize("turn_has_come", [False, True])
def test_a_ticket_for_a_removed_profile_keeps_nothing(make_world, turn_has_come):
    world = make_world()
    running = world.start("student1")
    queue(world, "student2", "whole")
    if turn_has_come:
        world.release(running)
    world.restart({"profiles": {k: v for k, v in SETTINGS["profiles"].items() if k != "whole"}})
    world.tick()
    assert world.place("student2") is None
    assert "no longer exists" in world.offer("student2").last_run.message
    assert world.start("student3")


class HubWithoutStudent9:
    async def servers_of(self, user):
        return None if user == "student9" else []


@pytest.mark.parametrize("user", ["student9", "student8"], ids=["deleted", "dropped"])
def test_no_card_is_kept_for_someone_who_has_gone(make_world, user):
    world = make_world()
    world.start("student1")
    queue(world, user, "whole"), queue(world, "student2")
    world.on_course(members.drop, "student8")
    loops = Loops(Service(world.settings, world.keys, world.runner, HubWithoutStudent9(), None))
    asyncio.run(loops.check_tickets())
    assert world.place(user) is None and world.place("student2").position == 0


def test_a_deleted_users_slice_goes_to_the_next(make_world):
    world = make_world()
    running = fill(world)
    queue(world, "student9"), queue(world, "student10")
    world.release(running[0])

    loops = Loops(Service(world.settings, world.keys, world.runner, HubWithoutStudent9(), None))
    for _ in range(2):
        asyncio.run(loops.check_tickets())
        assert world.place("student9") is None and world.place("student10").position == 0
