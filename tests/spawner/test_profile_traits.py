"""A profile's variables, first page and traits, on the real spawner classes."""

import asyncio
import re
from types import SimpleNamespace

import pytest
from traitlets.config import Config

import fracspawner
from fracspawner.errors import UserError
from fracspawner.messages.spawner import LeaseGrant

KUBE = "kubespawner.KubeSpawner"


@pytest.fixture
def configure(tmp_path_factory):
    def call(spawner, profiles, **sections):
        c = Config(JupyterHub={"spawner_class": spawner}, **sections)
        folder = str(tmp_path_factory.mktemp("p"))
        service = {"state_dir": folder, "run_dir": folder}
        fracspawner.configure(c, {"service": service, "profiles": profiles})
        return c

    return call


@pytest.mark.parametrize(
    ("spawner", "profile", "told"),
    [
        ("simple", {"spawner": {"notebok_dir": "~"}}, "such setting; did you mean notebook_dir?"),
        ("simple", {"spawner": {"node_selector": {}}}, "node_selector: the hub's spawner has no"),
        ("simple", {"spawner": {"api_token": "x"}}, "api_token: the hub's spawner has no"),
        ("simple", {"spawner": {"http_timeout": "long"}}, "http_timeout: got 'long', which"),
        ("simple", {"spawner": {"args": [1]}}, "args: got"),
        ("simple", {"spawner": {"mem_guarantee": "much"}}, "mem_guarantee: got 'much'"),
        ("simple", {"spawner": {"mem_limit": "1G"}}, "use the profile's own key `ram`"),
        ("simple", {"spawner": {"environment": {}}}, "use the profile's own key `environment`"),
        ("systemd", {"spawner": {"dynamic_users": True}}, "cannot differ between profiles"),
        (KUBE, {"spawner": {"namespace": "other"}}, "cannot differ between profiles"),
        (KUBE, {"spawner": {"extra_resource_limits": {"nvidia.com/gpu": 1}}}, "outside any slice"),
        ("simple", {"environment": {"CUDA_VISIBLE_DEVICES": 1}}, "the slice sets this one"),
        (KUBE, {"environment": {"NVIDIA_VISIBLE_DEVICES": "all"}}, "the slice sets this one"),
        ("simple", {"environment": {"FRACSPAWNER_LEASE_ID": "x"}}, "the slice sets this one"),
        ("simple", {"environment": {"A B": "x"}}, "expected a variable's name"),
        ("systemd", {"environment": {"A": "x\nB=y"}}, "expected one line of text"),
        ("simple", {"default_url": "/lab/{user}"}, "expected a path in the server"),
    ],
)
def test_what_a_profile_cannot_set_is_refused_at_start_up(configure, spawner, profile, told):
    with pytest.raises(UserError, match=rf"profiles\.mine\..*{re.escape(told)}"):
        configure(spawner, {"mine": profile})


def test_a_pod_has_its_own_profiles_settings_and_none_of_the_last_one(configure, monkeypatch):
    for connecting in ("load_config", "shared_client"):
        monkeypatch.setattr(f"kubespawner.spawner.{connecting}", lambda *_, **__: None)
    mine = {
        "environment": {"THREADS": 2, "OPTIONS": '{"a": 1}'},
        "default_url": "/rstudio",
        "spawner": {"node_selector": {"disk": "ssd"}, "service_account": "r", "uid": 1234},
    }
    hubs = {"node_selector": {"zone": "a"}, "environment": {"THREADS": "1"}, "namespace": "hub"}
    c = configure(KUBE, {"mine": mine, "plain": {}}, KubeSpawner=hubs)
    hub = SimpleNamespace(public_host="", base_url="/hub/", api_url="")

    async def pods(*profiles):
        spawner = c.JupyterHub.spawner_class(config=c, hub=hub, _mock=True)
        for profile in profiles:
            spawner.grant = LeaseGrant(lease_id="a" * 32, state="starting", profile=profile)
            await spawner.apply_grant(spawner.grant)
            yield (await spawner.get_pod_manifest()).spec
            await spawner.run_post_stop_hook()

    async def in_turn():
        return [spec async for spec in pods("plain", "mine", "plain")]

    before, during, after = asyncio.run(in_turn())
    variables = {each.name: each.value for each in during.containers[0].env}
    wanted = {"THREADS": "2", "OPTIONS": '{"a": 1}', "JUPYTERHUB_DEFAULT_URL": "/rstudio"}
    assert wanted.items() <= variables.items()
    assert during.node_selector == {"zone": "a", "disk": "ssd"}
    assert during.service_account_name == "r"
    assert after == before != during
