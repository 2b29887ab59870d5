"""Cards that must be on one node: the placeholder, and the holders that follow it."""

import asyncio
import time
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from fracspawner.backends.base import CardOrder
from fracspawner.backends.kubernetes import CARD_LABEL
from fracspawner.backends.kubernetes.api import Pods
from fracspawner.backends.kubernetes.fleet import KubernetesFleet
from fracspawner.backends.kubernetes.holder import holder_name
from fracspawner.settings import load
from tests.pods.samples import unscheduled
from tests.pods.test_fleet import Api

ORDERS = [CardOrder(f"card{n}", "t4", f"key{n}", avoid_nodes=("bad",), group="g") for n in range(3)]


def sync(api, orders=ORDERS, **kubernetes):
    """By a new fleet each time, as after a restart."""
    given = {"pools": {"t4": {"vram": "15GiB"}}, "kubernetes": {"image": "ours", **kubernetes}}
    return asyncio.run(KubernetesFleet(load(given), "/", Pods(api, "default")).sync(orders))


def leave_unscheduled(pod, for_s):
    made = datetime.fromtimestamp(time.time() - for_s, UTC)
    pod["metadata"]["creationTimestamp"] = made.isoformat()
    pod["status"] = unscheduled("2 Insufficient nvidia.com/gpu")["status"]


def hand_over(api):
    sync(api)
    (placeholder,) = api.pods.values()
    placeholder["spec"]["nodeName"], placeholder["status"] = "node-b", {"phase": "Running"}
    sync(api)


@pytest.fixture
def api():
    return Api()


def test_one_pod_asks_for_all_the_cards_and_they_have_no_node_until_their_holders_do(api):
    sync(api)
    (placeholder,) = api.pods.values()
    limits = placeholder["spec"]["containers"][0]["resources"]["limits"]
    assert limits == {"nvidia.com/gpu": "3", "memory": "1536Mi"}
    assert "'NotIn', 'values': ['bad']" in str(placeholder["spec"]["affinity"])
    assert CARD_LABEL not in placeholder["metadata"]["labels"] and not api.secrets
    placeholder["spec"]["nodeName"], placeholder["status"]["podIP"] = "node-b", "10.0.0.9"
    assert [(each.details, each.agent_address) for each in sync(api)] == [({}, None)] * 3
    assert len(api.pods) == 1, "its node is still fetching the image"


def test_with_dra_it_has_a_claim_for_each(api):
    sync(api, card_access="dra")
    (spec,) = (pod["spec"] for pod in api.pods.values())
    entries = [{"name": entry["name"]} for entry in spec["resourceClaims"]]
    assert spec["containers"][0]["resources"]["claims"] == entries
    assert len({entry["name"] for entry in entries}) == 3


def test_it_makes_way_for_holders_that_are_pinned_to_its_node(api):
    hand_over(api)
    sync(api)
    assert api.pods.keys() == set(map(holder_name, ORDERS))
    del api.pods[holder_name(ORDERS[0])]
    sync(api)
    assert api.pods.keys() == set(map(holder_name, ORDERS)), "one made again follows the others"
    for holder in api.pods.values():
        assert "'In', 'values': ['node-b']" in str(holder["spec"]["affinity"])


@pytest.mark.parametrize(("waited_s", "unavailable"), [(30, False), (90, True)])
def test_with_no_node_for_all_none_comes(api, waited_s, unavailable):
    sync(api)
    leave_unscheduled(*api.pods.values(), waited_s)
    said = "Waiting for a machine with 3 free GPUs (2 Insufficient nvidia.com/gpu)."
    assert [(s.unavailable, s.waiting_for) for s in sync(api)] == [(unavailable, said)] * 3
    sync(api, [])
    assert not api.pods


def test_a_card_that_another_pod_took_meanwhile_is_given_up(api):
    hand_over(api)
    leave_unscheduled(api.pods[holder_name(ORDERS[2])], 90)
    last = sync(api)[2]
    assert last.unavailable and "another pod took one of its GPUs" in last.waiting_for


def test_the_last_card_of_a_group_and_cards_that_were_held_need_no_placeholder(api):
    held = [replace(order, uuid="GPU-1", group="other") for order in ORDERS[1:]]
    assert [each.lost for each in sync(api, [ORDERS[0], *held])] == [False, True, True]
    assert list(api.pods) == [holder_name(ORDERS[0])]
