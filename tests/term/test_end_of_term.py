"""Archiving a course, copying it to the next term, and deleting what was never used."""

import pytest

from fracspawner.messages.labs import LabFilter
from fracspawner.messages.public import NewGrant
from fracspawner.messages.spawner import Options, Person
from fracspawner.messages.term import NewCopy
from fracspawner.service.admission import waiting
from fracspawner.service.api.money import grant
from fracspawner.service.courses import catalog, members
from fracspawner.service.labs import schedule, views
from fracspawner.service.term import archiving, copying, deleting
from fracspawner.store.tables import Alert, Base, Course, Fund, Role
from fracspawner.store.tables.lti import PlatformCourse
from fracspawner.store.tables.teams import Team
from tests.labs.classroom import ADMIN, Classroom, dl101, refusal_of
from tests.support.residents import PROFILES, Residents

QUOTA = {"weekly": 1, "from": "2025-09-08", "to": "2025-09-28"}


@pytest.fixture
def make_room(tmp_path):
    made = []

    def make(url=None, given=None, **terms):
        courses = {"dl101": dl101(3, quota=QUOTA, budget=20, fund="cs", **terms)}
        given = {"funds": {"cs": {"amount": 50}}, "courses": courses, **(given or {})}
        made.append(Classroom(tmp_path, given, url=url))
        return made[-1]

    yield make
    for room in made:
        room.close()


@pytest.fixture
def room(make_room):
    return make_room()


def archive(room):
    ended = room.on_course(archiving.archive)
    room.tick()
    return ended


def join_line(room, user, profile):
    return room.write(waiting.queue, Person(user=user), Options(profile=profile))


def test_archiving_ends_what_runs_waits_or_is_booked(room):
    room.schedule(start="2025-09-12T10:00", weekly_until="2025-09-19")
    paid, free = room.start("student1", "whole"), room.start("student2", "cpu")
    ticket = join_line(room, "student3", "small").lease_id
    told = room.on_course(archiving.closing)
    assert (told.servers, told.places_in_line, told.labs_to_cancel) == (1, 1, 2)
    assert archive(room).model_copy(update={"archived": None}) == told
    assert (room.lease(ticket).state, room.booked()) == ("ended", 0)
    assert room.status(paid).stop.warn
    room.wait(200)
    assert archive(room).labs_to_cancel == 0
    room.wait(100)
    assert room.lease(paid).end_message.endswith("Its course was archived.")
    room.go_to("2025-09-12T10:00")
    assert room.live_leases() == [free]
    assert room.statement("student1").lines[-1].amount == pytest.approx(-2 / 12, abs=1e-5)


def test_archiving_ends_a_lab_with_its_make_ups(room):
    lab = room.schedule()
    room.give_window(lab, "student1", start="2025-09-11T10:00", minutes=60)
    room.through("09:55", "10:05", "10:35")
    assert archive(room).labs_to_end == 1
    room.go_to("2025-09-11T10:00")
    assert (room.live_leases(), room.booked(), room.paid(kind="seat") > 0) == ([], 0, True)
    assert (room.paid(user="student1"), room.paid(user="student2")) == (0, 0.06)


def test_an_archived_course_starts_nothing_until_it_is_reopened(make_room):
    room = make_room(everyone=True)
    running = room.start("student1")
    archive(room)
    for user in ("student2", "instructor", "visitor"):
        assert room.refusal(user).reason == "forbidden_profile"
        assert room.refusal(user, course="dl101").reason == "archived"
        assert refusal_of(join_line, room, user, "small").reason == "forbidden_profile"
        assert [each.course for each in room.offer(user).courses] == [None]
    assert refusal_of(room.schedule).reason == "archived"
    assert room.lease(room.start("student3", "cpu")).course is None
    room.on_course(archiving.reopen)
    room.wait(600)
    assert room.lease(running).state == room.lease(room.start("student2")).state == "running"


def test_an_on_demand_server_of_an_archived_course_cannot_attach(make_room):
    room = make_room(given={"profiles": PROFILES})
    agents = Residents(room)
    home = room.start("student1", "large")
    archive(room)
    gate = agents.says(home, wants=True)
    assert (gate.state, room.lease(home).attachments.count) == ("refused", 0)


def test_the_settings_change_an_archived_course_only_once_it_is_reopened(room):
    archive(room)
    room.restart({"courses": {"dl101": dl101(4, quota=QUOTA, budget=30, fund="cs")}})
    assert len(room.on_course(members.students)) == 3
    room.on_course(archiving.reopen)
    assert len(room.on_course(members.students)) == 4


def copy(room, step=copying.copy, **wish):
    by = ["admin"] if step is copying.copy else []
    return room.on_course(step, NewCopy.model_validate({"id": "spring", **wish}), *by)


def test_a_copy_keeps_weekdays_and_local_times_and_has_no_students(make_room):
    room = make_room(time_zone="Europe/Berlin", assistants=["assistant"], groups=["autumn"])
    room.enrol("student1", ["Monday"])
    weekly = {"weekly_until": "2025-09-24", "section": "Monday", "staff": ["assistant"]}
    first, cancelled, _ = room.schedule_all(start="2025-09-10T12:05", **weekly)
    room.schedule(start="2025-09-12T10:00", hub_wide=True, by=ADMIN, hub_users=["visitor"])
    room.change(cancelled, schedule.cancel)
    room.through("09:55", "10:05", "10:15")
    room.change(first, schedule.end)
    archive(room)
    room.on_course(archiving.reopen)
    room.schedule(start="2025-09-24T12:05", section="Monday")
    preview = copy(room, copying.preview, weeks=22)
    assert room.read(lambda tx: tx.db.get(Course, "spring")) is None
    assert copy(room, weeks=22) == preview
    assert (preview.instructors, preview.assistants) == (["instructor"], ["assistant"])
    assert preview.notes == ["The hub groups of students are left out."]
    room.tick()

    labs = room.read(views.listing, ["spring"], LabFilter())
    assert [(f"{x.start:%a %F %H:%M}", x.minutes, x.seats) for x in labs] == [
        ("Wed 2026-02-11 11:05", 120, 1),
        ("Wed 2026-02-25 11:05", 120, 0),
    ]
    assert room.read(lambda tx: tx.all(Alert)) == []
    terms = room.read(lambda tx: tx.need(Course, "spring").terms)
    assert [str(row.until) for row in terms.quota] == ["2026-02-15", "2026-02-22", "2026-03-01"]
    assert (terms.groups, terms.fund, terms.budget_micro) == ([], "cs", 20_000_000)
    assert (
        room.on_course(members.students, course_id="spring"),
        room.paid(course_id="spring"),
    ) == ([], 0)

    room.enrol("student9", ["Monday"], course_id="spring")
    room.go_to("2026-02-11T11:05")
    assert set(room.servers()) == {"assistant", "student9"}


def test_a_copy_says_which_labs_it_leaves_out(make_room):
    room = make_room(profiles=["small", "half"])
    room.schedule(start="now", minutes=30)
    room.schedule(start="2025-09-12T10:00", hub_wide=True, by=ADMIN, hub_users=["visitor"])
    room.on_course(members.drop, "student3")
    room.schedule(start="2025-09-13T10:00", profile="half")
    room.schedule(start="2025-09-14T10:00", weekly_until="2025-09-21")
    room.on_course(catalog.edit, {"profiles": ["small"]})
    made = copy(room, weeks=0)
    assert [(lab.left_out or "")[:25] for lab in made.labs] == [
        "It would be in the past.",
        "It is for the whole hub. ",
        "dl101 offers no profile h",
        "",
        "",
    ]
    first, second = room.read(views.listing, ["spring"], LabFilter())
    assert first.series == second.series == first.id


def test_a_copy_needs_a_new_key_and_a_quota_that_is_not_over(room):
    assert refusal_of(copy, room, id="DL101").reason == "exists"
    room.go_to("2026-01-10T09:00")
    assert "on 2025-10-05. Give more weeks" in refusal_of(copy, room, weeks=1).message


def delete(room, course_id="spring"):
    room.on_course(deleting.delete_course, course_id=course_id)


def rows_about(tx, course_id):
    tables = [table for table in Base.metadata.tables.values() if "course_id" in table.c]
    return {
        t.name
        for t in tables
        if tx.db.execute(t.select().where(t.c.course_id == course_id)).first()
    }


def test_a_course_that_was_never_used_goes_with_all_that_it_had(make_room, database_url):
    room = make_room(database_url)
    copy(room, weeks=0)
    room.enrol("student9", course_id="spring")
    lab = room.schedule(course="spring")
    room.give_window(lab, "student9", extra_minutes=10)
    room.on_course(catalog.edit, {"budget": 0.01, "department": "Physics"}, course_id="spring")
    link = {"platform": "lms", "deployment": "", "context": "1", "title": "", "first_launch_at": 0}
    room.write(lambda tx: tx.add(PlatformCourse(course_id="spring", **link)))
    room.write(lambda tx: tx.add(Team(course_id="spring", name="Red", allowance=1)))
    room.tick()
    assert room.read(rows_about, "spring") >= {"labs", "members", "alerts", "teams"}
    delete(room)
    assert room.read(rows_about, "spring") <= {"changes"}
    room.at("10:05")
    assert room.servers() == {}
    copy(room)


@pytest.mark.parametrize("use", ["server", "grant"])
def test_a_course_that_was_used_is_kept(room, use):
    copy(room, weeks=0)
    room.on_course(members.enrol, "student9", Role.STUDENT, "staff", course_id="spring")
    if use == "server":
        room.run("student9", 0, "cpu")
    else:
        room.write(
            grant, "spring", NewGrant(user="student9", amount=1, why="A start"), "instructor"
        )
    refusal = refusal_of(delete, room)
    assert (refusal.reason, refusal.message.endswith("Archive it instead.")) == ("in_use", True)


def test_what_the_settings_name_is_deleted_only_once_they_do_not(room):
    def delete_fund():
        room.write(lambda tx: deleting.delete_fund(tx, tx.need(Fund, "cs")))

    assert refusal_of(delete, room, "dl101").reason == "in_settings"
    assert "has courses: dl101" in refusal_of(delete_fund).message
    room.restart({"courses": {"other": dl101()}})
    delete(room, "dl101")
    assert refusal_of(delete_fund).reason == "in_settings"
    room.restart({"funds": {}})
    delete_fund()
    assert room.read(lambda tx: ([c.id for c in tx.all(Course)], tx.all(Fund))) == (["other"], [])
