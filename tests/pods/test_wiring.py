"""How the service is told to reach the hub and the API server."""

import pytest
from traitlets.config import Config

from fracspawner.backends.kubernetes.wiring import wire
from fracspawner.settings import load

CHART = {
    "spawner_class": "kubespawner.KubeSpawner",
    "hub_bind_url": "http://:8081",
    "hub_connect_url": "http://hub:8081",
}


@pytest.mark.parametrize(
    ("hub", "expected"),
    [
        ({}, "http://127.0.0.1:8081/hub/api"),
        ({"base_url": "/"}, "http://127.0.0.1:8081/hub/api"),
        ({"base_url": "jupyter"}, "http://127.0.0.1:8081/jupyter/hub/api"),
        ({"bind_url": "http://:8000/a/"}, "http://127.0.0.1:8081/a/hub/api"),
        ({"hub_bind_url": "http://[::]:9000"}, "http://[::1]:9000/hub/api"),
        ({"hub_bind_url": "http://10.0.0.5:8081"}, None),
        ({"hub_bind_url": "unix+http://%2Frun%2Fhub.sock"}, None),
        ({"internal_ssl": True}, None),
    ],
)
def test_the_service_reaches_the_hub_without_leaving_its_pod(hub, expected):
    _, environment = wire(Config(JupyterHub=CHART | hub), load())
    assert environment.get("JUPYTERHUB_API_URL") == expected
