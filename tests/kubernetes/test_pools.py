"""Other accelerators than one NVIDIA card, and profiles that move on from a pool that is empty."""

import json
import shlex

import pytest

from tests.kubernetes.cluster.images import DRIVER_FOLDER, ROCM_FOLDER
from tests.kubernetes.cluster.node import AMD_DRA
from tests.kubernetes.cluster.tools import CHECKOUT, until
from tests.kubernetes.cluster.whole import GPU

STUDENTS = ["student31", "student32"]
pytestmark = pytest.mark.usefixtures("empty_hub")

ON_HIP = """
import ctypes, json
hip, MIB = ctypes.CDLL("libamdhip64.so"), 2**20
free, total, block = ctypes.c_size_t(), ctypes.c_size_t(), ctypes.c_void_p()
hip.hipMemGetInfo(ctypes.byref(free), ctypes.byref(total))
codes = [hip.hipMalloc(ctypes.byref(block), ctypes.c_size_t(n * MIB)) for n in (1500, 700)]
print(json.dumps([total.value // MIB, *codes]))
"""
ON_CUDA = """
import ctypes, uuid
cuda, count, raw = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.create_string_buffer(16)
assert cuda.cuInit(0) == cuda.cuDeviceGetCount(ctypes.byref(count)) == 0
for device in range(count.value):
    assert cuda.cuDeviceGetUuid(raw, device) == 0
    print(f"GPU-{uuid.UUID(bytes=raw.raw)}")
"""


def test_amd_slices_share_a_claim_with_ceilings_and_compute_units_of_their_own(hub, cluster):
    hub.control.kubectl("apply", "-f", CHECKOUT / "helm-values/dra-claim-template-amd.yaml")
    first, second = STUDENTS
    hub.ask_to_start(first, "amd", "jupyterlab")
    hub.start(second, "amd")
    assert "AMD Instinct MI210 (simulated)." in hub.wait_for_server(first)
    assert hub.holder_of(first)["metadata"]["uid"] == hub.holder_of(second)["metadata"]["uid"]
    (uuid,) = cluster.nodes["node-a"].claimable[AMD_DRA]
    given = {hub.shell(user, "echo -n $ROCR_VISIBLE_DEVICES $HSA_CU_MASK") for user in STUDENTS}
    assert given == {f"{uuid} 0:0-25", f"{uuid} 0:26-51"}
    on_rocm = f"LD_LIBRARY_PATH={ROCM_FOLDER}"
    with hub.kernel(first) as kernel:
        held = f"{ON_HIP}import sys; sys.stdout.flush(); sys.stdin.read()"
        code = f"""
            from subprocess import PIPE, Popen
            job = Popen(["env", {on_rocm!r}, "python3", "-c", {held!r}], stdin=PIPE, stdout=PIPE)
            print(job.stdout.readline().decode())
        """
        out_of_memory = 2
        assert json.loads(kernel.run(code)) == [2048, 0, out_of_memory]
        beside = hub.shell(second, f"env -i {on_rocm} $(which python3) -c {shlex.quote(ON_HIP)}")
        assert json.loads(beside) == [2048, 0, out_of_memory]
        assert hub.status(first)["memory"]["used_mib"] >= 1500

        def used_mib():
            return next(card["used_mib"] for card in hub.cards() if card["pool"] == "mi210")

        until("the agent to see it", lambda: 1500 <= (used_mib() or 0) < 2048, 60)
    assert hub.status(first)["problems"] == []


def test_an_npus_server_moves_on_to_the_pool_that_has_its_count_and_the_next_user_waits(hub):
    first, second = STUDENTS
    progress = hub.start(first, "npu")
    assert "Looking for a node with a free" in progress
    assert "Insufficient aws.amazon.com/neurondevice" in progress
    assert "Looking elsewhere." in progress
    assert (hub.lease(first)["pool"], hub.lease(first)["price"]) == ("npu", 2)
    assert len(hub.shell(first, "ls /dev/neuron*").split()) == 2
    assert hub.shell(first, f"find /etc/ld.so.preload {DRIVER_FOLDER} 2>/dev/null; true") == ""

    hub.ask_to_start(second, "npu")
    said = hub.progress(second)[-1]["message"]
    assert "). Nothing is free now, so you are number 1 in the line" in said
    line = hub.service("GET", f"users/{second}")["line"]
    hub.service("DELETE", f"leases/{line['lease_id']}", second)
    until("a second to be charged", lambda: hub.lease(first)["charged"])
    hub.stop(first)
    assert hub.ended_lease(first)["charged"] > 0


def test_two_cards_of_one_node_come_from_the_second_pool_and_go_together(hub, cluster):
    user = STUDENTS[0]
    until("earlier holders to go", lambda: not hub.holders())
    hub.start(user, "pair")
    assert "could get none. Waiting for a machine with 2 free GPUs" in hub.log()
    assert hub.lease(user)["pool"] == "t4"
    seen = hub.shell(user, f"python3 -c {shlex.quote(ON_CUDA)}").split()
    assert sorted(seen) == sorted(cluster.nodes["node-a"].devices[GPU])
    holders = {pod["metadata"]["name"] for pod in hub.holders()}
    assert len(holders) == 2, "and no placeholder"

    (further,) = holders - {hub.holder_of(user)["metadata"]["name"]}
    hub.control.call("DELETE", f"pods/{further}").raise_for_status()
    assert hub.ended_lease(user)["end_reason"] == "card_lost"


def test_a_lab_spills_over_from_a_pool_that_stays_empty(hub):
    course = {"id": "spill101", "instructors": ["instructor"], "budget": 10}
    hub.service("POST", "courses", json=course)
    for user in STUDENTS:
        hub.service("PUT", f"courses/spill101/members/{user}", "instructor", json={})
    new = {"start": "now", "minutes": 30, "profile": "spilling"}
    booked = hub.service("POST", "courses/spill101/labs", "instructor", json=new)
    lab = f"courses/spill101/labs/{booked['id']}"

    def split(view):
        return {part["pool"]: part["seats"] for part in view["split"]}

    def all_are_ready():
        seats = hub.service("GET", f"{lab}/seats", "instructor")["seats"]
        assert not [seat for seat in seats if seat["state"] == "failed"]
        return [(seat["state"], seat["pool"]) for seat in seats] == [("ready", "t4")] * 2

    try:
        assert split(booked["dates"][0]) == {"empty-for-lab": 2}
        until("both seats", all_are_ready)
        assert split(hub.service("GET", lab, "instructor")) == {"t4": 2}
        assert not [pod for pod in hub.holders() if "empty" in pod["metadata"]["name"]]
    finally:
        hub.service("POST", f"{lab}/end", "instructor", json={})
