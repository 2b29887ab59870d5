"""A profile whose pools are in order of preference."""

import pytest

from fracspawner.messages.reports import PlanningQuery, ReplayQuery
from fracspawner.messages.spawner import Options, Person
from fracspawner.service.admission import attaching
from fracspawner.service.cards import inventory
from fracspawner.service.leases import lifecycle, placing
from fracspawner.service.reporting import planning
from fracspawner.store.tables import Lease
from tests.support.pools import deliver, grant, join_line, never_comes, plug_in, requested, tile
from tests.support.residents import Residents
from tests.support.world import HOUR, MINUTE, STUDENTS

POOLS = {
    "t4": {"model": "T4", "vram": "16896MiB", "max_cards": 1},
    "l4": {"model": "L4", "vram": "25088MiB", "max_cards": 1},
}
BOTH = ["t4", "l4"]
GIVEN = {
    "pools": POOLS,
    "prices": {"vram_gib_hour": 0.1, "card_compute_hour": 1},
    "profiles": {
        "any": {"pool": BOTH, "vram": "12GiB"},  # One fits a T4, and two an L4.
        "newer": {"pool": ["l4", "t4"], "vram": "12GiB"},
        "only-t4": {"pool": "t4", "vram": "12GiB"},
        "tiny": {"pool": "l4", "vram": "1GiB"},
        "whole": {"pool": BOTH, "dedicated": True},
        "brief": {"pool": BOTH, "vram": "12GiB", "on_demand": True},
        "briefer": {"pool": BOTH, "vram": "6GiB", "on_demand": True},
    },
}
CLUSTER = {**GIVEN, "fleet": "kubernetes"}


@pytest.fixture
def machine(checked_world):
    def make(**more):
        plug_in(world := checked_world({**GIVEN, **more}), t4=1, l4=1)
        return world

    return make


def fill(world):
    return [world.start(user, "any") for user in STUDENTS[:3]]


def test_a_start_takes_the_first_with_room_as_the_page_said_and_at_one_price(machine):
    world, seen = machine(), []
    for user in STUDENTS[:3]:
        offer = tile(world, "any")
        lease = world.lease(world.start(user, "any"))
        [share] = [dial for dial in offer.dials if dial.option == "compute"]
        assert (offer.pool, offer.price) == (lease.pool, lease.price) == (lease.pool, 1.95)
        assert (share.default, share.default * share.price_each) == (lease.compute_percent, 0.75)
        seen.append((offer.device.name, offer.other_devices, offer.free, lease.compute_percent))
    assert seen == [
        ("Tesla T4", ["NVIDIA L4"], 3, 75),
        ("NVIDIA L4", ["Tesla T4"], 2, 50),
        ("NVIDIA L4", ["Tesla T4"], 1, 50),
    ]
    assert tile(world, "any").can_wait
    assert world.refusal("student4", "any").reason == "nothing_free"


def test_a_whole_card_is_all_of_whichever_it_is_at_the_price_of_the_smallest(machine):
    world = machine()
    leases = [world.lease(world.start(user, "whole")) for user in STUDENTS[:2]]
    assert [(x.vram_mib, x.price) for x in leases] == [(16384, 2.6), (24576, 2.6)]


def test_a_fraction_is_one_size_even_if_the_cards_are_not_as_declared(machine):
    pools = {key: {**pool, "vram": "16896MiB"} for key, pool in POOLS.items()}
    world = machine(pools=pools, profiles={"most": {"pool": ["l4", "t4"], "vram": "3/4"}})
    leases = [world.lease(world.start(user, "most")) for user in STUDENTS[:2]]
    assert [(x.pool, x.vram_mib) for x in leases] == [("l4", 12288), ("t4", 12288)]


def test_a_pool_with_no_card_or_a_cordoned_one_is_passed_over(checked_world):
    world = checked_world({**GIVEN, "pools": {**POOLS, "t4": {"model": "T4"}}})
    plug_in(world, l4=1)
    assert world.lease(world.run("student1", MINUTE, "any")).pool == "l4"
    assert world.refusal("student1", "only-t4").reason == "no_cards"
    plug_in(world, t4=1, l4=1)
    world.on_card(next(x.id for x in world.cards() if x.pool == "t4"), inventory.cordon)
    assert world.lease(world.start("student1", "any")).pool == "l4"


def test_one_line_serves_each_ticket_from_whichever_of_its_pools_comes_free(machine):
    world = machine()
    on_t4, on_l4, _ = fill(world)
    first = join_line(world, "student4", "only-t4")
    second = join_line(world, "student5", "any")
    third = join_line(world, "student6", "newer")
    assert [world.place(user).position for user in STUDENTS[3:6]] == [1, 2, 3]
    assert (tile(world, "any").waiting, tile(world, "tiny").waiting) == (3, 2)
    world.release(on_l4)
    assert [world.lease(x).state for x in (first, second, third)] == ["waiting", "held", "waiting"]
    assert world.start("student5", "any") == second
    assert (grant(world, second).place.pool, grant(world, second).compute_bp) == ("l4", 5000)
    world.release(on_t4)
    assert [world.lease(x).state for x in (first, third)] == ["held", "waiting"]


def test_nobody_passes_a_ticket_in_its_second_pool(machine):
    world = machine()
    world.start("student1", "any")
    small = world.start("student2", "tiny")
    ticket = join_line(world, "student3", "whole")
    assert world.refusal("student4", "tiny").reason == "nothing_free"
    world.release(small)
    assert (world.lease(ticket).state, world.lease(ticket).vram_mib) == ("held", 24576)


def test_a_place_held_for_someone_absent_passes_on_and_they_get_the_other_pool(machine):
    world = machine(admission={"hold": "1h"})
    on_t4, on_l4, _ = fill(world)
    away = join_line(world, "student4", "any")
    world.release(on_t4)
    for _ in range(2):
        world.wait(2 * MINUTE)
    assert world.lease(world.start("student5", "only-t4")).pool == "t4"
    assert world.lease(away).state == "waiting"
    world.release(on_l4)
    assert (world.lease(away).state, world.lease(away).pool) == ("held", "l4")


def test_an_estimate_counts_all_its_pools_and_one_ticket_ends_one_turn(machine):
    world = machine(admission={"turn": "1h"})
    on_l4 = [world.start(user, "newer") for user in STUDENTS[:2]]
    world.wait(50 * MINUTE)
    on_t4 = world.start("student3", "any")
    world.wait(40 * MINUTE)
    assert (tile(world, "any").estimate_s, tile(world, "only-t4").estimate_s) == (300, 1500)
    world.wait(HOUR)
    join_line(world, "student4", "any")
    world.polls("student4")
    assert [world.status(x).stop is not None for x in (*on_l4, on_t4)] == [True, False, False]


def test_a_change_of_slice_keeps_its_place_in_a_later_pool(machine):
    world = machine()
    world.start("student1", "any")
    old = world.start("student2", "tiny")
    world.change_slice(old, {"profile": "whole"})
    world.release(old)
    assert world.refusal("student3", "tiny").reason == "nothing_free"
    assert world.lease(world.start("student2", "whole")).pool == "l4"


def test_a_ticket_outlives_the_removal_of_its_first_pool(machine):
    world = machine()
    _, on_l4, _ = fill(world)
    ticket = join_line(world, "student4", "any")
    world.restart(
        {
            "pools": {"l4": POOLS["l4"], "a10": {"model": "A10"}},
            "profiles": {"any": {"pool": ["a10", "l4"], "vram": "12GiB"}},
        }
    )
    world.release(on_l4)
    assert (world.lease(ticket).state, world.lease(ticket).pool) == ("held", "l4")


def test_a_start_moves_on_when_its_pool_cannot_grow_and_does_not_go_round(checked_world):
    world = checked_world(CLUSTER)
    lease = world.admit("student1", "any")
    assert [card.pool for card in requested(world)] == ["t4"]
    never_comes(world)
    moved = grant(world, lease)
    assert (moved.place.pool, moved.compute_bp, world.lease(lease).price) == ("l4", 5000, 1.95)
    assert tile(world, "any").pool == "l4"
    world.wait(10 * MINUTE)
    assert tile(world, "any").pool == "t4"
    never_comes(world)
    assert (grant(world, lease).reason, requested(world)) == ("waiting", [])


def test_a_ticket_requests_one_card_and_takes_any_that_is_there_first(checked_world):
    world = checked_world(CLUSTER)
    other = world.admit("student1", "whole")
    never_comes(world)
    deliver(world)
    ticket = join_line(world, "student2", "any")
    world.wait(3 * MINUTE)
    world.polls("student2")
    assert [card.pool for card in requested(world)] == ["t4"]
    world.release(other)
    assert (world.lease(ticket).state, world.lease(ticket).pool) == ("held", "l4")


def test_a_counted_place_that_finds_no_node_gives_way_to_the_next_pool(checked_world):
    pools = {key: {"places": 2, "vram": "10GiB"} for key in ("east", "west")}
    profiles = {"mig": {"pool": list(pools), "vram": "10GiB"}}
    world = checked_world({"fleet": "kubernetes", "pools": pools, "profiles": profiles})
    lease = world.admit("student1", "mig")
    world.on_lease(lease, placing.relocate, "No node.")
    assert grant(world, lease).place.pool == "west"
    world.on_server(lease, lifecycle.mark_ready)
    assert tile(world, "mig").free == 3
    last = world.admit("student2", "mig")
    for _ in pools:
        world.on_lease(last, placing.relocate, "No node.")
    assert grant(world, last).reason == "waiting"


def test_homes_spill_move_and_change_size_across_pools(machine):
    world = machine(admission={"servers_per_card": 2})
    agents = Residents(world)
    busy, home, spilled = [world.start(user, "brief") for user in STUDENTS[:3]]
    assert [world.lease(x).pool for x in (busy, home, spilled)] == ["t4", "t4", "l4"]
    agents.says(busy, wants=True)
    assert agents.says(home, may_move=True).state == "moved"
    assert agents.says(home, wants=True).state == "attached"
    status = world.status(home)
    assert (status.on_demand.pool, status.compute_percent, status.price) == ("l4", 50, 1.95)
    person, recent = Person(user="student2"), world.activity.of(home, world.now)
    smaller = Options(profile="briefer")
    world.write(lambda tx: attaching.resize(tx, person, tx.need(Lease, home), smaller, recent))
    status = world.status(home)
    assert (status.compute_percent, status.price) == (25, tile(world, "briefer").price)


def test_planning_asks_a_pool_for_what_it_sent_elsewhere(machine):
    world = machine()
    leases = fill(world)
    world.wait(HOUR)
    for lease in leases:
        world.release(lease)
    [day] = world.read(planning.over_time, PlanningQuery(pool="t4", by="day")).steps
    assert (day.requests, day.spilled, day.demand, day.cards) == (3, 2, 3, 1)
    results = [world.read(planning.fewest_cards, ReplayQuery(pool=pool)) for pool in BOTH]
    assert [(x.cards, x.requests, x.spilled) for x in results] == [(3, 3, 2), (1, 2, 0)]
