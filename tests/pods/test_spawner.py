"""Our spawner on the real KubeSpawner, with no API server."""

import asyncio
import logging
from types import SimpleNamespace
from unittest.mock import AsyncMock

import kubespawner.spawner
import pytest
from kubespawner.objects import make_pod

from fracspawner.backends.kubernetes.image import OurImage
from fracspawner.backends.kubernetes.pod_watch import Trouble
from fracspawner.backends.kubernetes.spawner import FracKubeSpawner
from fracspawner.keys import Keys
from fracspawner.messages.spawner import LeaseGrant, Place
from fracspawner.settings import load
from fracspawner.spawner.deployment import Deployment
from fracspawner.spawner.refusal import StartFailed

OLD_HOME = "claim-ada-2elovelace"


class ReachedThePod(Exception):
    """The start has settled on a home."""


@pytest.fixture
def make_spawner(monkeypatch):
    monkeypatch.setattr(kubespawner.spawner, "load_config", lambda **_: None)
    monkeypatch.setattr(kubespawner.spawner, "shared_client", lambda _: None)

    def make(state):
        user = SimpleNamespace(name="ada.lovelace", id=1, url="/user/ada.lovelace/")
        spawner = FracKubeSpawner(
            user=user, _mock=True, storage_pvc_ensure=True, events_enabled=False, namespace="hub"
        )
        spawner.load_state(state)
        return spawner

    return make


def state_after_finding_a_home(spawner):
    spawner._start_watching_pods = AsyncMock()
    spawner._check_pvc_exists = AsyncMock(side_effect=lambda name, _: name == OLD_HOME)
    spawner._make_create_pvc_request = AsyncMock(return_value=True)
    spawner.get_pod_manifest = AsyncMock(side_effect=ReachedThePod)
    with pytest.raises(ReachedThePod):
        asyncio.run(spawner._start())
    return spawner.get_state()


def test_a_home_from_kubespawner_6_is_found_after_refused_starts(make_spawner):
    state = {"pod_name": "jupyter-ada-2elovelace"}
    for _ in range(2):
        state = make_spawner(state).get_state()
    state = state_after_finding_a_home(make_spawner(state))
    assert state["pvc_name"] == OLD_HOME
    assert "kubespawner_version" in state


def test_a_newcomer_is_not_given_an_old_home_after_a_refused_start(make_spawner):
    state = state_after_finding_a_home(make_spawner(make_spawner({}).get_state()))
    assert state["pvc_name"] != OLD_HOME


@pytest.mark.parametrize("cards", [0, 1])
def test_the_admin_is_told_of_a_card_that_is_given_away(make_spawner, cards, tmp_path, caplog):
    spawner = make_spawner({})
    spawner.log = logging.getLogger("hub")
    spawner.deployment = Deployment(load(), Keys.load(tmp_path))
    spawner.grant = LeaseGrant(lease_id="a" * 32, state="starting", profile="cpu")
    spawner._image = AsyncMock(return_value=OurImage("ours"))
    limits = {"nvidia.com/gpu": cards}
    pod = make_pod("pod", ["lab"], 8888, "stock", "Never", extra_resource_limits=limits)
    asyncio.run(spawner._finish_pod(spawner, pod))
    assert ("requests nvidia.com/gpu itself" in caplog.text) == bool(cards)


@pytest.mark.parametrize(
    ("why", "named"),
    [("failed to inject CDI devices: unresolvable CDI devices", True), ("no zmq", False)],
)
def test_a_runtime_that_refuses_the_card_names_the_setting(make_spawner, why, named, tmp_path):
    spawner = make_spawner({})
    spawner.deployment = Deployment(load({"pools": {"t4": {"vram": "15GiB"}}}), Keys.load(tmp_path))
    place = Place(pool="t4")
    spawner.grant = LeaseGrant(lease_id="a" * 32, state="starting", profile="p", place=place)
    spawner.lease = SimpleNamespace()
    spawner._try_place = AsyncMock(return_value=Trouble(why, elsewhere=False))
    with pytest.raises(StartFailed) as failure:
        asyncio.run(spawner.launch())
    assert ("kubernetes.card_access" in failure.value.jupyterhub_message) == named
