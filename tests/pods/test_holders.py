"""A holder's manifest, and what its pod says about its card."""

import pytest
from traitlets.config import Config

from fracspawner.backends.base import CardOrder
from fracspawner.backends.kubernetes import inherited
from fracspawner.backends.kubernetes.holder import holder_name, make_holder
from fracspawner.backends.kubernetes.holder_status import card_status
from fracspawner.backends.kubernetes.image import OurImage
from fracspawner.backends.kubernetes.wiring import wire
from fracspawner.settings import load
from tests.pods.samples import START, event, pod_with, stamp, unscheduled

POOLS = {"t4": {"vram": "15GiB", "kubernetes": {"node_selector": {"model": "t4"}}}}
ASKED = CardOrder("c1", "t4", "key")
HELD = CardOrder("c1", "t4", "key", "GPU-1", {"node": "node-a", "holder_uid": "u1"})


def test_a_holder_goes_where_users_may_and_beside_other_holders(monkeypatch):
    monkeypatch.setenv("FRACSPAWNER_POD_IP", "10.0.0.5")
    c = Config()
    c.JupyterHub.spawner_class = "kubespawner.KubeSpawner"
    c.JupyterHub.hub_connect_url = "http://term1-hub:8081"
    c.KubeSpawner.node_selector = {"purpose": "user"}
    c.KubeSpawner.tolerations = {"a": {"key": "a", "operator": "Exists", "toleration_seconds": 5}}
    term = {"matchExpressions": [{"key": "zone", "operator": "Exists"}]}
    c.KubeSpawner.node_affinity_required.append(term)
    c.KubeSpawner.priority_class_name = "students"
    settings, environment = wire(c, load({"pools": POOLS}))
    assert (settings.service.host, settings.service.url) == ("10.0.0.5", "http://term1-hub:10102")

    users = inherited.UserPods.model_validate_json(environment[inherited.VARIABLE])
    holder = make_holder(ASKED, settings, users, OurImage("ours"), "http://service/api/")
    spec = holder["spec"]
    assert spec["nodeSelector"] == {"purpose": "user", "model": "t4"}
    assert spec["tolerations"][0] == {"key": "a", "operator": "Exists", "tolerationSeconds": 5}
    assert spec["priorityClassName"] == "students"
    longest = load({"autostop": {"grace": "15m"}}).autostop
    assert spec["terminationGracePeriodSeconds"] > longest.grace_s, "an instructor may set that"
    assert spec["automountServiceAccountToken"] is False
    (required,) = spec["affinity"]["nodeAffinity"].values()
    assert required == {"nodeSelectorTerms": [term]}
    ((beside,),) = spec["affinity"]["podAffinity"].values()
    wanted = beside["podAffinityTerm"]["labelSelector"]["matchLabels"]
    assert wanted == {"fracspawner/hub": "term1-hub"}
    assert wanted.items() <= holder["metadata"]["labels"].items()
    resources = spec["containers"][0]["resources"]
    assert resources["limits"] == {"memory": "512Mi", "nvidia.com/gpu": "1"}
    assert resources["requests"]["memory"] == "512Mi"


@pytest.mark.parametrize(
    ("preset", "expected"), [("default-runtime", None), ("runtime-class", "nvidia"), ("cdi", None)]
)
def test_a_holder_names_a_runtime_class_only_where_it_must(preset, expected):
    settings = load({"pools": POOLS, "kubernetes": {"card_access": preset, "host_pid": False}})
    spec = make_holder(ASKED, settings, inherited.UserPods(), OurImage("ours"), "")["spec"]
    assert spec.get("runtimeClassName") == expected
    assert not spec.get("hostPID")


def test_a_holders_name_suits_kubernetes_and_follows_the_key():
    name = holder_name(CardOrder("c1", "Big_A100." + "x" * 50, "key"))
    assert name.startswith("fracspawner-big-a100-x")
    assert len(name) <= 63
    assert holder_name(ASKED) == holder_name(HELD) != holder_name(CardOrder("c1", "t4", "other"))


def agent(**status):
    return pod_with(podIP="10.0.0.9", containerStatuses=[{"name": "agent", **status}])


def readiness(ready, containers_ready):
    kinds = {"Ready": ready, "ContainersReady": containers_ready}
    conditions = [
        {"type": kind, "status": str(value), "lastTransitionTime": stamp()}
        for kind, value in kinds.items()
    ]
    return pod_with(podIP="10.0.0.9", conditions=conditions)


GROWING = [event("NotTriggerScaleUp"), event("TriggeredScaleUp", 5)]
FOR_ANOTHER = [event("TriggeredScaleUp", -30, uid="other")]
NO_IMAGE = agent(state={"waiting": {"reason": "ImagePullBackOff", "message": "not found"}})
CRASHING = agent(restartCount=2, lastState={"terminated": {"exitCode": 1, "message": "no NVML"}})
RUNNING = agent(state={"running": {"startedAt": stamp()}})
NOT_SET_UP = pod_with(conditions=[{"type": "PodReadyToStartContainers", "status": "False"}])
NO_DRIVER = [event("FailedPrepareDynamicResources") | {"message": "it is not registered"}]
NO_CLAIM = unscheduled("2 cannot allocate all claims. still not schedulable,")
DELETED = pod_with(podIP="10.0.0.9", metadata={"deletionTimestamp": stamp(120)})


@pytest.mark.parametrize(
    ("order", "pod", "events", "after_s", "verdict", "words"),
    [
        (ASKED, unscheduled(), [], 50, "waiting", "(1 Insufficient memory)"),
        (ASKED, unscheduled(), [], 70, "unavailable", "free GPU"),
        (ASKED, unscheduled(), GROWING, 800, "waiting", "adding a machine"),
        (ASKED, unscheduled(), [event("Nominated")], 1000, "unavailable", "adding a machine"),
        (ASKED, unscheduled(), [*GROWING, event("FailedScaleUp", 9)], 70, "unavailable", "free"),
        (ASKED, unscheduled(), [event("Nominated", uid="other")], 70, "unavailable", "free GPU"),
        (ASKED, unscheduled(), FOR_ANOTHER, 800, "waiting", "adding a machine"),
        (ASKED, unscheduled(), FOR_ANOTHER, 1000, "unavailable", "adding a machine"),
        (ASKED, unscheduled(), [*FOR_ANOTHER, GROWING[0]], 70, "unavailable", "free GPU"),
        (ASKED, unscheduled(), [event("TriggeredScaleUp", -999, "u2")], 70, "unavailable", "free"),
        (ASKED, pod_with(), [], 500, "waiting", "fetching our image"),
        (ASKED, NO_CLAIM, [], 5, "waiting", "(2 cannot allocate all claims)."),
        (ASKED, NOT_SET_UP, NO_DRIVER, 50, "waiting", "cannot prepare it: it is not registered"),
        (ASKED, NOT_SET_UP, NO_DRIVER, 70, "unavailable", "not registered"),
        (ASKED, pod_with(), NO_DRIVER, 500, "waiting", "fetching our image"),
        (ASKED, NO_IMAGE, [], 70, "unavailable", "not found"),
        (ASKED, CRASHING, [], 20, "unavailable", "no NVML"),
        (ASKED, RUNNING, [], 20, "waiting", "Checking"),
        (ASKED, RUNNING, [], 200, "unavailable", "Checking"),
        (ASKED, pod_with(phase="Failed", message="no device"), [], 5, "unavailable", "no device"),
        (HELD, RUNNING, [], 9999, "held", ""),
        (HELD, CRASHING, [], 9999, "held", ""),
        (HELD, readiness(False, False), [], 9999, "held", ""),
        (HELD, readiness(False, True), [], 100, "held", ""),
        (HELD, readiness(False, True), [], 130, "lost", ""),
        (HELD, DELETED, [], 100, "held", ""),
        (HELD, DELETED, [], 300, "lost", ""),
        (HELD, pod_with(phase="Failed"), [], 5, "lost", ""),
        (HELD, pod_with(phase="Succeeded"), [], 5, "lost", ""),
        (HELD, pod_with(metadata={"uid": "another"}), [], 5, "lost", ""),
    ],
)
def test_news(order, pod, events, after_s, verdict, words):
    news = card_status(order, pod, events, load({"pools": POOLS}), START + after_s)
    assert (news.lost, news.unavailable) == (verdict == "lost", verdict == "unavailable")
    assert words in (news.waiting_for or "")
    if verdict == "held":
        assert (news.agent_address, news.waiting_for) == ("tcp:10.0.0.9:10103", None)
