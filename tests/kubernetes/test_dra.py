"""A holder and its slices share one resource claim, with no more rights than the chart's Role."""

import pytest

from tests.kubernetes.cluster.control_plane import NAMESPACE
from tests.kubernetes.cluster.images import DRIVER_FOLDER
from tests.kubernetes.cluster.node import NVIDIA_DRA
from tests.kubernetes.cluster.tools import CHECKOUT, until

CLAIMS = f"/apis/resource.k8s.io/v1/namespaces/{NAMESPACE}/resourceclaims"
TEMPLATE = CHECKOUT / "helm-values/dra-claim-template.yaml"
SEES_A_CARD = f"test -e {DRIVER_FOLDER}/libcuda.so.1 && echo yes || echo no"
pytestmark = pytest.mark.usefixtures("empty_hub")


@pytest.fixture
def template(hub):
    hub.control.kubectl("apply", "-f", TEMPLATE)
    yield
    hub.stop_all()
    until("the claims to go with their holders", lambda: not claims(hub))
    hub.control.kubectl("delete", "-f", TEMPLATE)


def claims(hub):
    return hub.control.get(CLAIMS)["items"]


def joins_the_line(hub, user):
    """What the spawn page said. The user leaves the line again."""
    hub.ask_to_start(user, "claimed")
    said = "\n".join(event["message"] for event in hub.progress(user))
    assert "number 1 in the line" in said, said
    hub.service("DELETE", f"leases/{hub.service('GET', f'users/{user}')['line']['lease_id']}", user)
    return said


@pytest.mark.usefixtures("template")
def test_slices_share_their_holders_claim_with_ceilings_and_the_meter(hub, cluster):
    hub.ask_to_start("student1", "claimed", "beside")
    hub.start("student2", "claimed")
    hub.wait_for_server("student1")
    pods = [hub.holder_of("student1"), hub.pod_of("student1"), hub.pod_of("student2")]
    (claim,) = claims(hub)
    sharers = {each["uid"] for each in claim["status"]["reservedFor"]}
    assert sharers == {pod["metadata"]["uid"] for pod in pods}
    assert "nvidia.com/gpu" not in str([pod["spec"]["containers"] for pod in pods])
    assert hub.shell("student1", "echo $NVIDIA_VISIBLE_DEVICES") == "void\n"
    assert hub.shell("student1", SEES_A_CARD, container="side") == "no\n"

    (uuid,) = cluster.nodes["node-a"].claimable[NVIDIA_DRA]
    with hub.program("student1") as busy, hub.program("student2") as light:
        expected = {"uuid": uuid, "total_mib": 2048}
        assert busy.ask("card") == light.ask("card") == expected
        assert busy.ask("allocate", 2100) == {"error": "CUDA_ERROR_OUT_OF_MEMORY"}

        def blames_the_neighbour():
            busy.send("work", 4)
            light.ask("work", 4, 0.25)
            busy.answer()
            meter = hub.service("GET", f"leases/{hub.lease('student2')['id']}")["meter"]
            return meter and meter["cause"] == "slices" and meter["level"] != "unknown"

        until("the meter", blames_the_neighbour, 90)

    # A holder that is deleted by force leaves the card with its claim until the slices have gone.
    forced = f"pods/{pods[0]['metadata']['name']}?gracePeriodSeconds=0"
    hub.control.call("DELETE", forced).raise_for_status()
    until("the claim to go", lambda: not claims(hub))
    assert not [pod for pod in hub.user_pods() if pod["status"]["phase"] == "Running"]
    assert hub.ended_lease("student2")["end_reason"] == "card_lost"


@pytest.mark.usefixtures("template")
def test_a_start_does_not_hang_on_a_claim_that_is_being_deleted(hub):
    hub.start("student1", "claimed")
    (claim,) = claims(hub)
    hub.control.call("DELETE", f"{CLAIMS}/{claim['metadata']['name']}").raise_for_status()
    assert "resource claim is gone, or is being deleted" in joins_the_line(hub, "student2")
    assert hub.ended_lease("student2")["charged"] == 0
    assert hub.lease("student1")["state"] == "running"


def test_without_the_template_the_spawn_page_and_an_alert_name_it(hub):
    """Last, since the pool then asks for no card for a while."""
    assert "ResourceClaimTemplate named fracspawner-card" in joins_the_line(hub, "student1")
    (alert,) = (a for a in hub.service("GET", "alerts?standing=true") if a["kind"] == "no_cards")
    assert "The pool claimed" in alert["message"] and "fracspawner-card" in alert["message"]
