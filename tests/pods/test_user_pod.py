"""What a lease adds to a user's pod, and how a starting pod is judged."""

import copy
import json

import pytest

from fracspawner.backends.kubernetes.image import OurImage
from fracspawner.backends.kubernetes.pod import add_lease
from fracspawner.backends.kubernetes.pod_watch import judge
from fracspawner.errors import UserError
from fracspawner.messages.spawner import LeaseGrant, Place
from fracspawner.settings import load
from tests.pods.samples import START, event, pod_with, unscheduled

UUID = "GPU-11111111-2222-3333-4444-555555555555"
CDI_NAME = f"k8s.device-plugin.nvidia.com/gpu={UUID}"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
POOLS = {
    "t4": {"vram": "15GiB", "kubernetes": {"tolerations": [{"key": "sku", "value": "gpu"}]}},
    "mig": {
        "vram": "5GiB",
        "places": 7,
        "kubernetes": {"resource": "nvidia.com/mig-1g.5gb", "node_selector": {"zone": "b"}},
    },
}
ON_CARD = Place(
    pool="t4",
    card_uuid=UUID,
    agent_address="tcp:10.0.0.9:10103",
    agent_key="lease-key",
    details={"node": "node-a", "holder": "holder", "holder_uid": "u1", "namespace": "hub"},
)


def leased(place=ON_CARD, spec=None, notebook=None, namespace="hub", **kubernetes):
    settings = load({"pools": POOLS, "kubernetes": kubernetes})
    grant = LeaseGrant(
        lease_id="a" * 32, state="starting", profile="p", vram_mib=2048 * bool(place), place=place
    )
    containers = [{"name": "notebook", **(notebook or {})}, *(spec or {}).get("containers", [])]
    given = {"metadata": {"name": "jupyter-s"}, "spec": {**(spec or {}), "containers": containers}}
    before = copy.deepcopy(given)
    pod = add_lease(given, grant, settings, OurImage("ours", pull_secrets=("s",)), namespace, 8888)
    assert given == before
    return pod


def variables(container):
    return {entry["name"]: entry.get("value") for entry in container["env"]}


def mounts(pod):
    return {m["mountPath"]: m for m in pod["spec"]["containers"][0]["volumeMounts"]}


def test_the_card_is_number_0_whatever_the_admin_set():
    pod = leased(notebook={"env": [{"name": "CUDA_VISIBLE_DEVICES", "value": "2,3"}]})
    assert variables(pod["spec"]["containers"][0])["CUDA_VISIBLE_DEVICES"] == "0"


def test_limits_reach_the_server_only_through_read_only_files():
    pod = leased()
    (init,), (notebook,) = pod["spec"]["initContainers"], pod["spec"]["containers"]
    limits = json.loads(variables(init)["FRACSPAWNER_LIMITS"])
    assert (limits["card_uuid"], limits["vram_mib"]) == (UUID, 2048)
    assert mounts(pod)["/opt/fracspawner"]["readOnly"]
    assert mounts(pod)["/etc/ld.so.preload"]["readOnly"]
    assert not {"LD_PRELOAD", "PYTHONPATH", "PATH"} & set(variables(notebook))
    assert pod["spec"]["terminationGracePeriodSeconds"] == 30
    assert "/dev/shm" in mounts(pod)
    assert ON_CARD.agent_key not in json.dumps(pod)


@pytest.mark.parametrize(
    ("preset", "visible", "runtime_class", "annotation", "mount"),
    [
        ("default-runtime", UUID, None, None, False),
        ("runtime-class", UUID, "nvidia", None, False),
        ("cdi", CDI_NAME, "nvidia", None, False),
        ("nri", "void", None, CDI_NAME, False),
        ("volume-mounts", "/var/run/nvidia-container-devices", None, None, True),
    ],
)
def test_each_way_of_giving_a_card(preset, visible, runtime_class, annotation, mount):
    pod = leased(card_access=preset)
    assert variables(pod["spec"]["containers"][0])["NVIDIA_VISIBLE_DEVICES"] == visible
    assert pod["spec"].get("runtimeClassName") == runtime_class
    assert pod["metadata"]["annotations"].get("nvidia.cdi.k8s.io/container.notebook") == annotation
    assert (f"/var/run/nvidia-container-devices/{UUID}" in mounts(pod)) == mount


def test_what_the_admin_wrote_stays():
    zones = [{"matchExpressions": [{"key": "z", "operator": "In", "values": [z]}]} for z in "ab"]
    spec = {
        "affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": zones}}, "podAffinity": {}},
        "tolerations": [{"key": "theirs", "operator": "Exists"}],
        "volumes": [{"name": "shm", "emptyDir": {}}],
        "initContainers": [{"name": "first"}],
        "terminationGracePeriodSeconds": 600,
        "runtimeClassName": "theirs",
    }
    hooks = {"preStop": {"exec": {"command": ["true"]}}, "postStart": {"sleep": {"seconds": 1}}}
    theirs = {"JUPYTER_CONFIG_PATH": "/theirs", "CUDA_MODULE_LOADING": "EAGER"}
    notebook = {
        "volumeMounts": [{"name": "shm", "mountPath": "/dev/shm/"}],
        "lifecycle": hooks,
        "env": [{"name": name, "value": value} for name, value in theirs.items()],
    }
    pod = leased(spec=spec, notebook=notebook, card_access="cdi")
    result, server = pod["spec"], pod["spec"]["containers"][0]
    pin = [{"key": "metadata.name", "operator": "In", "values": ["node-a"]}]
    terms = result["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
    assert terms == [{**zone, "matchFields": pin} for zone in zones]
    assert [t["key"] for t in result["tolerations"]] == ["theirs", "sku", "nvidia.com/gpu"]
    assert [c["name"] for c in result["initContainers"]] == ["first", "fracspawner"]
    assert (result["terminationGracePeriodSeconds"], result["runtimeClassName"]) == (600, "theirs")
    assert "/dev/shm" not in mounts(pod)
    assert server["lifecycle"] == hooks
    assert variables(server)["JUPYTER_CONFIG_PATH"] == "/theirs:/opt/fracspawner/config"
    assert variables(server)["CUDA_MODULE_LOADING"] == "EAGER"


def test_a_mount_in_the_way_fails_the_start():
    with pytest.raises(UserError, match=r"/etc/ld\.so\.preload"):
        leased(notebook={"volumeMounts": [{"name": "x", "mountPath": "/etc/ld.so.preload"}]})


@pytest.mark.parametrize("place", [None, ON_CARD])
def test_only_a_slice_and_a_container_that_requests_a_card_see_one(place):
    wants_all = {"env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]}
    whole = {"name": "whole", "resources": {"limits": {"nvidia.com/gpu": 1}}}
    spec = {"containers": [{"name": "side", **wants_all}, whole]}
    result = leased(place, spec, wants_all)["spec"]
    seen = {
        c["name"]: [e["value"] for e in c.get("env", []) if e["name"] == "NVIDIA_VISIBLE_DEVICES"]
        for c in result["containers"] + result["initContainers"]
    }
    own = UUID if place else "void"
    assert seen == {"notebook": [own], "side": ["void"], "fracspawner": ["void"], "whole": []}


def test_a_direct_pool_requests_its_resource_and_has_no_holder():
    wants_all = {"env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]}
    pod = leased(Place(pool="mig"), notebook=wants_all, card_access="runtime-class")
    (init,), (notebook,) = pod["spec"]["initContainers"], pod["spec"]["containers"]
    assert notebook["resources"]["limits"] == {"nvidia.com/mig-1g.5gb": "1"}
    assert not {"NVIDIA_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"} & set(variables(notebook))
    assert init["resources"] == {}
    assert "/etc/ld.so.preload" in mounts(pod)
    assert "ownerReferences" not in pod["metadata"]
    assert pod["spec"]["runtimeClassName"] == "nvidia"
    (term,) = pod["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
    assert term == {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["b"]}]}


def test_a_holder_owns_the_slices_of_its_own_namespace():
    assert [owner["uid"] for owner in leased()["metadata"]["ownerReferences"]] == ["u1"]
    assert "ownerReferences" not in leased(namespace="student1")["metadata"]


CRASHED = {"name": "notebook", "state": {"terminated": {"exitCode": 1, "message": "a\nno glibc\n"}}}
NO_VOLUME = unscheduled("pod has unbound immediate PersistentVolumeClaims")


@pytest.mark.parametrize(
    ("pod", "events", "pool", "after_s", "expected"),
    [
        (unscheduled(), [], "t4", 10, None),
        (unscheduled(), [], "t4", 20, ("1 Insufficient memory", True)),
        (unscheduled(), [], None, 9999, None),
        (NO_VOLUME, [], "t4", 9999, None),
        (unscheduled(), [], "mig", 50, None),
        (unscheduled(), [], "mig", 70, ("1 Insufficient memory", True)),
        (unscheduled(), [event("TriggeredScaleUp")], "mig", 800, None),
        (unscheduled(), [event("TriggeredScaleUp", -30, uid="other")], "mig", 800, None),
        (None, [], "t4", 0, ("its pod was deleted while it started", True)),
        (pod_with(phase="Failed", message="OutOfcpu."), [], "t4", 0, ("OutOfcpu", True)),
        (pod_with(containerStatuses=[CRASHED]), [], "t4", 0, ("no glibc", False)),
    ],
)
def test_judging_a_start(pod, events, pool, after_s, expected):
    settings = load({"pools": POOLS})
    trouble = judge(pod, events, settings.pools.get(pool), settings, START + after_s)
    assert (trouble and (trouble.why, trouble.elsewhere)) == expected


def test_a_crash_is_told_by_its_error_and_logged_in_full():
    output = "Traceback:\n  File x\nImportError: no zmq\n\nTry:\n    pip install jupyterlab\n"
    crashed = {"name": "notebook", "lastState": {"terminated": {"exitCode": 1, "message": output}}}
    trouble = judge(pod_with(containerStatuses=[crashed]), [], None, load({"pools": POOLS}), START)
    assert (trouble.why, trouble.output) == ("ImportError: no zmq", output)


def test_a_cpu_server_keeps_off_the_nodes_that_slices_go_to():
    taints = [{"key": "gpu-node", "operator": "Exists"}]
    cpu, sliced = (leased(place, tolerations=taints)["spec"] for place in (None, ON_CARD))
    assert taints[0] in sliced["tolerations"] and "tolerations" not in cpu
    assert "gpu.present" in json.dumps(cpu["affinity"])
    assert "gpu.present" not in json.dumps(sliced["affinity"])
