"""Students, staff and Prometheus get to see that a card was lost."""

import pytest

from fracspawner.service.cards import inventory
from fracspawner.service.runtime import alerts
from fracspawner.store.tables import Alert
from tests.support.world import DAY, HOUR, MINUTE


def standing(world):
    return world.read(lambda tx: [alert.kind for alert in tx.all(Alert, alerts.STANDING)])


@pytest.mark.parametrize("comes_back", [True, False])
def test_the_alert_stands_until_the_card_is_replaced_or_for_a_day(make_world, comes_back):
    world = make_world(card_count=2)
    world.wait(HOUR)
    world.report(world.cards()[1].id, lost=True)
    world.wait(HOUR)
    assert standing(world) == ["card_lost"]
    if comes_back:
        world.plug_in(2)
    world.wait(1 if comes_back else DAY)
    assert standing(world) == []


def lose_card_of(world, lease):
    world.on_card(lease.card, lambda tx, card: inventory.lose(tx, card, "Its holder is gone."))


@pytest.mark.parametrize("hub_answers_first", [True, False])
def test_a_server_that_went_with_its_card_says_so_whichever_is_learnt_first(
    make_world, hub_answers_first
):
    world = make_world()
    lease = world.lease(world.start("student1"))
    if hub_answers_first:
        world.reconcile_with()
        world.wait(2)
    lose_card_of(world, lease)
    world.reconcile_with()
    ended = world.lease(lease.id)
    assert (ended.state, ended.end_reason) == ("ended", "card_lost")
    assert ended.end_message == "Your server was stopped because its card was lost."
    assert world.read(lambda tx: tx.first(Alert, alerts.STANDING).lease_ids) == [lease.id]


def test_a_lost_card_is_not_blamed_for_servers_that_went_otherwise(make_world):
    world = make_world()
    long_gone = world.lease(world.start("student1"))
    world.reconcile_with()
    world.wait(5 * MINUTE)
    stopped = world.start("student2")
    world.release(stopped)
    lose_card_of(world, long_gone)
    assert [world.lease(each).end_reason for each in (long_gone.id, stopped)] == ["user", "user"]
