import pytest

from tests.clients.host import Host


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)
