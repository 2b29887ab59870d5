"""CI selects the tests of one framework by `-k NAME`, so each test's id names its own alone."""

import pytest

from tests.agent.conftest import rig  # noqa: F401
from tests.clients.conftest import host  # noqa: F401
from tests.frameworks.framework import Framework


@pytest.fixture(scope="session")
def pytorch():
    return Framework("pytorch")


@pytest.fixture(scope="session")
def jax():
    return Framework("jax")


@pytest.fixture(scope="session")
def tensorflow():
    return Framework("tensorflow")
