"""The fleet's calls to the API server, which here is a dict."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from fracspawner import settings
from fracspawner.backends.base import CardOrder
from fracspawner.backends.kubernetes.api import ClusterError, Pods
from fracspawner.backends.kubernetes.fleet import KubernetesFleet
from fracspawner.backends.kubernetes.holder import holder_name

SETTINGS = settings.load({"pools": {"t4": {"vram": "15GiB"}}, "kubernetes": {"image": "ours"}})


class Api:
    def __init__(self):
        self.pods, self.secrets, self.delete_status = {}, {}, 200

    async def _reply(self, status, body=None):
        async def read():
            return json.dumps(body or {"message": "No."})

        await asyncio.sleep(0)
        return SimpleNamespace(status=status, read=read)

    def read_namespaced_pod(self, **_):
        return self._reply(404)

    def list_namespaced_pod(self, label_selector, **_):
        label = tuple(label_selector.split("="))
        pods = [pod for pod in self.pods.values() if label in pod["metadata"]["labels"].items()]
        return self._reply(200, {"items": pods})

    def list_namespaced_event(self, **_):
        return self._reply(200, {"items": []})

    def create_namespaced_pod(self, body, namespace, **_):
        made = {"uid": "1", "namespace": namespace, "creationTimestamp": "2025-09-10T09:00:00Z"}
        pod = {**body, "metadata": body["metadata"] | made, "status": {"phase": "Pending"}}
        return self._reply(201, self.pods.setdefault(body["metadata"]["name"], pod))

    def create_namespaced_secret(self, body, **_):
        name = body["metadata"]["name"]
        status, self.secrets[name] = 409 if name in self.secrets else 201, body
        return self._reply(status, body)

    def delete_namespaced_pod(self, name, **_):
        self.pods.pop(name, None)
        return self._reply(self.delete_status)


def test_many_holders_are_made_once_each_and_given_back():
    api = Api()
    orders = [CardOrder(f"card{number}", "t4", f"key{number}") for number in range(20)]

    async def hold_and_give_back():
        fleet = KubernetesFleet(SETTINGS, "/services/fracspawner/", Pods(api, "default"))
        for _ in range(2):
            statuses = await fleet.sync(orders)
            assert {status.details["holder"] for status in statuses} == api.pods.keys()
            assert len(api.pods) == len(api.secrets) == len(orders)
        [kept] = await fleet.sync(orders[:1])
        return api.pods.pop(kept.details["holder"])

    [agent] = asyncio.run(hold_and_give_back())["spec"]["containers"]
    assert api.pods == {}
    url = "http://127.0.0.1:10102/services/fracspawner/api/"
    assert {"name": "FRACSPAWNER_SERVICE_URL", "value": url} in agent["env"]


def test_a_pod_that_has_gone_or_was_replaced_counts_as_deleted():
    api, pod = Api(), {"metadata": {"name": "holder", "uid": "1"}}
    for api.delete_status in (404, 409):
        asyncio.run(Pods(api, "default").delete(pod))
    api.delete_status = 403
    with pytest.raises(ClusterError, match="No"):
        asyncio.run(Pods(api, "default").delete(pod))


def test_a_node_is_avoided_by_its_holder_since_karpenter_refuses_its_name():
    api, first = Api(), CardOrder("first", "t4", "key1")

    async def affinity_of_a_holder_that_avoids(*nodes):
        fleet = KubernetesFleet(SETTINGS, "/", Pods(api, "default"))
        await fleet.sync([first])
        api.pods[holder_name(first)]["spec"]["nodeName"] = "node-a"
        await fleet.sync([first, second := CardOrder("second", "t4", "key2", avoid_nodes=nodes)])
        return api.pods[holder_name(second)]["spec"]["affinity"]

    affinity = asyncio.run(affinity_of_a_holder_that_avoids("node-a"))
    assert "matchFields" not in json.dumps(affinity)
    [[apart]] = affinity["podAntiAffinity"].values()
    [wanted] = apart["labelSelector"]["matchExpressions"]
    assert wanted["values"] == [api.pods[holder_name(first)]["metadata"]["labels"][wanted["key"]]]
    assert apart["topologyKey"] == "kubernetes.io/hostname"

    affinity = asyncio.run(affinity_of_a_holder_that_avoids("node-b"))
    assert "podAntiAffinity" not in affinity
    assert '"NotIn", "values": ["node-b"]' in json.dumps(affinity)
