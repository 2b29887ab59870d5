"""One hub with the settings that other people's hubs have, and that the demo's has not."""

import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest
import requests

from fracspawner.messages.common import STAFF_SCOPE
from tests.hub.classroom import inside
from tests.support.hub import Hub, ok, wait_for

SETTINGS = {
    "pools": {"t4": {"model": "Tesla T4", "vram": "15GiB", "max_cards": 1}},
    "profiles": {
        "cpu": {},
        "brief": {"autostop": {"idle": "10s", "notice": "2s"}},
        "small": {"vram": "2GiB", "price": 0.12},
        "half": {"vram": "1/2", "price": 1},
    },
    "autostop": {"grace": "3s"},
    "service": {"reconcile_every": "2s"},
    "courses": {
        "dl101": {
            "instructors": ["instructor"],
            "students": ["student1", "student2", "host"],
            "quota": [{"amount": 10, "until": "2999-01-01"}],
        },
        "oauth": {"students": ["stale"]},
    },
}
CONFIG = """
import os, sys
from urllib.parse import quote
from fracspawner import settings

# The service alone goes through a link to the socket, so that a test can cut its way to the hub.
run_dir = settings.load(plan.settings).service.run_dir
socket, link = str(run_dir / "hub.socket"), str(run_dir / "hub.link")
c.JupyterHub.hub_bind_url = f"http+unix://{quote(socket, safe='')}"
if not os.path.lexists(link):
    os.symlink(socket, link)

def configure(c, source, configure=fracspawner.configure):
    configure(c, source)
    url = f"http+unix://{quote(link, safe='')}/hub/api"
    c.JupyterHub.services[-1]["environment"]["JUPYTERHUB_API_URL"] = url

fracspawner.configure = configure
c.JupyterHub.allow_named_servers = True
c.JupyterHub.load_roles = [
    {"name": "server", "scopes": ["inherit"]},
    {"name": "guest", "scopes": ["access:servers!user=host"], "users": ["student2"]},
    {"name": "sharer", "scopes": ["shares!user", "read:users:name"], "users": ["host"]},
]

def give_the_host_jupyter(spawner):
    if spawner.user.name == "host":
        spawner.cmd = [sys.executable, "-m", "jupyterhub.singleuser"]

c.Spawner.pre_spawn_hook = give_the_host_jupyter

class ExpiringLogins(c.JupyterHub.authenticator_class):
    async def authenticate(self, handler, data):
        open(f"logged-in-{data['username']}", "w").close()
        return await super().authenticate(handler, data)

    async def refresh_user(self, user, handler=None):
        return user.name != "stale" or os.path.exists("logged-in-stale")

c.JupyterHub.authenticator_class = ExpiringLogins
c.Authenticator.refresh_pre_spawn = c.Authenticator.auth_refresh_strict = True
"""
GRANT = {"user": "student1", "amount": 1, "why": "Good work."}


@pytest.fixture(scope="module")
def shared_hub(tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("any"), SETTINGS, config=CONFIG, light=True) as hub:
        yield hub


@pytest.fixture
def hub(shared_hub):
    yield shared_hub
    shared_hub.stop_all()


def as_server_of(hub, user):
    token = inside(hub, user)["env"]["JUPYTERHUB_API_TOKEN"]
    return {"Authorization": f"token {token}"}


@pytest.mark.parametrize("user", ["instructor", "admin"])
def test_a_token_that_inherits_is_not_staff_and_cannot_make_one_that_is(hub, user):
    hub.start(user, profile="cpu")
    headers = as_server_of(hub, user)
    refused = hub.service("POST", "courses/dl101/grants", headers=headers, json=GRANT)
    assert (refused.status_code, "server's token" in refused.text) == (403, True)
    assert hub.api("POST", f"users/{user}/tokens", headers=headers).status_code == 403
    assert not hub.api("PATCH", "users/student1", headers=headers, json={"admin": True}).ok
    assert ok(hub.service("GET", "me", headers=headers))["name"] == user
    own, servers = (ok(hub.api("GET", "user", user, headers=h))["scopes"] for h in ({}, headers))
    lost = {scope.partition("!")[0] for scope in {*own} - {*servers}}
    assert (
        {STAFF_SCOPE, "tokens"} <= lost <= {STAFF_SCOPE, "tokens", "admin:users", "admin:services"}
    )
    ok(hub.service("POST", "courses/dl101/grants", user, json=GRANT))


def test_an_older_server_loses_staff_rights_at_a_restart_and_a_revoked_token_ends_in_30_s(hub):
    hub.start("instructor", profile="cpu")
    headers = as_server_of(hub, "instructor")
    hub.halt()
    with closing(sqlite3.connect(hub.folder / "jupyterhub.sqlite")) as db, db:
        inherit = """UPDATE api_tokens SET scopes = '["inherit"]' WHERE note LIKE 'Server at %'"""
        assert db.execute(inherit).rowcount == 1
    hub.boot()
    refused = hub.service("POST", "courses/dl101/grants", headers=headers, json=GRANT)
    assert refused.status_code == 403

    # Heartbeats alone go on: the new service asks the hub about their token only once.
    beat = f"leases/{hub.lease('instructor')['id']}/heartbeat"
    ok(hub.service("POST", beat, headers=headers, json={"idle_s": 0}))
    for token in ok(hub.api("GET", "users/instructor/tokens"))["api_tokens"]:
        if token["note"].startswith("Server at"):
            ok(hub.api("DELETE", f"users/instructor/tokens/{token['id']}"))
    wait_for(lambda: hub.service("GET", "me", headers=headers).status_code == 401, "a refusal", 30)
    ok(hub.service("POST", beat, headers=headers, json={"idle_s": 0}))


def spawn_page(hub, user):
    with requests.Session() as browser:
        browser.trust_env = False
        browser.get(f"{hub.url}hub/login")
        login = {"username": user, "password": hub.password, "_xsrf": browser.cookies["_xsrf"]}
        page = browser.post(f"{hub.url}hub/login?next=/hub/spawn", data=login)
    assert 'id="frac-spawn"' in page.text
    return page.text


def test_admins_are_told_while_the_hub_is_out_of_reach_and_servers_stop_afterwards(hub):
    hub.start("student1", profile="small")
    stop, link = f"leases/{hub.lease('student1')['id']}/stop", hub.run_dir / "hub.link"
    warning = "so no server is stopped automatically"
    link.rename(cut := link.with_name("cut"))
    try:
        wait_for(lambda: warning in hub.log(), "the alert")
        wait_for(lambda: warning in spawn_page(hub, "admin"), "the alert on the page")
        assert warning not in spawn_page(hub, "student2")
    finally:
        cut.rename(link)
    wait_for(lambda: hub.service("GET", "alerts?standing=true").text == "[]", "it to clear")
    (alert,) = (a for a in ok(hub.service("GET", "alerts")) if a["kind"] == "hub_unreachable")
    assert "hub.link" in alert["message"]
    assert warning not in spawn_page(hub, "admin")
    ok(hub.service("POST", stop, "student1", json={}))
    hub.wait_until_stopped("student1")


def test_an_admins_start_is_free_unless_it_names_a_profile(hub):
    def profile_after_start(by=None, **request):
        ok(hub.api("POST", "users/student1/server", by, **request))
        wait_for(lambda: (hub.server("student1") or {}).get("ready"), "the server")
        profile = hub.lease("student1")["profile"]
        hub.stop("student1")
        return profile

    assert profile_after_start("student1", json={"profile": "small"}) == "small"
    for request in ({}, {"json": {}}, {"json": {"user_options": None}}):
        assert profile_after_start(**request) == "cpu"
    assert profile_after_start("student1") == "small"
    assert profile_after_start(json={"profile": "half"}) == "half"


def test_a_guest_cannot_move_a_server_to_a_dearer_slice_and_its_owner_can(hub):
    def ask(user, route, **body):
        return hub.request("POST", f"user/host/api/fracspawner/{route}", user, json=body)

    hub.start("host", profile="small")
    for refused in (
        ask("student2", "stop", then={"profile": "half"}, by_guest=False),
        ask("student2", "stop", then={"profile": "half"}, when="job_ends"),
        ask("student2", "line", profile="half"),
    ):
        assert (refused.status_code, refused.json()["reason"]) == (409, "forbidden")
    assert hub.lease("host")["state"] == "running"
    ok(ask("student2", "stop", then={"profile": "cpu"}, when="job_ends"))
    ok(ask("host", "stop", then={"profile": "half"}))
    assert hub.wait_for_lease("host", "running")["profile"] == "half"


def test_a_guest_who_may_start_a_shared_server_starts_the_free_profile(hub):
    path = "users/host/servers/shared"
    hub.start("host", "shared", profile="small")
    scopes = ["access:servers!server=host/shared", "start:servers!server=host/shared"]
    ok(hub.api("POST", "shares/host/shared", "host", json={"user": "student1", "scopes": scopes}))
    hub.stop("host", "shared")
    ok(hub.api("POST", path, "student1", json={"profile": "half"}))
    assert hub.wait_for_lease("host", "running")["profile"] == "cpu"
    hub.stop("host", "shared")


def test_a_seat_is_kept_for_a_login_that_has_expired(hub):
    wish = {"start": "now", "minutes": 30, "profile": "small"}
    assert ok(hub.service("POST", "courses/oauth/labs/preview", json=wish))["needs_fresh_login"]
    lab = f"courses/oauth/labs/{ok(hub.service('POST', 'courses/oauth/labs', json=wish))['id']}"

    def state():
        return ok(hub.service("GET", f"{lab}/seats"))["seats"][0]["state"]

    wait_for(lambda: state() in ("absent", "failed"), "the hub's refusal")
    assert (state(), ok(hub.service("GET", lab))["shortfall"]) == ("absent", None)
    assert 'id="frac-seat"' in spawn_page(hub, "stale")
    hub.start("stale")
    wait_for(lambda: state() == "ready", "the seat")
    ok(hub.service("POST", f"{lab}/end", json={}))


def test_a_server_that_never_reports_runs_while_the_hub_records_activity(hub):
    hub.start("student2", profile="brief")
    until = time.monotonic() + 15
    while time.monotonic() < until:
        activity = {"servers": {"": {"last_activity": datetime.now(UTC).isoformat()}}}
        ok(hub.api("POST", "users/student2/activity", json=activity))
        time.sleep(0.5)
    assert hub.lease("student2")["state"] == "running"
    assert hub.wait_for_lease("student2", "ended")["end_reason"] == "idle"


def test_users_with_no_name_are_passed_over(tmp_path):
    courses = {"all": {"everyone": True}, "some": {"groups": ["class"]}, **SETTINGS["courses"]}
    with Hub(tmp_path, {**SETTINGS, "courses": courses}, light=True) as hub:
        hub.token_of("away")
        ok(hub.api("POST", "groups/class", json={"users": ["away", "student1", "student2"]}))
        for user in ("student1", "student2"):
            hub.start(user, profile="cpu")
        # As the hub's Edit User does, in JupyterHub 6.1.1, when the name is left unchanged.
        for user in ("away", "student1"):
            hub.api("PATCH", f"users/{user}", json={"name": user})
        if None not in ok(hub.api("GET", "groups/class"))["users"]:
            pytest.skip("this JupyterHub stores no null name")

        lab = {"start": "now", "minutes": 30, "profile": "cpu"}
        for course, more, seats in (
            ("some", {}, 1),
            ("all", {}, 5),
            ("all", {"hub_wide": True}, 5),
        ):
            preview = ok(hub.service("POST", f"courses/{course}/labs/preview", json=lab | more))
            assert (preview["seats"], preview["needs_fresh_login"]) == (seats, False)
        assert hub.service("GET", "me", "away").status_code == 403
        hub.wait_for_lease("student1", "ended", 30)
        assert hub.lease("student2")["state"] == "running"
