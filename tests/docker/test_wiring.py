"""What `configure` makes of a hub with DockerSpawner. No engine is needed."""

import pytest
from traitlets.config import Config

import fracspawner
from fracspawner.errors import UserError


@pytest.fixture
def configure(tmp_path_factory):
    def call(hub=(), spawner=(), service=(), **settings):
        hub = {"spawner_class": "docker", **dict(hub)}
        c = Config(JupyterHub=hub, DockerSpawner=dict(spawner))
        folder = str(tmp_path_factory.mktemp("d"))
        service = {"state_dir": folder, "run_dir": folder, **dict(service)}
        fracspawner.configure(c, {"service": service, **settings})
        return c.FracMixin.deployment.settings

    return call


@pytest.mark.parametrize(
    ("hub", "service", "host", "url"),
    [
        ({"hub_ip": "172.17.0.1"}, {}, "172.17.0.1", "172.17.0.1:10102"),
        ({"hub_ip": "", "hub_connect_ip": "hub"}, {}, "0.0.0.0", "hub:10102"),
        (
            {"hub_bind_url": "http://:81", "hub_connect_url": "http://h:81"},
            {},
            "0.0.0.0",
            "h:10102",
        ),
        ({"hub_ip": "0.0.0.0"}, {"host": "10.0.0.2"}, "10.0.0.2", "10.0.0.2:10102"),
        ({"hub_ip": "0.0.0.0"}, {"url": "http://mine:1"}, "0.0.0.0", "mine:1"),
    ],
)
def test_containers_reach_the_service_where_they_reach_the_hub(configure, hub, service, host, url):
    made = configure(hub, service=service).service
    assert (made.host, made.users_url) == (host, f"http://{url}")


@pytest.mark.parametrize(
    ("hub", "spawner", "told"),
    [
        ({}, {}, "ALL users' files are lost"),
        ({}, {"volumes": {"home": "/home"}}, "files outside volumes are lost"),
        ({"spawner_class": "docker-system-user"}, {}, "files outside volumes are lost"),
        ({}, {"remove": True, "extra_host_config": {"privileged": True}}, "every card's device"),
        ({}, {"remove": True}, None),
    ],
)
def test_the_admin_is_warned_at_start_up(configure, caplog, hub, spawner, told):
    configure(hub, spawner)
    assert [told in message for message in caplog.messages] == ([True] if told else [])


@pytest.mark.parametrize(
    ("traits", "told"),
    [
        ({"extra_host_config": {"device_requests": [{"Count": -1}]}}, "outside any slice"),
        ({"extra_host_config": {"devices": ["/dev/nvidia0"]}}, "outside any slice"),
        ({"extra_host_config": {"privileged": True}}, "outside any slice"),
        ({"extra_create_kwargs": {"host_config": {"Privileged": True}}}, "outside any slice"),
        ({"name_template": "mine"}, "cannot differ between profiles"),
        ({"extra_create_kwargs": {"user": "0"}}, "would replace the hub's own"),
    ],
)
def test_what_a_profile_cannot_set_is_refused(configure, traits, told):
    hubs = {"extra_create_kwargs": lambda spawner: {}}
    with pytest.raises(UserError, match=rf"profiles\.mine\.spawner\..*{told}"):
        configure(spawner=hubs, profiles={"mine": {"spawner": traits}})


def test_a_profile_may_set_an_image_and_other_devices(configure, caplog):
    traits = {"extra_host_config": {"devices": ["/dev/fuse"], "shm_size": "8g"}}
    made = configure(profiles={"mine": {"image": "torch", "spawner": traits}})
    assert made.fleet == "docker"
    assert "does nothing" not in caplog.text


def test_swarm_is_refused(configure):
    with pytest.raises(UserError, match="SwarmSpawner cannot be given slices"):
        configure({"spawner_class": "docker-swarm"})
