"""A dedicated profile with several whole cards of one machine or node."""

import pytest

from fracspawner.backends.base import CardStatus
from fracspawner.messages.agent import ProcessReading, SliceReading
from fracspawner.messages.reports import ChargebackQuery, ReplayQuery
from fracspawner.service.cards import inventory
from fracspawner.service.leases import lifecycle
from fracspawner.service.reporting import chargeback, planning
from tests.support.pools import deliver, grant, join_line, never_comes, plug_in, requested, tile
from tests.support.world import HOUR, MINUTE, STUDENTS, course

T4 = {"model": "T4", "vram": "16896MiB"}
PROFILES = {
    "pair": {"dedicated": True, "cards": 2},
    "whole": {"dedicated": True},
    "small": {"vram": "2GiB"},
}


@pytest.fixture
def machine(checked_world):
    def make(cards, **more):
        plug_in(world := checked_world({"pools": {"t4": T4}, "profiles": PROFILES, **more}), cards)
        return world

    return make


@pytest.fixture
def cluster(checked_world):
    def make(**pool):
        pools = {"t4": {**T4, **pool}}
        return checked_world({"fleet": "kubernetes", "pools": pools, "profiles": PROFILES})

    return make


def cards_of(world, lease_id):
    lease = world.lease(lease_id)
    return [lease.card, *lease.other_cards]


def test_it_has_all_of_each_card_and_pays_for_each(machine):
    world = machine(3)
    offer = tile(world, "pair")
    assert (offer.free, offer.device.count, offer.price) == (1, 2, 3.2)
    pair = world.start("student1", "pair")
    place = grant(world, pair).place
    assert (place.ready, len(set(place.card_uuids)), world.lease(pair).price) == (True, 2, 3.2)
    assert sorted(card.leased_mib for card in world.cards()) == [0, 16384, 16384]
    assert world.refusal("student2", "pair").reason == "nothing_free"
    assert world.lease(world.start("student2", "whole")).card not in cards_of(world, pair)
    assert world.refusal("student3", "small").reason == "nothing_free"
    world.release(pair)
    assert tile(world, "whole").free == 2


def test_a_machine_with_too_few_cards_says_so(machine):
    refusal = machine(1).refusal("student1", "pair", wait=True)
    assert refusal.reason == "too_large" and "needs 2 cards" in refusal.message


def test_its_ticket_keeps_two_cards_from_small_slices(machine):
    world = machine(2)
    small = world.start("student1", "small")
    world.wait(10 * MINUTE)
    ticket = join_line(world, "student2", "pair")
    assert world.refusal("student3", "small").reason == "nothing_free"
    assert world.place("student2").estimate_s == 10 * MINUTE
    world.release(small)
    assert world.start("student2", "pair") == ticket
    assert len(set(cards_of(world, ticket))) == 2


def test_it_can_be_held_in_the_place_of_its_users_own_slice(machine):
    world = machine(2, admission={"slices_per_user": 2})
    own = world.start("student1", "small")
    ticket = join_line(world, "student1", "pair")
    assert world.lease(ticket).state == "held"
    assert world.refusal("student1", "pair", server_name="other").reason == "too_many_slices"
    world.release(own)
    assert world.start("student1", "pair") == ticket


def test_a_turn_ends_on_as_many_cards_as_it_needs_and_its_own_frees_both(machine):
    world = machine(3, admission={"turn": "1h"})
    wholes = [world.start(user, "whole") for user in STUDENTS[:3]]
    world.wait(2 * HOUR)
    join_line(world, "student4", "pair")
    world.polls("student4")
    going = [each for each in wholes if world.status(each).stop]
    assert len(going) == 2
    for each in going:
        world.release(each)
    pair = world.start("student4", "pair")
    world.release(next(each for each in wholes if each not in going))
    world.wait(2 * HOUR)
    young = world.start("student5", "whole")
    join_line(world, "student6", "pair")
    world.polls("student6")
    assert (world.status(pair).stop is not None, world.status(young).stop) == (True, None)


@pytest.mark.parametrize("which", [0, 1])
def test_losing_either_card_stops_it(machine, which):
    world = machine(2)
    pair = world.start("student1", "pair")
    world.report(cards_of(world, pair)[which], lost=True)
    assert world.lease(pair).end_reason == "card_lost"
    assert world.refusal("student2", "small").reason == "nothing_free"
    world.release(pair)
    assert tile(world, "whole").free == 1


def test_it_has_notice_for_as_long_as_either_card_drains(machine):
    world = machine(2)
    pair = world.start("student1", "pair")
    first, second = cards_of(world, pair)
    world.on_card(second, inventory.drain)
    world.tick()
    assert world.status(pair).stop and "draining" in {card.state for card in world.cards()}
    world.on_card(first, inventory.drain)
    world.on_card(first, inventory.cancel_drain)
    assert world.status(pair).stop
    world.on_card(second, inventory.cancel_drain)
    assert world.status(pair).stop is None


def test_each_agent_knows_it_and_work_on_any_card_keeps_it_running(machine):
    world = machine(2, autostop={"idle": "30m"})
    pair = world.start("student1", "pair")
    process = ProcessReading(pid=7, name="python", vram_mib=9000, on_other_card=True)
    busy = SliceReading(lease_id=pair, vram_mib=9000, without_library=[process], gpu_idle_s=0)
    for _ in range(3):
        [order] = world.report(cards_of(world, pair)[1], slices=[busy], outside_mib=0).slices
        assert (order.card_uuids, order.stop_in_s) == (grant(world, pair).place.card_uuids, None)
        world.wait(20 * MINUTE)
    assert world.lease(pair).state == "running"
    assert not any(card.alerts for card in world.cards())


def test_reports_count_each_of_its_cards(machine):
    pools, courses = {"t4": {**T4, "cost_hour": 1}}, {"dl101": course(), "other": course()}
    world = machine(3, pools=pools, courses=courses, currency="EUR")
    whole = world.start("student2", "whole", course="other")
    world.run("student1", HOUR, "pair", course="dl101")
    world.release(whole)
    bill = world.read(chargeback.report, ChargebackQuery())
    assert {each.course: each.cost for each in bill.courses} == {"dl101": 2, "other": 1}
    assert bill.pools[0].empty_card_hours == 0
    assert world.read(planning.fewest_cards, ReplayQuery()).cards == 3


def test_a_cluster_is_asked_for_a_group_and_the_start_waits_for_all_of_it(cluster):
    world = cluster()
    pair = world.admit("student1", "pair")
    first, second = requested(world)
    [group] = {order.group for order in world.read(inventory.orders, world.keys)}
    deliver(world, cards=[second])
    assert group and not grant(world, pair).place.ready
    deliver(world, cards=[first])
    place = grant(world, pair).place
    assert place.ready and [x.details["node"] for x in (place, *place.other_cards)] == ["a", "a"]
    world.on_server(pair, lifecycle.mark_ready)
    world.wait(HOUR)
    world.wait(HOUR)
    assert [card.state for card in world.cards()] == ["ready"] * 2
    world.release(pair)
    assert set(cards_of(world, world.start("student2", "pair"))) == {first.id, second.id}


@pytest.mark.parametrize("trouble", ["unavailable", "another node"])
def test_a_group_that_fails_holds_back_no_single_card(cluster, trouble):
    world = cluster()
    pair = world.admit("student1", "pair")
    first, second = requested(world)
    if trouble == "unavailable":
        never_comes(world, second)
    else:
        statuses = [CardStatus(x.id, details={"node": x.id}) for x in (first, second)]
        world.write(inventory.note_statuses, statuses)
    assert (grant(world, pair).reason, world.cards()) == ("waiting", [])
    world.admit("student2", "small")
    assert len(requested(world)) == 1
    world.wait(3 * MINUTE)
    assert len(requested(world)) == 3


def test_empty_cards_of_different_nodes_are_traded_for_a_group(cluster):
    world = cluster(max_cards=2)
    wholes = []
    for user, node in (("student1", "a"), ("student2", "b")):
        wholes.append(world.admit(user, "whole"))
        deliver(world, node)
    ticket = join_line(world, "student3", "pair")
    world.release(wholes[0])
    assert world.refusal("student4", "small").reason == "nothing_free"
    world.release(wholes[1])
    world.tick()
    assert [card.state for card in world.cards()] == ["requested"] * 2
    deliver(world, "c")
    world.tick()
    assert world.lease(ticket).state == "held"
