"""Holders come and go with the demand, and nothing is left over when parts of the cluster fail."""

from collections import Counter

import pytest

from fracspawner.backends.kubernetes import HOLDER_LABEL
from tests.kubernetes import install
from tests.kubernetes.cluster.tools import until

NINE = [f"student{number}" for number in range(1, 10)]
pytestmark = pytest.mark.usefixtures("empty_hub")


def names(pods):
    return {pod["metadata"]["name"] for pod in pods}


def uids(pods):
    return {pod["metadata"]["uid"] for pod in pods}


def settings(**changes):
    return {"custom": {"fracspawner": changes}}


def test_nine_slices_take_two_holders_through_an_upgrade_and_a_lost_holder(hub):
    until("earlier holders to go", lambda: not hub.holders())
    hub.start_all(NINE, "eighth")
    holders, slices = hub.holders(), hub.user_pods()
    beside = Counter(pod["metadata"]["labels"][HOLDER_LABEL] for pod in slices)
    assert set(beside) == names(holders)
    assert sorted(beside.values()) == [1, 8]
    assert sorted(card["slices"] for card in hub.cards()) == [1, 8]
    assert len({pod["spec"]["nodeName"] for pod in holders + slices}) == 1, "holders are packed"

    # An upgrade restarts the hub, and changes one of the course's settings.
    hub.service("PATCH", "courses/dl101", "instructor", json={"name": "Renamed"})
    before = {user: hub.lease(user) for user in NINE}
    hub.install(settings(courses={"dl101": {"department": "Physics"}}))
    course = hub.service("GET", "courses/dl101")["settings"]
    assert (course["name"], course["department"]) == ("Renamed", "Physics")
    assert uids(hub.holders() + hub.user_pods()) == uids(holders + slices)
    for user in NINE:
        lease = hub.lease(user)
        assert (lease["id"], lease["state"]) == (before[user]["id"], "running")
        assert lease["charged"] > before[user]["charged"]

    (full, _), (other, _) = beside.most_common()
    losers = [user for user in NINE if hub.holder_of(user)["metadata"]["name"] == full]
    hub.control.call("DELETE", f"pods/{full}").raise_for_status()
    until("the holder to go", lambda: full not in names(hub.holders()))
    running = [pod for pod in hub.user_pods() if pod["status"]["phase"] == "Running"]
    assert [pod["metadata"]["labels"][HOLDER_LABEL] for pod in running] == [other]
    assert {hub.ended_lease(user)["end_reason"] for user in losers} == {"card_lost"}
    assert [card["slices"] for card in hub.cards()] == [1]

    hub.stop_all()
    until("the empty holder to go", lambda: not hub.holders())
    assert hub.cards() == hub.user_pods() == []


@pytest.fixture
def with_a_warm_card(hub):
    options = {"orphan_after": "5s", "host_pid": False}
    until("earlier holders to go", lambda: not hub.holders())
    hub.install(settings(pools={"t4": {"warm_cards": 1}}, kubernetes=options))
    yield
    hub.install()


@pytest.mark.usefixtures("with_a_warm_card")
def test_while_the_hub_is_away_slices_go_with_their_holder_and_a_spare_exits(hub):
    """Without hostPID too, under which slices must still start."""
    (warm,) = until("a warm card", lambda: [c for c in hub.cards() if c["state"] == "ready"])
    hub.start("student1", "eighth")
    assert hub.lease("student1")["card"] == warm["id"]
    until("another spare", lambda: [card["state"] for card in hub.cards()] == ["ready"] * 2)
    holder = hub.holder_of("student1")
    assert not holder["spec"].get("hostPID")
    (spare,) = names(hub.holders()) - names([holder])

    def phase(name):
        return hub.control.get(f"pods/{name}")["status"]["phase"]

    with hub.away():
        until("the spare to exit", lambda: phase(spare) == "Succeeded")
        assert phase(holder["metadata"]["name"]) == "Running", "it has a slice"
        forced = f"pods/{holder['metadata']['name']}?gracePeriodSeconds=0"
        hub.control.call("DELETE", forced).raise_for_status()
        until("the slice to go", lambda: not hub.user_pods())
    assert hub.ended_lease("student1")["end_reason"] == "card_lost"
    until("the ended holder to be removed", lambda: spare not in names(hub.holders()))


def test_a_direct_pool_requests_replicas_and_puts_our_ceiling_on_top(hub):
    hub.start_all(NINE[:2], "replica")
    pod = hub.pod_of("student1")
    assert pod["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu.shared"] == "1"
    assert not [card for card in hub.cards() if card["pool"] == "replicas"]
    with hub.program("student1") as first, hub.program("student2") as second:
        assert first.ask("card") == second.ask("card")
        assert first.ask("allocate", 3072) == {"error": "CUDA_ERROR_OUT_OF_MEMORY"}
        assert first.ask("allocate", 2500) == second.ask("allocate", 2500) == {"error": None}


def test_a_pool_that_cannot_grow_leads_to_the_line(hub):
    hub.ask_to_start("student1", "absent")
    messages = [event["message"] for event in hub.progress("student1")]
    assert any(message.startswith("Waiting for a free GPU (0/2 nodes") for message in messages)
    assert "number 1 in the line" in messages[-1]
    line = hub.service("GET", "users/student1")["line"]
    hub.service("DELETE", f"leases/{line['lease_id']}", "student1")
    until("its holder to go", lambda: not any("absent" in name for name in names(hub.holders())))


def test_a_pod_follows_its_volume_to_another_node_which_is_then_lost(hub, cluster):
    install.add_claim(cluster, "home-in-b", "b")
    hub.start("student1", "eighth")
    progress = hub.start("student2", "eighth", "zone-b")
    assert "Trying another" in progress
    nodes = [hub.holder_of(user)["spec"]["nodeName"] for user in NINE[:2]]
    assert nodes == ["node-a", "node-b"]
    assert "podAntiAffinity" in hub.holder_of("student2")["spec"]["affinity"]

    cluster.nodes["node-b"].power_off()
    assert hub.ended_lease("student2")["end_reason"] == "card_lost"
    until("its pods to go", lambda: len(hub.holders()) == len(hub.user_pods()) == 1)
    assert hub.lease("student1")["state"] == "running"
    hub.start("student2", "eighth")
