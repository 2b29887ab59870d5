"""What a lease changes in a container that an admin has shaped. No engine is needed."""

from pathlib import Path

import pytest
from docker.types import DeviceRequest, HostConfig

from fracspawner.backends.docker.creation import LEASE_LABEL, add_lease
from fracspawner.messages.spawner import LeaseGrant, Place

GIB = 2**30
SLICE = {"vram_mib": 2048, "place": Place(pool="t4", card_uuid="GPU-1")}


def leased(grant=(), image=(), host=(), **arguments):
    grant = LeaseGrant(lease_id="a" * 32, state="starting", profile="p", **dict(grant))
    given = {"host_config": HostConfig("1.41", **dict(host)), **arguments}
    return add_lease(given, dict(image), grant, Path("/lease"))


@pytest.mark.parametrize(("grant", "cards"), [({}, []), (SLICE, [["GPU-1"]])])
def test_the_admins_ways_to_cards_are_taken_out_and_other_devices_stay(grant, cards):
    requests = [
        DeviceRequest(driver="cdi", device_ids=["example.org/fpga=0"]),
        DeviceRequest(driver="cdi", device_ids=["nvidia.com/gpu=all"]),
        DeviceRequest(driver="nvidia", device_ids=["0", "1"]),
        DeviceRequest(count=-1, capabilities=[["gpu"]]),
    ]
    given = {"device_requests": requests, "devices": ["/dev/nvidia0", "/dev/fuse"]}
    made = leased(grant, host=given, environment=["NVIDIA_VISIBLE_DEVICES=all"])
    host = made["host_config"]
    assert [each["DeviceIDs"] for each in host["DeviceRequests"]] == [
        ["example.org/fpga=0"],
        *cards,
    ]
    assert [each["PathOnHost"] for each in host["Devices"]] == ["/dev/fuse"]
    assert made["environment"]["NVIDIA_VISIBLE_DEVICES"] == ("GPU-1" if cards else "void")


def test_a_leases_limits_win_and_the_engine_never_starts_it_again():
    given = {"mem_limit": "8g", "mem_reservation": "4g", "nano_cpus": 8 * 10**9}
    given |= {"restart_policy": {"Name": "always"}, "shm_size": "4g"}
    host = leased(SLICE | {"cpu_milli": 500, "ram_mib": 1024}, host=given)["host_config"]
    assert host["Memory"] == host["MemorySwap"] == host["MemoryReservation"] == GIB
    assert host["CpuQuota"] / host["CpuPeriod"] == 0.5
    assert not {"NanoCpus", "RestartPolicy"} & host.keys()
    assert host["ShmSize"] == 4 * GIB


@pytest.mark.parametrize(
    ("entrypoint", "words"),
    [(None, ["tini", "--"]), ("sh -c 'a b'", ["sh", "-c", "a b"]), ([""], []), ("", [])],
)
def test_the_keeper_runs_the_admins_entrypoint_or_else_the_images(entrypoint, words):
    made = leased(image={"Entrypoint": ["tini", "--"]}, entrypoint=entrypoint)
    assert made["entrypoint"] == ["/opt/fracspawner/keeper", "--grace=30", "--", *words]


def test_the_images_variables_and_the_admins_labels_are_kept():
    image = {"Env": ["JUPYTER_CONFIG_PATH=/etc/theirs", "CUDA_MODULE_LOADING=EAGER"]}
    made = leased(SLICE, image, labels={"team": "vision"})
    assert made["environment"]["JUPYTER_CONFIG_PATH"] == "/etc/theirs:/opt/fracspawner/config"
    assert "CUDA_MODULE_LOADING" not in made["environment"]
    assert made["environment"]["TF_FORCE_GPU_ALLOW_GROWTH"] == "true"
    assert made["labels"] == {"team": "vision", LEASE_LABEL: "a" * 32}
