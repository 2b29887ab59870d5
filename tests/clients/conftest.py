import pytest

from fracspawner.simulator import Card
from tests.clients.host import Host


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)


@pytest.fixture
def four_cards(tmp_path):
    return Host(tmp_path, *[Card()] * 4)
