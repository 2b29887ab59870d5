import pytest

from fracspawner import simulator
from fracspawner import slice as slices
from tests.server.rig import Server, Service


@pytest.fixture(scope="package")
def _service():
    with Service() as service:
        yield service


@pytest.fixture
def service(_service, server):
    yield _service
    _service.status, _service.answer, _service.answers = {}, None, {}


@pytest.fixture(scope="package")
def server(_service, tmp_path_factory):
    """In a 1 GiB slice of a simulated card."""
    folder = tmp_path_factory.mktemp("server")
    machine = simulator.create(folder / "cards", [simulator.Card()])
    limits = slices.Limits(machine.cards[0].uuid, vram_mib=1024, compute_bp=5000, context_mib=100)
    slices.prepare(folder / "slice", limits)
    environment = machine.environment(_service.environment)
    with Server(folder, environment | slices.environment(folder / "slice", limits)) as server:
        yield server
