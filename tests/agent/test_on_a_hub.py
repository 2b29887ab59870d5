"""An overrun, a stray, interference, an NVML error and a lost card, on a real hub.

The tests share one hub and its one card, and the last loses that card.
"""

import os
import textwrap

import pytest

from tests.agent.rig import Job
from tests.support.hub import Hub, StartError, ok, wait_for

SETTINGS = {
    "pools": {"t4": {"model": "Tesla T4", "vram": "15GiB", "max_cards": 1}},
    "profiles": {
        "cpu": {"name": "CPU only"},
        "small": {"pool": "t4", "vram": "2GiB", "compute": 25},
    },
    "sharing": {"overrun_grace": "10s", "alert_after": "3s"},
}
OPEN = "from fracspawner.agent.driver import Driver; gpu = Driver().open()\n"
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


def standing(hub, kind):
    alerts = ok(hub.service("GET", "alerts?standing=true"))
    return next((alert for alert in alerts if alert["kind"] == kind), None)


def status(hub, user):
    return ok(hub.service("GET", f"leases/{hub.lease(user)['id']}", user))


def without_the_library(hub, user, size_mib):
    """A detached process, as `setsid env -u LD_PRELOAD python ... &` makes in a terminal."""
    code = f"{OPEN}gpu.allocate({size_mib} << 20); import time; time.sleep(600)"
    script = f"""
        import os, subprocess, sys
        env = dict(os.environ)
        del env["LD_PRELOAD"], env["CUDA_VISIBLE_DEVICES"]
        subprocess.run(["setsid", "--fork", sys.executable, "-c", {code!r}], env=env)
    """
    with hub.kernel(user) as kernel:
        kernel.run(textwrap.dedent(script))


def test_a_slice_that_stays_over_its_ceiling_is_told_and_then_stopped(hub):
    hub.start("student1", profile="small")
    hub.start("student2", profile="small")
    without_the_library(hub, "student1", 5000)
    alert = wait_for(lambda: standing(hub, "overrun"))
    assert "student1 holds" in alert["message"]
    assert status(hub, "student1")["stop"]["reason"] == "overrun"
    assert hub.wait_for_lease("student1", "ended")["end_reason"] == "overrun"
    assert not hub.machine.cards[0].record().used_bytes
    assert hub.lease("student2")["state"] == "running"
    wait_for(lambda: not standing(hub, "overrun"))


def test_use_by_a_cpu_profile_is_named_and_taken_off_the_card(hub):
    whole_mib = hub.cards()[0]["leasable_mib"]
    hub.start("student1", profile="cpu")
    without_the_library(hub, "student1", 3996)
    wait_for(lambda: hub.cards()[0]["leasable_mib"] == whole_mib - 4096)
    assert "student1 (profile cpu)" in standing(hub, "outside")["message"]
    hub.stop("student1")
    wait_for(lambda: hub.cards()[0]["leasable_mib"] == whole_mib and not standing(hub, "outside"))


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
    assert (hub.cards()[0]["in_service"], hub.cards()[0]["used_mib"]) == (False, None)
    card.fail_nvml(0)
    wait_for(lambda: hub.cards()[0]["in_service"])
    assert hub.lease("student1")["state"] == "running"

    card.lose()
    assert hub.wait_for_lease("student1", "ended")["end_reason"] == "card_lost"
    assert "card_lost" in [alert["kind"] for alert in ok(hub.service("GET", "alerts"))]
    assert hub.cards() == []
    hub.start("student1", profile="cpu")
    assert hub.service_process() == service
