"""On one machine with both vendors, a server's programs find its own cards and no other."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.hub import Hub, ok

JOB = Path(__file__).with_name("hip_job.py")
SETTINGS = {
    "pools": {"t4": {}, "mi210": {"vendor": "amd"}},
    "profiles": {
        "cpu": {},
        "cuda": {"pool": "t4", "vram": "2GiB"},
        "hip": {"pool": "mi210", "vram": "2GiB", "compute": 25},
        "two-cuda": {"pool": "t4", "dedicated": True, "cards": 2},
        "two-hip": {"pool": "mi210", "dedicated": True, "cards": 2},
    },
}
TUTORIAL = {"CUDA_VISIBLE_DEVICES": "0", "ROCR_VISIBLE_DEVICES": "0,1", "HSA_CU_MASK": ""}


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("both"), SETTINGS, light=True) as hub:
        yield hub


@pytest.mark.parametrize(
    ("profile", "changes", "expected"),
    [
        ("cpu", TUTORIAL, {"amd": 0, "nvidia": 0}),
        ("cuda", TUTORIAL, {"amd": 0, "nvidia": 1}),
        ("hip", TUTORIAL, {"amd": 1, "nvidia": 0, "mib": 2048, "units": 26}),
        ("two-cuda", {}, {"amd": 0, "nvidia": 2}),
        ("two-hip", {}, {"amd": 2, "nvidia": 0, "mib": 65520, "units": 104}),
    ],
)
def test_a_server_finds_only_its_own_cards(hub, profile, changes, expected):
    hub.start(profile, profile=profile)
    try:
        environment = ok(hub.request("GET", f"user/{profile}/"))["env"] | changes
        # Through a child whose environment has lost the libraries, as with a `kernel.json`.
        command = ["env", "-u", "LD_PRELOAD", sys.executable, JOB, "64"]
        seen = json.loads(subprocess.check_output(command, env=environment, input=b""))
        assert {key: seen[key] for key in expected} == expected
    finally:
        hub.stop(profile)
