import pytest

from tests.agent.rig import Rig


@pytest.fixture
def rig():
    with Rig() as rig:
        yield rig
        assert "Traceback" not in rig.log(), rig.log()
