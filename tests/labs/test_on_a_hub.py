"""Labs on a real hub. A lab lasts half an hour, so these tests move its times in the database."""

import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from tests.support import needs
from tests.support.browser import chromium, log_in, start_button, wait_for_lab
from tests.support.hub import Hub, ok, wait_for

CLASS = [f"student{number}" for number in range(1, 9)]
SETTINGS = {
    "pools": {"t4": {"model": "Tesla T4", "vram": "15GiB", "max_cards": 1}},
    "profiles": {"cpu": {}, "eighth": {"vram": "1/8", "price": 0.12}, "half": {"vram": "1/2"}},
    "autostop": {"notice": "2s", "grace": "5s"},
    "service": {"reconcile_every": "2s"},
}
CONFIG = """
    import asyncio, os

    def refuse_the_unlucky(spawner):
        if os.path.exists(f"unlucky-{spawner.user.name}"):
            raise RuntimeError("the home could not be mounted")

    async def clear_up_slowly(spawner):
        if os.path.exists(f"unlucky-{spawner.user.name}"):
            await asyncio.sleep(1)

    c.Spawner.pre_spawn_hook = refuse_the_unlucky
    c.Spawner.post_stop_hook = clear_up_slowly
    c.Spawner.poll_interval = 1
"""


def course(students, **terms):
    quota = [{"amount": 10, "until": "2999-01-01"}]
    return {"instructors": ["instructor"], "students": students, "quota": quota, **terms}


class Lab:
    def __init__(self, hub, course_id="dl101", by="instructor", **wish):
        self.hub, self.by = hub, by
        wish = {"start": "now", "minutes": 30, "profile": "eighth", **wish}
        response = hub.service("POST", f"courses/{course_id}/labs", by, json=wish)
        assert response.status_code == 201, response.text
        self.booked = response.json()
        self.path = f"courses/{course_id}/labs/{self.booked['id']}"

    def call(self, method, path="", **body):
        return ok(self.hub.service(method, self.path + path, self.by, json=body or None))

    def seats(self):
        return {seat["user"]: seat for seat in self.call("GET", "/seats")["seats"]}

    def wait_until(self, state, *users):
        def reached():
            seats = self.seats()
            return all(seats[user]["state"] == state for user in users) and seats

        return wait_for(reached, f"{users} to be {state}", 600)

    def skip_to(self, column, in_s):
        """As if so much time had passed that its `start_at` or `end_at` is `in_s` from now."""
        (database,) = self.hub.folder.rglob("fracspawner.sqlite")
        with closing(sqlite3.connect(database, timeout=60)) as db, db:
            which = (self.booked["id"],)
            (at,) = db.execute(f"SELECT {column} FROM labs WHERE id = ?", which).fetchone()
            by_s = at - int(time.time()) - in_s
            for table, where, names in (
                ("labs", "id", "warm_at start_at end_at opens_at closes_at"),
                ("seats", "lab_id", "ready_at warm_since charged_until"),
            ):
                moves = ", ".join(f"{name} = {name} - {by_s}" for name in names.split())
                db.execute(f"UPDATE {table} SET {moves} WHERE {where} = ?", which)

    def wait_until_over(self, *users):
        for user in users:
            self.hub.wait_until_stopped(user)
        wait_for(lambda: not any(card["slices"] for card in self.hub.cards()), "empty cards")


def soon():
    return (datetime.now(UTC) + timedelta(minutes=9)).isoformat()


def remaining(hub, user):
    return hub.account(user)["balances"]["dl101"]["remaining"]


def materials(folder):
    git = [needs.program("git"), "-c", "user.name=instructor", "-c", "user.email=i@example.org"]
    (folder / "week1").mkdir(parents=True)
    notebook = '{"cells": [], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}'
    (folder / "week1" / "intro.ipynb").write_text(notebook)
    for step in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "Add week 1"]):
        subprocess.run([*git, *step], cwd=folder, check=True)
    return {"repo": str(folder)}


def test_eight_jupyterlab_servers_through_restarts_of_the_hub(tmp_path):
    courses = {"dl101": course(CLASS, materials=materials(tmp_path / "dl101"))}
    with Hub(tmp_path / "hub", {**SETTINGS, "courses": courses}) as hub:
        hub.start("student1", profile="cpu")
        with hub.kernel("student1") as kernel:
            kernel.run("open('notes.txt', 'w').write('from before the lab')")
        in_an_hour = (datetime.now(UTC) + timedelta(hours=1)).isoformat()
        lab = Lab(hub, start=in_an_hour, minutes=120, notebook="week1/intro.ipynb")
        assert (lab.booked["cost"], lab.booked["cards"]) == (2.08, 1)

        hub.halt()
        lab.skip_to("start_at", 590)
        hub.boot()
        seats = lab.wait_until("ready", *CLASS)
        assert all(hub.server(user)["ready"] for user in CLASS)
        assert [(card["slices"], card["simulated"]) for card in hub.cards()] == [(8, True)]
        assert hub.account("student1")["leases"][1]["end_reason"] == "lab_start"
        with hub.kernel("student1") as kernel:
            assert kernel.run("print(open('notes.txt').read())") == "from before the lab"
        with chromium() as browser, log_in(browser, hub, "student2", "hub/") as page:
            wait_for_lab(page)
            page.wait_for_selector(".jp-mod-current[title*='dl101/week1/intro.ipynb']")

        lab.skip_to("start_at", 0)
        wait_for(lambda: remaining(hub, "student8") == 9.76, "the seats to be charged")
        hub.restart(signal.SIGKILL)
        after = lab.wait_until("ready", *CLASS)
        for user in CLASS:
            assert after[user]["lease"] == seats[user]["lease"], hub.account(user)["leases"]

        hub.halt()
        lab.skip_to("end_at", -60)
        hub.boot()
        lab.wait_until_over(*CLASS)
        assert {hub.lease(user)["end_reason"] for user in CLASS} == {"lab_end"}
        assert {remaining(hub, user) for user in CLASS} == {9.76}
        detail = lab.call("GET")
        assert (detail["state"], detail["booked"]) == ("ended", 0)
        assert 1.92 < detail["cost"] <= 2.08


@pytest.fixture(scope="module")
def light_hub(tmp_path_factory):
    courses = {"dl101": course(CLASS[:3]), "ml201": course(["student4"], instructors=["other"])}
    settings = {**SETTINGS, "courses": courses}
    settings["service"] = {**SETTINGS["service"], "create_users": False}
    with Hub(tmp_path_factory.mktemp("labs"), settings, config=CONFIG, light=True) as hub:
        yield hub


@pytest.fixture
def hub(light_hub):
    yield light_hub
    for marker in light_hub.folder.glob("unlucky-*"):
        marker.unlink()
    for lab in ok(light_hub.service("GET", "labs")):
        path = f"courses/{lab['course']}/labs/{lab['id']}"
        if not light_hub.service("POST", f"{path}/end").ok:
            ok(light_hub.service("DELETE", path))
    wait_for(lambda: not ok(light_hub.service("GET", "labs")), "the labs to be over")
    light_hub.stop_all()
    wait_for(lambda: not any(card["slices"] for card in light_hub.cards()), "empty cards")


def test_it_ends_on_time_and_the_next_start_reuses_the_students_own_profile(hub):
    hub.start("student1", profile="half")
    hub.stop("student1")
    lab = Lab(hub, staff=["instructor"])
    lab.wait_until("ready", "instructor", *CLASS[:3])
    assert hub.lease("student1")["profile"] == "eighth"
    lab.skip_to("end_at", 4)
    lab.wait_until_over("instructor", *CLASS[:3])
    lease = hub.lease("instructor")
    assert lease["end_reason"] == "lab_end"
    assert lease["stopped"] >= lab.call("GET")["end"]
    hub.start("student1")
    assert hub.lease("student1")["profile"] == "half"


def test_a_crashed_server_comes_back_and_a_stopped_one_stays_stopped(hub):
    lab = Lab(hub)
    before = lab.wait_until("ready", *CLASS[:3])
    hub.stop("student2")
    psutil.Process(ok(hub.request("GET", "user/student1/", "student1"))["pid"]).kill()
    wait_for(lambda: lab.seats()["student1"]["lease"] != before["student1"]["lease"], "the crash")
    assert lab.wait_until("ready", "student1")["student2"]["state"] == "stopped"
    lab.call("POST", "/retry", users=["student2"])
    lab.wait_until("ready", "student2")


def test_a_failed_start_shows_its_reason_alerts_and_is_retried(hub):
    (unlucky := hub.folder / "unlucky-student3").touch()
    lab = Lab(hub, start=soon())
    assert "could not be mounted" in lab.wait_until("failed", "student3")["student3"]["reason"]
    alerts = "alerts?standing=true"
    (alert,) = wait_for(lambda: ok(hub.service("GET", alerts, "instructor")), "the alert")
    assert (alert["kind"], "1 seat failed" in alert["message"]) == ("lab_shortfall", True)
    unlucky.unlink()
    lab.call("POST", "/retry")
    lab.wait_until("ready", "student3")
    wait_for(lambda: lab.call("GET")["shortfall"] is None, "the alert to clear")


def test_one_whom_the_hub_does_not_know_gets_the_seat_at_first_login(hub):
    ok(hub.service("PUT", "courses/ml201/members/newcomer", json={}))
    with chromium() as browser:
        lab = Lab(hub, "ml201", "other", title="<b>Tensors</b>")
        lab.wait_until("absent", "newcomer")
        assert hub.api("GET", "users/newcomer").status_code == 404
        with log_in(browser, hub, "newcomer") as page:
            note = page.locator("#frac-seat").inner_text()
            assert "<b>Tensors</b> is on until" in note
            assert "costs 0.06 credits" in note
            page.screenshot(path=hub.folder / "seat.png")
            start_button(page).click()
            lab.wait_until("ready", "newcomer")


def test_a_hub_wide_lab_takes_every_user_of_the_hub(hub):
    hub.token_of("visitor")
    everyone = [user["name"] for user in ok(hub.api("GET", "users"))]
    lab = Lab(hub, by=None, hub_wide=True, profile="cpu")
    assert sorted(lab.wait_until("ready", *everyone)) == sorted(everyone)
    assert hub.service("POST", f"{lab.path}/end", "instructor").status_code == 403
    assert [each["id"] for each in ok(hub.service("GET", "users/visitor/labs", "visitor"))] == [
        lab.booked["id"]
    ]
    lab.call("POST", "/end")
    lab.wait_until_over(*everyone)


def test_a_terms_labs_through_the_rest_api(hub):
    first = datetime.now(UTC).replace(hour=10, minute=5, second=0, microsecond=0) + timedelta(2)
    wish = {"start": first.isoformat(), "minutes": 120, "profile": "eighth"}
    wish["weekly_until"] = str(first.date() + timedelta(weeks=2))
    preview = ok(hub.service("POST", "courses/dl101/labs/preview", "instructor", json=wish))
    lab = Lab(hub, **wish)
    assert lab.booked["cost"] == preview["cost"] == 2.34
    assert lab.call("POST", "/preview", minutes=60, following=True)["cost"] == 1.26
    assert lab.call("PATCH", title="Tensors")["minutes"] == 120
    assert lab.call("POST", "/extend", minutes=15)["minutes"] == 135
    assert lab.call("PUT", "/windows/student1", minutes=200)["windows"][0]["user"] == "student1"
    lab.call("DELETE", "/windows/student1")
    assert len(ok(hub.service("GET", "users/student1/labs", "student1"))) == 3
    assert ok(hub.service("GET", "labs", "other")) == []
    for user, path, status in (
        ("student1", lab.path, 403),
        ("other", lab.path, 403),
        ("other", lab.path.replace("dl101", "ml201"), 404),
        ("instructor", "courses/dl101/labs/" + "9" * 30, 404),
        ("student2", "users/student1/labs", 403),
    ):
        assert hub.service("GET", path, user).status_code == status
    refused = hub.service("POST", "courses/dl101/labs", "instructor", json={**wish, "minutes": 20})
    assert (refused.status_code, "minutes" in refused.json()["message"]) == (400, True)
    lab.call("DELETE", "?following=true")
    assert ok(hub.service("GET", "courses/dl101", "instructor"))["booked"] == 0
