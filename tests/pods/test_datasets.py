"""A course's variables and datasets in a pod that the real KubeSpawner makes."""

import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock

import kubespawner.spawner

from fracspawner.backends.kubernetes.image import OurImage
from fracspawner.backends.kubernetes.spawner import FracKubeSpawner
from fracspawner.keys import Keys
from fracspawner.messages.spawner import LeaseGrant
from fracspawner.settings import load
from fracspawner.spawner.deployment import Deployment

LOCATIONS = {"disk": {"claim": "data"}, "nodes": {"path": "/srv/data"}}
DATASETS = {"a": "disk/sets/a", "b": "disk/b", "c": "nodes", "gone": "withdrawn"}


def test_mounts_are_read_only_and_values_are_not_expanded(monkeypatch, tmp_path):
    monkeypatch.setattr(kubespawner.spawner, "load_config", lambda **_: None)
    monkeypatch.setattr(kubespawner.spawner, "shared_client", lambda _: None)
    user = SimpleNamespace(name="ada", id=1, url="/user/ada/")
    hub = SimpleNamespace(public_host="", url="", base_url="/hub/", api_url="http://hub/hub/api")
    spawner = FracKubeSpawner(user=user, hub=hub, _mock=True, namespace="hub")
    settings = load({"fleet": "kubernetes", "dataset_locations": LOCATIONS})
    spawner.deployment = Deployment(settings, Keys.load(tmp_path))
    spawner.environment = {"THREADS": "2"}
    spawner._image = AsyncMock(return_value=OurImage("ours"))
    spawner.grant = LeaseGrant(
        lease_id="a" * 32,
        state="starting",
        profile="cpu",
        course="dl101",
        environment={"URL": "{username}/$(JUPYTERHUB_API_TOKEN)", "THREADS": "64"},
        datasets=DATASETS,
    )

    async def make():
        await spawner.apply_grant(spawner.grant)
        return (await spawner._finish_pod(spawner, await spawner.get_pod_manifest())).spec

    spec = asyncio.run(make())
    [notebook] = spec["containers"]
    variables = {each["name"]: each.get("value") for each in notebook["env"]}
    assert variables["URL"] == "{username}/$$(JUPYTERHUB_API_TOKEN)"
    assert (variables["THREADS"], variables["FRACSPAWNER_DATASETS"]) == ("2", "/datasets")
    volumes = {each.pop("name"): each for each in spec["volumes"]}
    claim = {"persistentVolumeClaim": {"claimName": "data", "readOnly": True}}
    assert [
        (each["mountPath"], each["readOnly"], each.get("subPath"), volumes[each["name"]])
        for each in notebook["volumeMounts"]
        if each["mountPath"].startswith("/datasets")
    ] == [
        ("/datasets/a", True, "sets/a", claim),
        ("/datasets/b", True, "b", claim),
        ("/datasets/c", True, None, {"hostPath": {"path": "/srv/data", "type": "Directory"}}),
    ]
