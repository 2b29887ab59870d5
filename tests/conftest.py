import signal

import pytest
from hypothesis import settings

from tests import suites

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# In the background or under nohup these are ignored, which the tests' children would inherit.
for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


def pytest_addoption(parser):
    parser.addoption("--suite", choices=suites.SUITES, help="Run one suite of tests/suites.py.")


def pytest_ignore_collect(collection_path, config):
    suite = config.getoption("suite")
    if suite and not suites.has_tests_in(suite, collection_path):
        return True
    return None  # False would overrule pytest's own reasons to ignore it, such as --ignore.


@pytest.fixture(scope="session")
def postgres():
    from tests.support.postgres import Postgres

    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path}/fracspawner.sqlite"
    else:
        with request.getfixturevalue("postgres").database() as url:
            yield url


@pytest.fixture
def make_world(tmp_path, database_url):
    """Makes a `World`, on each kind of database in turn."""
    from tests.support.world import World

    made = []

    def make(given=None, **options):
        made.append(World(tmp_path, given, url=database_url, **options))
        return made[-1]

    yield make
    for world in made:
        world.close()
