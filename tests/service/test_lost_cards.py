"""Staff, and Prometheus, get to see that a card was lost."""

import pytest

from fracspawner.service.runtime import alerts
from fracspawner.store.tables import Alert
from tests.support.world import DAY, HOUR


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
