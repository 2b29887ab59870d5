"""The chart's default policies are enforced, and base.yaml opens just what is needed."""

import pytest

from tests.kubernetes.cluster.control_plane import NAMESPACE
from tests.kubernetes.cluster.network import GATEWAY
from tests.kubernetes.cluster.tools import until

CONNECT = """
import socket, sys
try:
    socket.create_connection((sys.argv[1], int(sys.argv[2])), timeout=2)
    print("connected")
except TimeoutError:
    print("dropped")
"""
POLICIES = f"/apis/networking.k8s.io/v1/namespaces/{NAMESPACE}/networkpolicies"


@pytest.fixture(scope="module", autouse=True)
def two_slices(hub):
    hub.stop_all()
    hub.start_all(["student1", "student2"], "eighth")
    yield
    hub.stop_all()


def reaches(hub, pod, host, port):
    said = hub.control.kubectl("exec", pod, "--", "python3", "-c", CONNECT, host, str(port))
    return said == "connected\n"


def test_a_slice_reaches_the_hub_the_service_and_its_agent_alone(hub):
    agent, neighbour = (
        pod["status"]["podIP"] for pod in (hub.holder_of("student1"), hub.pod_of("student2"))
    )
    wanted = {
        ("hub", 8081): True,
        ("hub", 10102): True,
        (agent, 10103): True,
        (neighbour, 8888): False,
        ("proxy-api", 8001): False,
        (GATEWAY, 6443): False,
    }
    assert {place: reaches(hub, "jupyter-student1", *place) for place in wanted} == wanted


@pytest.mark.parametrize(("policy", "direction"), [("hub", "ingress"), ("singleuser", "egress")])
def test_without_our_rules_a_slice_would_not_reach_the_service(hub, policy, direction):
    def set_rules(rules):
        patch = {"spec": {direction: rules}}
        hub.control.call("PATCH", f"{POLICIES}/{policy}", json=patch).raise_for_status()

    rules = hub.control.get(f"{POLICIES}/{policy}")["spec"][direction]
    set_rules([rule for rule in rules if "10102" not in str(rule)])
    try:
        until("the way to close", lambda: not reaches(hub, "jupyter-student1", "hub", 10102), 30)
        assert reaches(hub, "jupyter-student1", "hub", 8081)
    finally:
        set_rules(rules)


def test_the_service_stops_a_server_though_the_hubs_pod_may_not_call_the_hubs_service(hub):
    assert not reaches(hub, "deployment/hub", "hub", 8081)
    stop = f"courses/dl101/leases/{hub.lease('student2')['id']}/stop"
    hub.service("POST", stop, json={"why": "The class is over"})
    until("the server to stop", lambda: not hub.server("student2"))
    assert hub.ended_lease("student2")["end_reason"] == "staff"
