import sys

import pytest

from tests.hub import classroom, environments
from tests.support.browser import chromium
from tests.support.hub import Hub


@pytest.fixture(scope="package", params=["installed", "5.5"])
def classroom_hub(request, tmp_path_factory):
    python = environments.hub_5() if request.param == "5.5" else sys.executable
    folder = tmp_path_factory.mktemp("classroom")
    with Hub(folder, classroom.SETTINGS, config=classroom.CONFIG, light=True, python=python) as hub:
        version = hub.api("GET", "").json()["version"]
        assert request.param == "installed" or version.startswith(request.param)
        yield hub


@pytest.fixture
def hub(classroom_hub):
    """The classroom, with light servers. Every test must leave it able to empty itself."""
    yield classroom_hub
    classroom_hub.stop_all()
    classroom.wait_until_nothing_is_held(classroom_hub)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser
