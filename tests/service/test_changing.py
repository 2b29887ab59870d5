"""A change of slice keeps the new slice, and a user's own slice does not block their turn."""

import pytest

from fracspawner.errors import Refused
from fracspawner.service.admission import waiting
from fracspawner.service.cards import inventory
from fracspawner.service.courses import members
from tests.service.test_admission import fill, queue
from tests.support.world import MINUTE


def behind_a_wish_for_the_whole_card(world):
    """student1 runs a small slice, alone on the card, and waits for all of it. student2 is next."""
    own, other = world.start("student1"), world.start("student3")
    queue(world, "student1", "whole"), queue(world, "student2")
    assert [world.place(user).position for user in ("student1", "student2")] == [1, 2]
    world.release(other)
    return own


@pytest.mark.parametrize("most", [1, 2])
def test_a_users_own_slice_does_not_block_their_turn(make_world, most):
    world = make_world({"admission": {"slices_per_user": most}})
    own = behind_a_wish_for_the_whole_card(world)
    assert [world.place(user).position for user in ("student1", "student2")] == [0, 1]
    assert world.refusal("student1", "whole", server_name="other").reason == "too_many_slices"
    assert (world.cards()[0].leased_mib, world.status(own).card.slices) == (2048, 1)
    world.change_slice(own, {"profile": "whole"})
    world.release(own)
    assert world.lease(world.start("student1", "whole")).vram_mib == 16384


def test_the_card_opens_to_the_next_when_that_turn_is_not_taken(make_world):
    world = make_world()
    own = behind_a_wish_for_the_whole_card(world)
    world.wait(world.settings.admission.hold_s)
    assert world.place("student1") is None and world.place("student2").position == 0
    assert world.lease(own).state == "running"


def test_someone_who_may_have_both_slices_is_not_made_to_give_one_up(make_world):
    world = make_world({"admission": {"slices_per_user": 2}})
    running = fill(world)
    queue(world, "student1")
    assert world.place("student1").position == 1
    world.release(running[-1])
    assert world.start("student1", server_name="other")
    assert world.lease(running[0]).state == "running"


@pytest.mark.parametrize("when", ["now", "job_ends"])
def test_joining_the_line_during_the_stop_does_not_take_the_new_slice(make_world, when):
    world = make_world()
    own = world.start("student1")
    world.change_slice(own, {"profile": "whole"}, when)
    world.tick()
    world.wait(2 * MINUTE)
    assert world.lease(own).state == "stopping"
    assert world.refusal("student2").reason == "nothing_free"
    queue(world, "student2")
    world.release(own)
    [restart] = world.tick()[1]
    assert world.lease(world.start("student1", **restart.options)).profile == "whole"
    assert world.place("student2").position == 1


def test_a_change_leaves_a_place_in_line_for_something_else(make_world):
    world = make_world()
    own, _ = world.start("student1"), world.start("student2")
    queue(world, "student1", "whole")
    world.change_slice(own, {"profile": "custom"})
    world.release(own)
    assert world.start("student1", "custom")
    assert (world.place("student1").profile, world.place("student1").position) == ("whole", 1)


def test_a_slice_that_went_while_the_job_ran_gives_a_place_in_line_and_a_server(make_world):
    world = make_world()
    own = world.start("student1")
    world.change_slice(own, {"profile": "whole"}, "job_ends")
    world.tick()
    world.start("student2")
    world.wait(2 * MINUTE)
    world.release(own)
    [restart] = world.tick()[1]
    assert world.lease(world.start("student1", **restart.options)).profile == "cpu"
    assert (world.place("student1").profile, world.place("student1").position) == ("whole", 1)


@pytest.mark.parametrize("instead", ["another profile", "nothing"])
def test_a_kept_slice_that_is_not_taken_goes_to_the_line(make_world, instead):
    world = make_world()
    own = world.start("student1")
    world.change_slice(own, {"profile": "whole"})
    queue(world, "student2")
    world.release(own)
    if instead == "another profile":
        world.start("student1", "cpu")
    world.wait(11 * MINUTE if instead == "nothing" else 1)
    assert world.place("student2").position == 0


def test_a_kept_slice_goes_to_the_line_once_its_student_has_left_the_course(make_world):
    world = make_world()
    own = world.start("student1")
    world.change_slice(own, {"profile": "whole"})
    queue(world, "student2")
    [kept] = [key for key, user, _ in world.read(waiting.front_tickets) if user == "student1"]
    world.write(waiting.end_if_useless, kept, False)
    world.release(own)
    assert world.place("student2").position == 1

    world.write(lambda tx: members.change(tx, tx.course("dl101"), "console", dropped=["student1"]))
    world.write(waiting.end_if_useless, kept, False)

    assert world.place("student2").position == 0


def test_if_the_kept_slices_card_goes_the_student_restarts_with_a_place_in_line(make_world):
    world = make_world()
    own = world.start("student1", "cpu")
    world.change_slice(own, {"profile": "whole"})
    world.on_card(world.cards()[0].id, inventory.drain)
    world.release(own)
    [restart] = world.tick()[1]
    assert world.lease(world.start("student1", **restart.options)).profile == "cpu"
    assert world.place("student1").profile == "whole"


def test_a_kept_slice_counts_as_one_of_the_users_slices(make_world):
    world = make_world()
    first, second = (world.start("student1", "cpu", server_name=name) for name in "ab")
    world.change_slice(first, {"profile": "small"})
    with pytest.raises(Refused, match="already have a slice"):
        world.change_slice(second, {"profile": "small"})


def test_one_turn_is_not_promised_to_two_servers(make_world):
    world = make_world({"admission": {"slices_per_user": 2}})
    first, second = (world.start("student1", "cpu", server_name=name) for name in "ab")
    queue(world, "student1", "whole")
    world.change_slice(first, {"profile": "whole"})
    with pytest.raises(Refused, match="No such slice is free"):
        world.change_slice(second, {"profile": "whole"})
