"""The service away, and the hub restarted or killed."""

import signal

import psutil
import pytest
from playwright.sync_api import expect

from tests.hub import classroom
from tests.hub.classroom import inside
from tests.support.browser import card, log_in, start_server
from tests.support.hub import Hub, StartError, running, wait_for


@pytest.fixture(scope="module")
def classroom_hub(tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("outages"), classroom.SETTINGS, light=True) as hub:
        yield hub


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["restart", "crash"])
def test_servers_leases_and_the_line_outlive_the_hub(hub, how):
    for user in ("student1", "student2"):
        hub.start(user, profile="small")
    kept = hub.wait_for_lease("student1", "running")
    hub.wait_for_lease("student2", "running")
    with pytest.raises(StartError, match="number 1"):
        hub.start("student3", profile="whole", wait=True)
    survivor, lost = (psutil.Process(inside(hub, u)["pid"]) for u in ("student1", "student2"))

    hub.halt(how)
    lost.kill()
    hub.boot()

    wait_for(lambda: hub.request("GET", "user/student1/").status_code == 200)
    assert inside(hub, "student1")["pid"] == survivor.pid
    hub.wait_for_lease("student2", "ended")
    assert hub.wait_for_lease("student1", "running")["id"] == kept["id"]
    assert hub.lease("student3")["state"] == "waiting"
    hub.stop("student1")
    assert not running(survivor)
    assert hub.wait_for_lease("student1", "ended")["charged"] > 0
    hub.wait_for_lease("student3", "held")
    hub.start("student3", profile="whole")


def test_without_the_service_only_the_free_profile_starts_and_is_adopted_later(hub, browser):
    hub.start("student4", profile="small")
    hub.wait_for_lease("student4", "running")
    with log_in(browser, hub, "student5", "hub/home") as page:
        # Any service that the hub starts again exits at once.
        settings = hub.folder / "state/settings.json"
        settings.rename(hub.folder / "aside")
        hub.service_process().kill()

        page.goto(f"{hub.url}hub/spawn")
        expect(page.locator("#frac-away")).to_be_visible()
        expect(card(page, "small")).to_have_count(0)
        start_server(page, "cpu")
        page.wait_for_url("**/user/student5/**")
    assert inside(hub, "student5")["env"]["CUDA_VISIBLE_DEVICES"] == ""
    with pytest.raises(StartError, match="cannot be reached just now"):
        hub.start("student6", profile="small")
    hub.stop("student4")

    (hub.folder / "aside").rename(settings)
    hub.restart()
    assert hub.wait_for_lease("student5", "running")["profile"] == "cpu"
    hub.wait_for_lease("student4", "ended")
    assert hub.account("student6")["leases"] == []
