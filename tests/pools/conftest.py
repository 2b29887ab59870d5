import pytest

from tests.faults.checker import Checker


@pytest.fixture
def checked_world(make_world):
    """Makes a `World` with no cards, whose database must be sound when the test ends."""
    worlds = []

    def make(given):
        worlds.append(make_world(given, card_count=0))
        return worlds[-1]

    yield make
    for world in worlds:
        world.read(lambda tx: Checker()(tx.db.connection()))
