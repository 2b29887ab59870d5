"""What the service does about its cards and what their agents report."""

from fracspawner.backends.base import CardStatus
from fracspawner.service.cards import inventory
from fracspawner.service.runtime.alerts import STANDING
from fracspawner.store.tables import Alert
from tests.support.world import MINUTE, STUDENTS


def cluster(make_world, **pool):
    t4 = {"vram": "16896MiB", "max_cards": 2, "release_after": "10m", **pool}
    return make_world({"fleet": "kubernetes", "pools": {"t4": t4}})


def alerts(world):
    return [alert for card in world.cards() for alert in card.alerts]


def test_memory_held_outside_any_slice_is_not_leased(make_world):
    world = make_world()
    card = world.cards()[0].id
    world.report(card, outside_mib=10240)
    assert world.refusal("student1", "half").reason == "nothing_free"
    world.report(card, outside_mib=None)
    assert [alert.kind for alert in alerts(world)] == ["outside"]
    world.report(card, outside_mib=0)
    assert world.start("student1", "half") and not alerts(world)


def test_lasting_interference_withdraws_a_card_until_it_clears(make_world):
    world = make_world()
    steady, loud = world.start("student1"), world.start("student2")
    card = world.lease(loud).card
    for lease in (steady, loud):
        world.wait(MINUTE)
        world.beat(lease, gpu_idle_s=0)
    for _ in range(6):
        assert not alerts(world)
        world.wait(MINUTE)
        world.report(card, interference_percent=80)
    [alert] = alerts(world)
    assert alert.leases == [steady, loud] and "GPU work was student2" in alert.message
    assert world.refusal("student3").reason == "nothing_free"
    for _ in range(6):
        world.wait(MINUTE)
        world.report(card, interference_percent=5)
    assert world.start("student3") and not alerts(world)


def test_an_error_takes_one_card_out_of_service(make_world):
    world = make_world(card_count=2)
    first = world.start("student1")
    world.report(world.lease(first).card, error="NVML timed out")
    assert world.lease(world.start("student2")).card != world.lease(first).card
    assert world.lease(first).state == "running"


def test_a_lost_card_stops_its_slices_and_their_charge(make_world):
    world = make_world()
    lease = world.start("student1")
    world.wait(30 * MINUTE)
    assert world.report(world.lease(lease).card, lost=True).exit
    world.wait(30 * MINUTE)
    assert (world.lease(lease).end_reason, world.lease(lease).charged) == ("card_lost", 0.06)


def test_draining_gives_notice_and_leaves_the_card_cordoned(make_world):
    world = make_world()
    lease = world.start("student1")
    world.on_card(world.lease(lease).card, inventory.drain)
    assert world.status(lease).stop.warn
    world.wait(5 * MINUTE)
    world.release(lease)
    world.tick()
    assert world.lease(lease).end_reason == "staff"
    assert [(card.state, card.in_service) for card in world.cards()] == [("ready", False)]


def test_a_cluster_pool_grows_to_its_limit_and_shrinks(make_world):
    world = cluster(make_world)
    admitted = [world.admit(name) for name in STUDENTS[:16]]
    assert [(card.state, card.slices) for card in world.cards()] == [("requested", 8)] * 2
    assert world.refusal("student17").reason == "nothing_free"
    world.bring_cards()
    for lease in admitted:
        world.release(lease)
    world.tick()
    world.wait(9 * MINUTE)
    assert len(world.cards()) == 2
    world.wait(MINUTE)
    assert not world.cards()


def test_warm_cards_stay(make_world):
    world = cluster(make_world, warm_cards=1)
    world.tick()
    world.bring_cards()
    world.tick()
    world.wait(60 * MINUTE)
    assert [card.state for card in world.cards()] == ["ready"]


def test_a_card_smaller_than_planned_is_not_overpromised(make_world):
    world = cluster(make_world, max_cards=1)
    for name in STUDENTS[:8]:
        world.admit(name)
    world.bring_cards(vram_mib=15360)
    assert [(card.slices, card.leased_mib) for card in world.cards()] == [(7, 14336)]
    assert world.place("student8").position == 1


def test_a_card_that_never_comes_sends_its_starts_to_the_line(make_world):
    world = cluster(make_world)
    lease = world.admit("student1")
    news = CardStatus(world.lease(lease).card, waiting_for="No node is free.", unavailable=True)
    world.write(inventory.note_statuses, [news])
    assert (world.lease(lease).end_reason, world.place("student1").position) == ("start_failed", 1)

    def standing():
        return world.read(lambda tx: [each.message for each in tx.all(Alert, STANDING)])

    assert standing() == ["The pool t4 has no card, and could get none. No node is free."]
    world.wait(3 * MINUTE)
    world.bring_cards()
    world.tick()
    assert world.place("student1").position == 0
    world.write(inventory.note_statuses, [])
    assert standing() == []


def test_a_gpu_that_two_holders_were_given_is_leased_once(make_world):
    world = cluster(make_world)
    leases = [world.admit(user, "half") for user in STUDENTS[:3]]
    first, second = (world.lease(lease).card for lease in leases[1:])
    for card in (first, second):
        world.write(inventory.note_statuses, [CardStatus(card, agent_address="agent")])
        world.report(card, card=world.reading("shared"))
    assert [world.lease(lease).state for lease in leases] == ["starting", "starting", "ended"]
    assert world.place(STUDENTS[2])
    [alert] = alerts(world)
    assert f"same GPU as the card {first}" in alert.message and "time-slicing" in alert.message

    world.report(first, lost=True)
    world.report(second, card=world.reading("shared"))
    assert [(card.state, card.alerts) for card in world.cards()] == [("ready", [])]
