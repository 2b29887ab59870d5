import pytest

from tests.docker import images
from tests.docker.engine import running_engine


@pytest.fixture(scope="package")
def engine():
    with running_engine() as engine:
        images.load(engine)
        yield engine
