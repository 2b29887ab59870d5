"""One real hub with both vendors' cards, from login to auto-stop, on AMD's runtime and bindings."""

import json

import pytest
from playwright.sync_api import expect

from tests.lab.driving import fact, open_panel, wait_until_ready
from tests.support import rocm
from tests.support.browser import card, chromium, log_in, start_server
from tests.support.hub import Hub, wait_for

GIB = 2**30
QUARTER = {"pool": "mi210", "vram": "2GiB", "compute": 25, "price": 3.6}
SETTINGS = {
    "pools": {
        "t4": {"model": "Tesla T4", "vram": "15GiB", "max_cards": 1},
        "mi210": {"vendor": "amd", "model": "AMD Instinct MI210", "vram": "16GiB", "max_cards": 1},
    },
    "profiles": {
        "cuda": {"pool": "t4", "vram": "2GiB", "compute": 25},
        "rocm": QUARTER,
        "brief": QUARTER | {"autostop": {"idle": "20s", "notice": "5s"}},
    },
    "admission": {"min_runtime": "5s"},
    "autostop": {"grace": "3s"},
    "courses": {"dl101": {"everyone": True, "quota": [{"amount": 10, "until": "2999-01-01"}]}},
}
OPEN_CARD = """
import os, sys, threading, time
sys.path.append({bindings!r})
from rocm.bindings import hip
print(hip.hipGetDeviceCount()[1], hip.hipMemGetInfo()[2])
"""
RUN_A_KERNEL = """
buffer = hip.hipMalloc(4096)[1]
def work():
    hip.hipMemset(buffer, 1, 4096)
    hip.hipDeviceSynchronize()
work()
print(os.getpid())
"""
# No cell runs, and it takes next to no CPU, so only the GPU shows that it works.
KEEP_WORKING = """
def train():
    while True:
        work()
        time.sleep(1)
threading.Thread(target=train, daemon=True).start()
"""
OTHER_VENDOR = """
import os, sys
sys.path.append({bindings!r})
for name in ("CUDA", "HIP", "ROCR"):
    os.environ.pop(name + "_VISIBLE_DEVICES", None)
from cuda.bindings import driver as cu
from rocm.bindings import hip
print(cu.cuInit(0)[0].name, hip.hipInit(0)[0].name)
"""
CHECK = """
import subprocess
command = [sys.executable, "-m", "fracspawner", "check", "--json", "--runs=0"]
print(subprocess.run(command, capture_output=True, text=True).stdout)
"""


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("path"), SETTINGS) as hub:
        yield hub


def with_bindings(code):
    return code.format(bindings=rocm.with_bindings({})["PYTHONPATH"])


def allocate(kernel, gib):
    return kernel.run(f"print(hip.hipMalloc({int(gib * GIB)})[0].name)")


def units_of_a_kernel(hub, kernel):
    """Those that reached the driver, for all of the process's queues."""
    [units] = set(hub.machine.amd_cards[0].queue_masks(int(kernel.run(RUN_A_KERNEL))))
    return units


def test_students_share_an_amd_card_beside_one_of_nvidias(hub):
    """It is one test, so that the wait for the idle stop passes while the rest is tried."""
    units = []
    for user, last_cell in (("busy", KEEP_WORKING), ("idle", "hip.hipMalloc(2**30)")):
        hub.start(user, profile="brief")
        with hub.kernel(user) as kernel:
            assert kernel.run(with_bindings(OPEN_CARD)) == f"1 {2 * GIB}"
            units.append(units_of_a_kernel(hub, kernel))
            kernel.run(last_cell)
    assert [len(each) for each in units] == [26, 26] and not units[0] & units[1]

    with chromium() as browser, log_in(browser, hub, "student") as page:
        expect(card(page, "rocm")).to_contain_text("MI210")
        start_server(page, "rocm")
        wait_until_ready(page)
        assert hub.lease("student")["card"] == hub.lease("busy")["card"]
        meets_the_ceiling(hub, "student")
        expect(page.locator(".fs-Status-vram")).to_contain_text("1.")
        panel = open_panel(page)
        expect(fact(panel, "Promised")).to_have_text("25% of the compute units")
        expect(panel.locator(".fs-Level")).to_have_text("Unknown")
        expect(panel).not_to_contain_text("Steady")
        assert page.errors == []
    wait_for(lambda: hub.lease("student")["refusals"], "the out-of-memory error to be reported")
    hub.stop("student")
    lease = hub.wait_for_lease("student", "ended")
    assert lease["charged"] > 0
    left = hub.account("student")["balances"]["dl101"]["remaining"]
    assert left == pytest.approx(10 - lease["charged"])

    hub.start("student", profile="cuda")
    with hub.kernel("student") as kernel:
        assert kernel.run(with_bindings(OTHER_VENDOR)) == "CUDA_SUCCESS hipErrorNoDevice"

    assert hub.wait_for_lease("idle", "ended", 240)["end_reason"] == "idle"
    assert hub.lease("busy")["state"] == "running"
    assert len(hub.machine.amd_cards[0].record().used_bytes) == 1


def meets_the_ceiling(hub, user):
    with hub.kernel(user) as first, hub.kernel(user) as second:
        assert first.run(with_bindings(OPEN_CARD)) == f"1 {2 * GIB}"
        assert second.run(with_bindings(OTHER_VENDOR)) == "CUDA_ERROR_NO_DEVICE hipSuccess"
        assert allocate(first, 1.25) == "hipSuccess"
        assert allocate(second, 1) == "hipErrorOutOfMemory"
        assert allocate(second, 0.25) == "hipSuccess"
        report = json.loads(first.run(CHECK))
    facts = {each["label"]: each["value"] for each in report["facts"]}
    assert report["title"] == "A slice of one AMD Instinct MI210 (simulated)", report
    assert facts["Your share"].startswith("26 of the card's 104 compute units")
    assert facts["Neighbours"].startswith("unknown: whether they slow")
