"""The limits, variables and devices with which a server gets an AMD card."""

import os
import pwd
from pathlib import Path
from types import SimpleNamespace

import pytest
from docker.types import DeviceRequest, HostConfig

from fracspawner import slice as slices
from fracspawner.backends.docker.creation import add_lease
from fracspawner.backends.local import amd_devices
from fracspawner.backends.local.amd_devices import DeviceFile
from fracspawner.backends.local.systemd import FracSystemdSpawner
from fracspawner.errors import UserError
from fracspawner.messages.spawner import LeaseGrant, OtherCard, Place
from fracspawner.slice import limits

AMD = {"card_uuid": "GPU-00000000000000ab", "vram_mib": 64, "vendor": "amd"}
GROUP = 1
"""One that every system has, and that `nobody` is not in."""
DEVICES = [DeviceFile(path, Path(path), GROUP) for path in ("/dev/kfd", "/dev/dri/renderD129")]


def grant_of(**place):
    place = Place(pool="p", card_uuid="GPU-1", **place) if place else None
    return LeaseGrant(lease_id="a" * 32, state="starting", profile="p", vram_mib=64, place=place)


def test_limits_survive_their_file():
    given = slices.Limits(**AMD, compute_units="0-15,32,40-41")
    assert limits.parse(limits.render(given, "counters")) == (given, "counters")


@pytest.mark.parametrize(
    "wrong",
    [
        *({"compute_units": text} for text in ("", "3-1", "0-7,7-9", "0x3", "1,", "1\nend", 4)),
        {"vendor": "intel"},
        {"vendor": "nvidia", "compute_units": "0-3"},
        {"burst": True},
        {"on_demand": True},
    ],
)
def test_limits_that_amds_runtime_would_ignore_are_refused(wrong):
    with pytest.raises(slices.SliceError, match=list(wrong)[-1]):
        slices.Limits(**AMD | wrong)


def container(grant, devices=()):
    host = HostConfig(
        "1.41",
        devices=["/dev/kfd", "/dev/dri", "/dev/fuse"],
        device_requests=[DeviceRequest(driver="cdi", device_ids=["amd.com/gpu=all"])],
        group_add=["staff"],
    )
    given = {"host_config": host, "environment": ["AMD_VISIBLE_DEVICES=all"]}
    made = add_lease(given, {}, grant, Path("/lease"), devices=devices)
    assert made["environment"]["AMD_VISIBLE_DEVICES"] == "void"
    return made, [each["PathOnHost"] for each in made["host_config"]["Devices"]]


def test_a_container_has_its_own_amd_card_and_none_of_the_admins():
    made, devices = container(grant_of(vendor="amd", compute_units="4-7"), DEVICES)
    assert devices == ["/dev/fuse", "/dev/kfd", "/dev/dri/renderD129"]
    assert made["host_config"]["GroupAdd"] == ["staff", str(GROUP)]
    assert made["host_config"]["DeviceRequests"] == []
    assert made["environment"]["HSA_CU_MASK"] == "0:4-7"
    assert "XLA_PYTHON_CLIENT_ALLOCATOR" not in made["environment"], "that names CUDA's pools"


@pytest.mark.parametrize("place", [{}, {"vendor": "nvidia"}])
def test_no_other_container_can_compute_on_an_amd_card(place):
    assert container(grant_of(**place))[1] == ["/dev/dri", "/dev/fuse"]


def test_a_container_with_several_nvidia_cards_has_them_all_and_no_library():
    made, _ = container(grant_of(other_cards=[OtherCard(card_id="b", card_uuid="GPU-2")]))
    assert [x["DeviceIDs"] for x in made["host_config"]["DeviceRequests"]] == [["GPU-1", "GPU-2"]]
    assert made["environment"]["CUDA_VISIBLE_DEVICES"] == "0,1"
    assert "preload" not in str(made["host_config"]) and "--slice" not in str(made["entrypoint"])


def test_an_account_outside_the_devices_group_is_told_which_to_join():
    with pytest.raises(UserError, match=r"nobody cannot open /dev/kfd.*add it to the group"):
        amd_devices.require_access(DEVICES, pwd.getpwnam("nobody").pw_uid)
    own = [DeviceFile("/dev/kfd", Path("/dev/kfd"), pwd.getpwuid(os.getuid()).pw_gid)]
    amd_devices.require_access(own, os.getuid())


def test_a_unit_is_given_the_devices_group_beside_the_admins(monkeypatch):
    monkeypatch.setattr(amd_devices, "of_lease", lambda _: DEVICES)
    spawner = SimpleNamespace(unit_extra_properties={"SupplementaryGroups": "staff"})
    properties = FracSystemdSpawner._groups(spawner, grant_of(vendor="amd"))
    assert properties == {"SupplementaryGroups": f"staff {GROUP}"}
