"""How the service is told to reach the hub and the API server."""

import asyncio
import json

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from traitlets.config import Config

from fracspawner.backends.kubernetes import inherited
from fracspawner.backends.kubernetes.fleet import KubernetesFleet
from fracspawner.backends.kubernetes.wiring import wire
from fracspawner.errors import UserError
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


@pytest.mark.parametrize("key", ["mi210", "local"])
def test_a_hub_does_not_start_with_an_amd_pool_whose_cards_its_pods_could_not_share(key):
    with pytest.raises(UserError, match=rf"pools\.{key}\.kubernetes\.card_access: .* expected dra"):
        wire(Config(JupyterHub=CHART), load({"pools": {key: {"vendor": "amd", "vram": "64GiB"}}}))


def test_the_fleet_calls_the_api_server_that_kubespawner_does(monkeypatch, tmp_path):
    asked = []

    async def answer(request):
        asked.append(request.path)
        return web.json_response({"items": []})

    async def sync():
        async with RawTestServer(answer) as server:
            url = f"http://{server.host}:{server.port}"
            kubeconfig = {
                "current-context": "c",
                "contexts": [{"name": "c", "context": {"cluster": "c"}}],
                "clusters": [{"name": "c", "cluster": {"server": f"{url}/usual"}}],
            }
            (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
            c = Config(JupyterHub=CHART, KubeSpawner={"k8s_api_host": url, "namespace": "hub"})
            settings, environment = wire(c, load())
            monkeypatch.setenv(inherited.VARIABLE, environment[inherited.VARIABLE])
            fleet = KubernetesFleet(settings, "/")
            await fleet.sync([])
            await fleet.close()

    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    location = "kubernetes_asyncio.config.kube_config.KUBE_CONFIG_DEFAULT_LOCATION"
    monkeypatch.setattr(location, str(tmp_path / "kubeconfig"))
    asyncio.run(sync())
    assert asked == ["/api/v1/namespaces/hub/pods"]
