"""Today's service takes over a database that the release 7532341 wrote, and goes on from there."""

import asyncio
import json
import math
import sqlite3
from contextlib import closing

import pytest

from fracspawner.cli import main as command
from fracspawner.service.leases.line import IN_LINE
from fracspawner.store.tables import Lease
from tests.faults.checker import Checker
from tests.releases import archive, day
from tests.releases.campus import SETTINGS, Campus
from tests.releases.record import DATABASE, KEPT, answers_file

TIMES = [day.UPGRADE, "11:07", "16:00"]
REWORDED = {
    "it held more VRAM than its slice": "it used the GPU beyond its slice",
    "used up. Tell your": "used up. Only an admin can raise it, so tell your",
    "budget ran out.": "budget ran out. Only an admin can raise it.",
    "budget runs out then.": "budget runs out then. Only an admin can raise it.",
}
"""Sentences for people that have been changed on purpose."""
SOMETIMES_WRONG = {
    "You stopped your server.": "Your server stopped. The request came through the hub.",
    "was stopped because the lab ended. It was moved": "stopped. It was moved",
    "You asked for it to stop": "It was set to stop",
    "budget runs out then. Only an admin can raise": "fund runs out then. Only an admin can add to",
    "free now.": "free now. 1 of 2 cards is cordoned, which only an admin can undo.",
}
"""Words that the old release also used where they were untrue, and what is said there now."""
OUTSIDE = json.loads((KEPT / "outside.json").read_text())


def write_old_database(file):
    with closing(sqlite3.connect(file)) as database:
        database.executescript((KEPT / "database.sql").read_text(encoding="utf-8"))


def prepare(way, folder, request, tmp_path_factory):
    """Gives the URL of the database that the service is to open."""
    if way == "sqlite in place":
        write_old_database(folder / DATABASE)
        for name, text in OUTSIDE["files"].items():
            (folder / name).write_text(text)
        return None
    url = request.getfixturevalue("postgres").new_database() if "postgresql" in way else None
    backup, settings = folder / "backup", folder / "settings.yaml"
    write_old_database(backup)
    settings.write_text(json.dumps({"service": {"state_dir": str(folder), "database_url": url}}))
    restore = ["restore", str(backup), "--settings", str(settings)]
    if way == "postgresql in place":  # The old release makes the tables and fills them.
        release = archive.unpack(tmp_path_factory.mktemp("release"))
        archive.run_python(release, "-m", "fracspawner", *restore)
    else:
        assert command(restore) == 0
    return url


class CheckedCampus(Campus):
    check = None

    def audit(self):
        self.check = self.check or Checker(slices_per_card=SETTINGS["admission"]["slices_per_card"])
        self.service.runner.read_now(lambda tx: self.check(tx.db.connection()))

    def keep_pages_open(self):
        """The old release took everyone in the line to be present."""
        in_line = self.service.runner.read_now(lambda tx: tx.all(Lease, IN_LINE))
        for lease in in_line:
            self.service.activity.presence.note(lease.user, math.inf)

    async def go_to(self, time, step_s=None):
        self.audit()
        self.keep_pages_open()
        await super().go_to(time, step_s)
        self.audit()


@pytest.fixture(scope="module", params=["sqlite in place", "sqlite restored"])
def way(request):
    return request.param


@pytest.fixture(scope="module")
def answers(way, request, tmp_path_factory):
    """What today's routes answer, by time and route. The checker holds at each step."""
    folder = tmp_path_factory.mktemp("state")
    url = prepare(way, folder, request, tmp_path_factory)

    async def go_on():
        campus = CheckedCampus(folder, day.UPGRADE, url)
        campus.set_outside(OUTSIDE)
        await campus.boot()
        try:
            return {time: found async for time, found in day.afternoon(campus)}
        finally:
            await campus.halt()

    return asyncio.run(go_on())


def differences(old, new, where):
    """Each place where `new` departs from `old`. It may have more fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            yield from differences(value, new.get(key, "(missing)"), f"{where}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for number, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{where}[{number}]")
    elif old != new and not is_corrected(old, new, where):
        yield f"{where}: was {old!r}, is {new!r}"


def is_corrected(old, new, where):
    if where.endswith(".seat_charged"):  # It counted the warm-up, and again at each restart.
        return None not in (old, new) and 0 <= new < old
    return isinstance(old, str) and new in (old.replace(*pair) for pair in SOMETIMES_WRONG.items())


@pytest.mark.parametrize("time", TIMES)
def test_the_routes_answer_as_the_old_release_did(answers, time):
    text = answers_file(KEPT, time).read_text(encoding="utf-8")
    for before, now in REWORDED.items():
        text = text.replace(before, now)
    old = dict(map(json.loads, text.splitlines()))
    found = list(differences(old, answers[time], time))
    assert not found, "\n".join(found)


def history(answers, time, user):
    """The user's leases, oldest first: each one's profile, and its state or else why it ended."""
    return [
        (each["profile"], each["end_reason"] if each["state"] == "ended" else each["state"])
        for each in reversed(answers[time][f"users/{user}"]["leases"])
    ]


def test_a_seat_is_shown_once_and_without_its_warm_up(answers):
    def shown(user):
        return [lease["seat_charged"] for lease in answers["16:00"][f"users/{user}"]["leases"]]

    assert shown("classmate")[:2] == [0.15, 0.2]
    assert shown("own-window")[:2] == [0.133333, 0]


def test_the_held_slice_is_claimed(answers):
    [held], [running] = (answers[time]["users/held"]["leases"] for time in TIMES[:2])
    assert (held["state"], running["state"]) == ("held", "running")
    assert (held["id"], held["card"]) == (running["id"], running["card"])


def test_the_line_keeps_its_order(answers):
    line = ["urgent", "first", "second"]
    assert [answers["11:07"][f"users/{user}"]["line"]["position"] for user in line] == [1, 2, 3]
    lapses = [answers["16:00"][f"users/{user}"]["leases"][0]["stopped"] for user in line]
    assert lapses == sorted(set(lapses))


@pytest.mark.parametrize(
    ("user", "before", "after"),
    [
        ("warned", ("small", "running"), [("small", "staff")]),
        ("drained", ("whole", "running"), [("whole", "staff")]),
        ("timed", ("timed", "running"), [("timed", "max_runtime")]),
        ("nearly-broke", ("dear", "running"), [("dear", "credits")]),
        ("broke", ("small", "running"), [("small", "credits")]),
        ("job", ("small", "running"), [("small", "user"), ("cpu", "running")]),
        ("changing", ("small", "stopping"), [("small", "user"), ("custom", "running")]),
        ("starting", ("small", "starting"), [("small", "running")]),
        ("in-the-way", ("guest", "running"), [("guest", "lab_start")]),
        ("restarted", ("cpu", "running"), [("cpu", "lab_start"), ("seat", "lab_end")]),
        ("seated", ("seat", "running"), [("seat", "lab_end")]),
        ("late", ("seat", "held"), [("seat", "lab_end")]),
        ("stepped-out", ("seat", "waiting"), [("seat", "lab_end")]),
    ],
)
def test_what_was_foreseen_happens(answers, user, before, after):
    *past, last = history(answers, day.UPGRADE, user)
    assert last == before
    assert history(answers, "16:00", user) == past + after


def test_the_labs_end_and_next_week_s_stays_booked(answers):
    def states(time):
        labs = [found["lab"] for route, found in answers[time].items() if route.endswith("/seats")]
        return [lab["state"] for lab in sorted(labs, key=lambda lab: lab["start"])]

    assert states(day.UPGRADE) == ["ended", "running", "scheduled", "scheduled"]
    assert states("16:00") == ["ended", "ended", "ended", "scheduled"]
