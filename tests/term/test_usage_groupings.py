"""Usage by pool, profile, hour, month and past department, and the ledger's CSV."""

import asyncio
import csv

import pytest

from fracspawner.errors import Refused
from fracspawner.messages.console import Days, UsageQuery
from fracspawner.messages.public import NewGrant, NewRefund
from fracspawner.service.api import money
from fracspawner.service.courses import catalog
from fracspawner.service.reporting import child_process, ledger_export, usage
from tests.labs.classroom import Classroom, dl101
from tests.support.world import DAY, HOUR, course


def column(world, by, field="credits", **query):
    rows = world.read(usage.report, UsageQuery(by=by, **query), None)
    return {row.name: getattr(row, field) for row in rows if getattr(row, field)}


def test_seats_refunds_and_running_servers_go_to_their_pool_and_profile(tmp_path, database_url):
    profiles = {"small": {"vram": "2GiB", "price": 0.12}, "half": {"vram": "1/2", "price": 1}}
    given = {"profiles": {**profiles, "big-cpu": {"price": 0.5}}, "courses": {"dl101": dl101(2)}}
    world = Classroom(tmp_path, given, url=database_url)
    refunded = world.run("student1", 600, "half")
    world.write(money.refund, "dl101", NewRefund(lease=refunded, why="x"), "instructor")
    world.schedule()
    world.through("10:00", "10:05", "12:05", "13:00")
    lab = world.paid()
    world.run("student1", HOUR, "big-cpu")
    world.start("student2", "half")
    world.wait(2 * HOUR)
    assert lab > 0.48
    assert column(world, "profile") == pytest.approx({"small": lab, "big-cpu": 0.5, "half": 2})
    assert column(world, "pool") == pytest.approx({"t4": lab + 2, "": 0.5})
    world.close()


def test_hours_and_months_follow_the_clocks(make_world):
    given = {"courses": {"dl101": course(time_zone="Europe/Berlin")}}
    world = make_world(given, now="2025-10-26T01:30+02:00")
    world.run("student1", 3 * HOUR)
    assert column(world, "hour", "slice_hours") == {
        "2025-10-26T01:00+02:00": 0.5,
        "2025-10-26T02:00+02:00": 1,
        "2025-10-26T02:00+01:00": 1,
        "2025-10-26T03:00+01:00": 0.5,
    }
    world.go_to("2025-12-31T23:00+01:00")
    world.run("student1", 3 * HOUR)
    assert column(world, "month") == {"2025-10": 0.36, "2025-12": 0.12, "2026-01": 0.24}
    assert column(world, "month", start="2025-10-27", end="2025-12-31") == {"2025-12": 0.12}
    with pytest.raises(Refused, match="by hour covers at most 366 days"):
        column(world, "hour", start="2024-01-01")


def test_a_change_of_department_leaves_the_past(make_world):
    courses = {"dl101": course(department="Typo"), "bio1": course(department="Biology")}
    world = make_world({"courses": courses})
    world.on_course(catalog.edit, {"department": "Computing"})
    world.run("student2", HOUR, course="bio1")
    lease = world.start("student1", course="dl101")
    world.wait(HOUR)
    world.on_course(catalog.edit, {"department": "Biology"})
    world.wait(2 * HOUR)
    world.release(lease)
    world.restart({"courses": {**courses, "dl101": course(department="Physics")}})
    lease = world.start("student1", course="dl101")
    world.wait(3 * HOUR)
    expected = {"Computing": 0.12, "Biology": 0.36, "Physics": 0.36}
    assert column(world, "department") == expected
    world.release(lease)
    assert column(world, "department") == expected
    assert column(world, "department", "slice_hours") == {
        "Computing": 1,
        "Biology": 3,
        "Physics": 3,
    }


def test_the_ledgers_csv_is_written_by_a_child_and_keeps_text_as_text(make_world):
    quota = [{"amount": 10, "until": "2026-06-01"}]
    terms = course(students=["=sum(a1)"], quota=quota, time_zone="Europe/Berlin")
    world = make_world({"courses": {"dl101": terms}})
    lease = world.run("=sum(a1)", HOUR)
    world.wait(DAY)
    world.write(money.refund, "dl101", NewRefund(lease=lease, why="-2+3;@x"), "instructor")
    world.write(money.grant, "dl101", NewGrant(user="=sum(a1)", amount=5, why="é"), "instructor")

    def in_child(course_id):
        work = (ledger_export.to_csv, course_id, Days())
        return asyncio.run(child_process.read(world.settings, world.now, *work))

    rows = list(csv.DictReader(in_child("dl101").decode("utf-8-sig").splitlines()))
    assert [(x["kind"], x["spent"], x["granted"], x["why"]) for x in rows] == [
        ("charge", "0.12", "", ""),
        ("refund", "-0.12", "", "'-2+3;'@x"),
        ("grant", "", "5", "é"),
    ]
    assert (rows[0]["user"], rows[0]["start"]) == ("'=sum(a1)", "2025-09-10T11:00:00+02:00")
    assert rows[2]["by"] == "instructor"
    assert world.read(ledger_export.to_csv, "dl101", Days(end="2025-09-10")).count(b"\n") == 2
    with pytest.raises(Refused, match="There is no course"):
        in_child("gone")
