"""Renames and deletions through a real hub's API."""

import signal
import sys
from datetime import UTC, datetime, timedelta

import pytest

from tests.hub import environments
from tests.support.hub import Hub, StartError, ok, wait_for

SETTINGS = {
    "pools": {"t4": {"model": "Tesla T4", "vram": "15GiB"}},
    "profiles": {"cpu": {}, "small": {"vram": "2GiB", "price": 36}},
    "service": {"reconcile_every": "2s", "create_users": True},
    "courses": {
        "dl101": {
            "instructors": ["prof", "gone"],
            "students": ["ada", "bea", "cy", "dee", "eve"],
            "quota": [{"amount": 100, "until": "2999-01-01"}],
        }
    },
}
MEMBERS = "courses/dl101/members"


@pytest.fixture(scope="module", params=["installed", "5.5"])
def hub(request, tmp_path_factory):
    python = environments.hub_5() if request.param == "5.5" else sys.executable
    with Hub(tmp_path_factory.mktemp("hub"), SETTINGS, light=True, python=python) as hub:
        yield hub


def rename(hub, old, new):
    token = hub.token_of(old)
    ok(hub.api("PATCH", f"users/{old}", json={"name": new}))
    del hub._tokens[old]
    hub._tokens[new] = token


def delete(hub, login):
    ok(hub.api("DELETE", f"users/{login}"))
    hub._tokens.pop(login, None)


def member(hub, login):
    return next((x for x in ok(hub.service("GET", MEMBERS)) if x["name"] == login), None)


def test_a_running_server_outlasts_a_rename_and_can_be_stopped_by_staff(hub):
    hub.start("ada", profile="small")
    lease = hub.wait_for_lease("ada", "running")
    rename(hub, "ada", "ada.king")
    wait_for(lambda: member(hub, "ada.king"), "the rename to be followed")
    assert member(hub, "ada") is None
    assert (hub.lease("ada.king")["id"], hub.lease("ada.king")["state"]) == (lease["id"], "running")

    wait_for(lambda: hub.lease("ada.king")["charged"] > 0, "a second to be charged")
    rename(hub, "ada.king", "countess")
    ok(hub.service("POST", f"courses/dl101/leases/{lease['id']}/stop", json={"notice": False}))
    hub.wait_until_stopped("countess")
    assert hub.wait_for_lease("countess", "ended")["end_reason"] == "staff"
    assert member(hub, "countess")["spent"] > 0


def test_a_swap_while_the_service_is_down_is_seen_by_the_first_start(hub):
    ok(hub.service("POST", "courses/dl101/grants", json={"user": "bea", "amount": 7, "why": "A"}))
    for login in ("bea", "prof"):
        ok(hub.service("GET", "me", login))
    service = hub.service_process()
    service.send_signal(signal.SIGSTOP)
    try:
        for old, new in (("bea", "aside"), ("prof", "bea"), ("aside", "prof")):
            rename(hub, old, new)
    finally:
        service.kill()
    hub.wait_until_ready()
    hub.start("prof", profile="small")
    balance = hub.account("prof")["balances"]["dl101"]
    assert (balance["role"], balance["remaining"] > 100) == ("student", True)
    assert hub.service("GET", MEMBERS, "prof").status_code == 403
    assert hub.service("GET", MEMBERS, "bea").ok
    hub.stop("prof")


def test_a_start_straight_after_a_rename_has_the_course(hub):
    ok(hub.service("GET", "me", "cy"))
    rename(hub, "cy", "cyril")
    hub.start("cyril", profile="small")
    assert hub.lease("cyril")["course"] == "dl101"
    hub.stop("cyril")


def test_a_new_account_has_none_of_a_deleted_ones_rights(hub):
    """It is the newest user, so SQLite gives the new account the same id."""
    ok(hub.service("GET", MEMBERS, "gone"))
    delete(hub, "gone")
    assert hub.service("GET", MEMBERS, "gone").status_code == 403
    with pytest.raises(StartError, match="course"):
        hub.start("gone", profile="small")
    (old,) = (x for x in ok(hub.service("GET", MEMBERS)) if x["name"].startswith("gone"))
    assert (old["deleted"], old["dropped"], old["name"] != "gone") == (True, True, True)


def test_a_lab_creates_a_newcomer_and_not_a_deleted_user(hub):
    for login in ("dee", "eve"):
        ok(hub.service("PUT", f"{MEMBERS}/{login}", json={"sections": ["late"]}))
    ok(hub.service("GET", "me", "dee"))
    delete(hub, "dee")
    start = (datetime.now(UTC) + timedelta(minutes=2)).isoformat()
    wish = {"start": start, "minutes": 30, "profile": "small", "section": "late"}
    lab = ok(hub.service("POST", "courses/dl101/labs", json=wish))
    hub.wait_for_lease("eve", "running")

    def seated():
        seats = ok(hub.service("GET", f"courses/dl101/labs/{lab['id']}/seats"))["seats"]
        return {seat["user"] for seat in seats}

    wait_for(lambda: "dee" not in seated(), "the deleted user to lose the seat")
    assert hub.api("GET", "users/dee").status_code == 404
    assert member(hub, "dee")["deleted"]
