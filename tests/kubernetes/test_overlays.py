"""A real API server accepts the pods that each overlay, and each way of giving a card, lead to."""

from typing import get_args

import pytest

from fracspawner.backends.base import CardOrder
from fracspawner.backends.kubernetes.groups import Group, make_placeholder
from fracspawner.backends.kubernetes.holder import make_holder
from fracspawner.backends.kubernetes.image import OurImage
from fracspawner.backends.kubernetes.inherited import UserPods
from fracspawner.backends.kubernetes.pod import add_lease
from fracspawner.messages.spawner import LeaseGrant, OtherCard, Place
from fracspawner.settings import helm, load
from fracspawner.settings.kubernetes import CardAccess
from tests.kubernetes.cluster.control_plane import NAMESPACE
from tests.kubernetes.cluster.tools import CHECKOUT

OURS = OurImage("ours")
BESIDE = {"node": "node-a", "holder_uid": "u1", "namespace": NAMESPACE}


@pytest.fixture(scope="module")
def control(cluster):
    runtime_class = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "runc"}
    cluster.control.apply({**runtime_class, "metadata": {"name": "nvidia"}})
    return cluster.control


def read(*names):
    return helm.read_values([CHECKOUT / f"helm-values/{name}.yaml" for name in names])


def user_pod(settings, place):
    vram_mib = 1024 if settings.pools[place.pool].measured else 0
    grant = LeaseGrant(
        lease_id="a" * 32, state="starting", profile="p", vram_mib=vram_mib, place=place
    )
    spec = {"containers": [{"name": "notebook", "image": "stock"}]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "slice"}, "spec": spec}
    return add_lease(pod, grant, settings, OURS, NAMESPACE, 8888)


def pods_of(values):
    """For a pool with holders, those of one card and those of two."""
    settings = load(helm.at(values, helm.OURS))
    users = UserPods(tolerations=helm.at(values, "singleuser.extraTolerations", []))
    for name, pool in settings.pools.items():
        if pool.direct:
            yield user_pod(settings, Place(pool=name))
            continue
        order = CardOrder("c1", name, "key")
        yield (holder := make_holder(order, settings, users, OURS, "http://hub/"))
        yield make_placeholder(Group([order] * 2), holder, settings)
        yield make_holder(order, settings, users, OURS, "http://hub/", node="node-a")
        first, second = (
            BESIDE | {"holder": each} | ({"claim": each} if settings.takes_claims(pool) else {})
            for each in ("first", "second")
        )
        place = Place(pool=name, vendor=pool.vendor, card_uuid="GPU-1", details=first)
        yield user_pod(settings, place)
        other = OtherCard(card_id="c2", card_uuid="GPU-2", details=second)
        yield user_pod(settings, place.model_copy(update={"other_cards": [other]}))


def assert_accepted(control, values):
    pods = list(pods_of(values))
    assert len(pods) >= 2
    for pod in pods:
        reply = control.call("POST", "pods?dryRun=All&fieldValidation=Strict", json=pod)
        assert reply.status_code == 201, reply.text


@pytest.mark.parametrize("overlay", ["gpu-operator", "k3s", "aks", "eks", "gke", "dra"])
def test_an_overlays_pods(control, overlay):
    assert_accepted(control, read("base", overlay, "example"))


@pytest.mark.parametrize("preset", get_args(CardAccess))
def test_a_presets_pods(control, preset):
    change = {"custom": {"fracspawner": {"kubernetes": {"card_access": preset}}}}
    assert_accepted(control, helm.merge(read("base", "example"), change))
