"""An overrun, a stray, interference, an NVML error and a lost card, on a real hub.

The tests share one hub and its two cards, and the last loses the first card.
"""

import os
import textwrap

import pytest

from tests.agent.rig import Job
from tests.support.hub import Hub, StartError, ok, wait_for

SETTINGS = {
    "pools": {
        "t4": {"model": "Tesla T4", "vram": "15GiB", "max_cards": 1},
        "a10": {"model": "NVIDIA A10", "vram": "22GiB", "max_cards": 1},
    },
    "profiles": {
        "cpu": {"name": "CPU only"},
        "small": {"pool": "t4", "vram": "2GiB", "compute": 25},
        "rest": {"pool": "t4", "vram": "12800MiB", "compute": 75},
        "other": {"pool": "a10", "vram": "8GiB", "compute": 25},
    },
    "sharing": {"overrun_grace": "10s", "alert_after": "3s"},
}
LEASABLE_MIB = 15360 - 512
NAME = "<b>train</b>"
OPEN = "from fracspawner.agent.driver import Driver; gpu = Driver().open()\n"
LOAD_CODE = f"""
gpu.allocate(1800 << 20)
text = b".version 6.0 .global .align 4 .b8 table[{1172 << 20}]; .entry step()"
library = gpu.driver.create("cuLibraryLoadData", text, None, None, 0, None, None, 0)
gpu.driver.create("cuLibraryGetKernel", library, b"step")
"""
WORK = """
while True:
    for _ in range(10):
        gpu.launch(20_000_000)
    gpu.synchronize()
"""


@pytest.fixture(scope="module")
def shared_hub(tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("hub"), SETTINGS) as hub:
        yield hub


@pytest.fixture
def hub(shared_hub):
    yield shared_hub
    shared_hub.stop_all()


def standing(hub, kind, words=""):
    alerts = ok(hub.service("GET", "alerts?standing=true"))
    return next((a for a in alerts if a["kind"] == kind and words in a["message"]), None)


def t4(hub):
    return next((card for card in hub.cards() if card["pool"] == "t4"), None)


def status(hub, user):
    return ok(hub.service("GET", f"leases/{hub.lease(user)['id']}", user))


def without_the_library(hub, user, size_mib):
    """A detached process, started outside the slice on purpose."""
    code = f"with open('/proc/self/comm', 'w') as file: file.write({NAME!r})\n"
    code += f"{OPEN}gpu.allocate({size_mib} << 20); import time; time.sleep(600)"
    script = f"""
        import os, subprocess, sys
        env = dict(os.environ, FRACSPAWNER_LEAVE_SLICE="1")
        del env["LD_PRELOAD"]
        if not env["CUDA_VISIBLE_DEVICES"]:
            del env["CUDA_VISIBLE_DEVICES"]
        subprocess.run(["setsid", "--fork", sys.executable, "-c", {code!r}], env=env)
    """
    with hub.kernel(user) as kernel:
        kernel.run(textwrap.dedent(script))


def test_a_slice_without_the_library_is_told_and_then_stopped_on_any_card(hub):
    """Both processes land on the machine's first card, where student3 has no slice."""
    hub.start("student1", profile="small")
    hub.start("student2", profile="small")
    hub.start("student3", profile="other")
    causes = {
        "student1": "used the GPU without the slice library",
        "student3": "ran without the slice library, on a card that is not the slice's",
    }
    for user in causes:
        without_the_library(hub, user, 5000)
        alert = wait_for(lambda user=user: standing(hub, "overrun", user))
        stop = status(hub, user)["stop"]
        assert stop["reason"] == "overrun"
        for text in (alert["message"], stop["message"]):
            assert f'"{NAME}" (pid ' in text and causes[user] in text
    named = "student3 (whose slice is elsewhere)"
    wait_for(lambda: named in (standing(hub, "outside") or {}).get("message", ""))
    for user, cause in causes.items():
        ended = hub.wait_for_lease(user, "ended")
        assert ended["end_reason"] == "overrun" and cause in ended["end_message"]
    assert not hub.machine.cards[0].record().used_bytes
    assert hub.lease("student2")["state"] == "running"
    wait_for(lambda: not standing(hub, "overrun") and not standing(hub, "outside"))
    wait_for(lambda: t4(hub)["leasable_mib"] == LEASABLE_MIB)


def test_loaded_code_stops_a_slice_only_once_a_neighbour_needs_the_memory(hub):
    hub.start("student1", profile="small")
    hub.start("student2", profile="rest")
    with hub.kernel("student1") as kernel:
        kernel.run(OPEN + LOAD_CODE)
    wait_for(lambda: t4(hub)["leasable_mib"] == LEASABLE_MIB - 1024)
    assert (status(hub, "student1")["notices"], standing(hub, "overrun")) == ([], None)
    with hub.kernel("student2") as kernel:
        kernel.run(OPEN)
    assert "The card ran short" in wait_for(lambda: standing(hub, "overrun"))["message"]
    assert "The card ran short" in hub.wait_for_lease("student1", "ended")["end_message"]
    assert hub.lease("student2")["state"] == "running"
    wait_for(lambda: t4(hub)["leasable_mib"] == LEASABLE_MIB)


def test_use_by_a_cpu_profile_is_named_and_taken_off_the_card(hub):
    hub.start("student1", profile="cpu")
    without_the_library(hub, "student1", 3996)
    wait_for(lambda: t4(hub)["leasable_mib"] == LEASABLE_MIB - 4096)
    assert "student1 (profile cpu)" in standing(hub, "outside")["message"]
    hub.stop("student1")
    wait_for(lambda: t4(hub)["leasable_mib"] == LEASABLE_MIB and not standing(hub, "outside"))


def test_interference_raises_an_alert_and_closes_the_card_until_it_clears(hub):
    hub.start("student1", profile="small")
    strangers = [Job(hub.machine.environment(os.environ)) for _ in range(2)]
    try:
        for stranger in strangers:
            stranger.ask("work(kernel_ms=50)")
        with hub.kernel("student1") as kernel:
            kernel.send(OPEN + WORK)
            alert = wait_for(lambda: standing(hub, "interference"))
        for words in ("together: student1 (small)", "GPU work was student1", "outside any slice"):
            assert words in alert["message"]
        meter = status(hub, "student1")["meter"]
        assert (meter["level"], meter["cause"]) == ("noisy", "outside")
        with pytest.raises(StartError):
            hub.start("student2", profile="small")
    finally:
        for stranger in strangers:
            stranger.end()
    hub.stop("student1")
    wait_for(lambda: not standing(hub, "interference"))
    hub.start("student2", profile="small")


def test_an_nvml_error_closes_the_card_and_a_lost_card_ends_its_leases(hub):
    card, service = hub.machine.cards[0], hub.service_process()
    hub.start("student1", profile="small")
    card.fail_nvml()
    assert "Unknown Error" in wait_for(lambda: standing(hub, "card_error"))["message"]
    assert (t4(hub)["in_service"], t4(hub)["used_mib"]) == (False, None)
    card.fail_nvml(0)
    wait_for(lambda: t4(hub)["in_service"])
    assert hub.lease("student1")["state"] == "running"

    card.lose()
    assert hub.wait_for_lease("student1", "ended")["end_reason"] == "card_lost"
    assert "card_lost" in [alert["kind"] for alert in ok(hub.service("GET", "alerts"))]
    assert t4(hub) is None
    hub.start("student1", profile="cpu")
    assert hub.service_process() == service
