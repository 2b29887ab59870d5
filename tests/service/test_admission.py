"""Choosing, packing and the line."""

import pytest

from fracspawner.messages.spawner import Options, Person
from fracspawner.service.admission import waiting
from tests.support.world import HOUR, MINUTE, STUDENTS, course


def fill(world, count=8):
    return [world.start(name) for name in STUDENTS[:count]]


def queue(world, user, profile="small", **options):
    options = Options.model_validate({"profile": profile, **options})
    return world.write(waiting.queue, Person(user=user), options)


def offered(world, user, profile):
    return next(each for each in world.offer(user).courses[0].profiles if each.profile == profile)


def test_the_price_follows_the_choice(make_world):
    world = make_world()
    plain = world.start("student1", "custom", vram="2GiB")
    larger = world.start("student2", "custom", vram="3GiB")
    assert [world.lease(each).price for each in (plain, larger)] == [0.2, 0.3]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"profile": "huge"}, "unknown_profile"),
        ({"profile": ["small"]}, "bad_option"),
        ({"course": "other"}, "not_enrolled"),
        ({"vram": "3GiB"}, "bad_option"),
        ({"price": 0}, "bad_option"),
        *(
            ({"profile": "custom", "vram": size}, "bad_option")
            for size in ("-1GiB", "NaN", float("nan"), "1e99GiB", "17GiB", 2, "", {})
        ),
    ],
)
def test_bad_options_hold_and_cost_nothing(make_world, options, reason):
    world = make_world({"courses": {"dl101": course(), "other": {}}})
    assert world.refusal("student1", **options).reason == reason
    assert (world.cards()[0].slices, world.balance("student1").spent) == (0, 0)


def test_a_course_limits_the_profiles(make_world):
    world = make_world({"courses": {"dl101": course(profiles=["small"])}})
    assert world.refusal("student1", "half").reason == "forbidden_profile"
    assert world.refusal("stranger").reason == "forbidden_profile"
    assert "does not offer" in offered(world, "student1", "half").refusal
    assert world.lease(world.start("stranger", "cpu")).course is None


def test_a_hub_group_enrols(make_world):
    world = make_world({"courses": {"dl101": {"groups": ["class"]}}})
    assert world.refusal("student1", groups=["other"]).reason == "forbidden_profile"
    world.run("student1", MINUTE, groups=["class"])
    assert world.refusal("student1", groups=[]).reason == "forbidden_profile"


def test_slices_go_to_the_fullest_card_that_fits(make_world):
    world = make_world(card_count=2)
    sizes = {"student1": "10GiB", "student2": "12GiB", "student3": "4GiB", "student4": "5GiB"}
    for user, size in sizes.items():
        world.start(user, "custom", vram=size)
    assert sorted(card.leased_mib // 1024 for card in world.cards()) == [15, 16]


def test_a_card_takes_eight_slices_at_most(make_world):
    world = make_world()
    for name in STUDENTS[:8]:
        world.start(name, "custom", vram="1GiB")
    assert world.refusal("student9", "custom", vram="1GiB").reason == "nothing_free"


def test_compute_is_not_promised_twice(make_world):
    world = make_world({"profiles": {"small": {"vram": "1GiB", "compute": 40}}})
    fill(world, 2)
    assert world.refusal("student3").reason == "nothing_free"


def test_a_dedicated_profile_has_no_neighbours(make_world):
    world = make_world(card_count=2)
    shared, whole = world.start("student1"), world.start("student2", "whole")
    assert world.lease(shared).card != world.lease(whole).card
    assert world.refusal("student3", "whole").reason == "nothing_free"
    assert offered(world, "student3", "small").free == 7


def test_a_repeated_request_takes_one_place(make_world):
    world = make_world()
    assert world.admit("student1", lease_id="a" * 32) == world.admit("student1", lease_id="a" * 32)
    assert world.cards()[0].slices == 1
    assert world.refusal("student1", server_name="second").reason == "too_many_slices"


def test_starting_and_failing_are_free(make_world):
    world = make_world()
    lease = world.admit("student1")
    world.wait(HOUR)
    world.release(lease, "The image is missing.")
    assert (world.lease(lease).charged, world.cards()[0].slices) == (0, 0)
    assert "The image is missing." in world.offer("student1").last_run.message


def test_a_place_is_free_only_when_the_processes_are_gone(make_world):
    quota = [{"amount": 0.12, "until": "2025-09-15"}]
    world = make_world({"courses": {"dl101": course(quota=quota)}})
    running = fill(world)
    world.wait(2 * HOUR)
    assert world.refusal("student9").reason == "nothing_free"
    world.release(running[0])
    assert world.start("student9")


def test_the_line_outlives_a_restart_and_holds_the_slice(make_world):
    world = make_world()
    running = fill(world)
    assert offered(world, "student9", "small").can_wait
    assert "number 1 in the line" in world.refusal("student9", wait=True).message
    assert world.lease(world.start("student10", wait=True, meanwhile="cpu")).profile == "cpu"
    world.restart()
    world.wait(HOUR)
    assert [world.place(name).position for name in ("student9", "student10")] == [1, 2]
    world.release(running[0])
    assert world.place("student9").held_until.timestamp() == world.now + 5 * MINUTE
    assert world.refusal("student11").reason == "nothing_free"
    assert world.lease(world.start("student9")).charged == 0
    assert world.place("student10").position == 1


def test_a_slice_that_is_not_taken_goes_to_the_next(make_world):
    world = make_world()
    running = fill(world)
    queue(world, "student9"), queue(world, "student10")
    world.release(running[0])
    world.wait(5 * MINUTE)
    assert world.place("student9") is None and world.place("student10").position == 0
    assert world.offer("student9").last_run.reason == "expired"


def test_priority_goes_ahead_but_not_of_one_who_waited_long(make_world):
    world = make_world()
    running = fill(world)
    queue(world, "student9")
    world.wait(31 * MINUTE)
    queue(world, "student10"), queue(world, "student11", priority=True)
    names = ("student9", "student11", "student10")
    assert [world.place(name).position for name in names] == [1, 2, 3]
    assert {world.lease(each).state for each in running} == {"running"}


def test_small_requests_do_not_starve_a_large_one(make_world):
    world = make_world()
    running = fill(world)
    queue(world, "student9", "half")
    for lease in running[:3]:
        world.release(lease)
        assert world.refusal("student10").reason == "nothing_free"
    world.release(running[3])
    assert world.place("student9").position == 0


@pytest.mark.parametrize(
    ("measured", "size", "says"),
    [
        ({"vram_peak_mib": 1500}, 2048, "peaked at"),
        ({"vram_peak_mib": 8000, "refusals": 2}, 12288, "ran out of memory"),
        ({"vram_peak_mib": 7000}, None, None),
    ],
)
def test_the_form_suggests_a_size(make_world, measured, size, says):
    world = make_world()
    lease = world.start("student1", "half")
    world.beat(lease, **measured)
    world.release(lease)
    suggestion = world.offer("student1").courses[0].suggestion
    assert (suggestion and suggestion.vram_mib) == size
    assert suggestion is None or says in suggestion.message
