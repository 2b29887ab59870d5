"""compose/ as it is shipped, run by Docker Compose. Only the hub's image is not built from it."""

import shutil

import pytest
import requests

from fracspawner import simulator
from tests.docker import images
from tests.docker.probes import OPEN_CARD, card_of, overrun_alert, process_without_library
from tests.kubernetes.cluster import tools
from tests.support.hub import Hub, ok

COMPOSE = "docker-compose=2.29.7"
PASSWORD = "a-password-that-is-long-enough-for-an-admin"


@pytest.fixture
def compose(engine, tmp_path):
    programs = tools.cached("compose", COMPOSE, lambda f: tools.conda_create(f / "env", COMPOSE))
    program = next(programs.glob("env/**/docker-compose"))
    folder = tmp_path / "compose"
    shutil.copytree(tools.CHECKOUT / "compose", folder, ignore=shutil.ignore_patterns(".env"))
    (folder / ".env").write_text(
        f"NOTEBOOK_IMAGE={images.NOTEBOOK}\nUSER_PASSWORD=for-students\nADMIN_PASSWORD={PASSWORD}\n"
    )
    engine.give_out(simulator.create(tmp_path / "cards", [simulator.Card(), simulator.Card()]))

    def run(*words):
        environment = {"DOCKER_HOST": engine.url, "HOME": str(tmp_path)}
        return tools.run(program, *words, cwd=folder, env=environment)

    with engine.network.entered():
        yield run
        print(run("logs", "--tail=150"))
        for name in engine.names():
            engine.client.remove_container(name, force=True)
        run("down", "--volumes")


def log_in_as_admin(folder):
    """A client of the hub, with a token that it got as a browser would."""
    hub = Hub(folder)
    hub.url = "http://127.0.0.1:8000/"
    with requests.Session() as browser:
        browser.trust_env = False
        tools.until("the hub", lambda: browser.get(f"{hub.url}hub/login").ok)
        form = {"username": "admin", "password": PASSWORD, "_xsrf": browser.cookies["_xsrf"]}
        browser.post(f"{hub.url}hub/login?next=/hub/home", form).raise_for_status()
        xsrf = {"X-XSRFToken": browser.cookies["_xsrf"]}
        made = browser.post(f"{hub.url}hub/api/users/admin/tokens", headers=xsrf)
    hub.token = ok(made)["token"]
    return hub


def wait_for_cards(hub):
    def ready():
        cards = hub.service("GET", "cards")
        return cards.ok and [card["state"] for card in cards.json()] == ["ready"] * 2

    tools.until("both cards", ready)


def test_a_slice_works_and_outlives_the_hubs_container(engine, compose, tmp_path):
    compose("up", "--detach", "--no-build")
    hub = log_in_as_admin(tmp_path)
    wait_for_cards(hub)
    hub.start("ada", profile="quarter")
    lease = hub.lease("ada")
    with hub.kernel("ada") as kernel:
        assert kernel.run(OPEN_CARD) == f"{card_of(hub, 'ada')['uuid']} {lease['vram_mib']}"

    def heartbeat():
        return ok(hub.request("GET", "user/ada/api/fracspawner/status", "ada"))["lease"]

    assert tools.until("a heartbeat", heartbeat)["profile"] == "quarter"

    compose("up", "--detach", "--no-build", "--force-recreate")
    wait_for_cards(hub)
    assert (hub.lease("ada")["id"], hub.lease("ada")["state"]) == (lease["id"], "running")
    with process_without_library(engine, "ada", lease["vram_mib"] + 1024):
        assert overrun_alert(hub, "ada")["leases"] == [lease["id"]]

    hub.stop("ada")
    assert hub.wait_for_lease("ada", "ended")["end_reason"] == "user"
    assert engine.names() == ["fracspawner-hub-1"]
