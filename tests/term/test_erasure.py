"""Exporting and erasing a person, checked against every row of the database."""

import json

import pytest

from fracspawner.messages.public import NewGrant, StaffStop
from fracspawner.service.api import courses, money
from fracspawner.service.api import people as routes
from fracspawner.service.courses import catalog, typed_logins
from fracspawner.service.courses.permissions import Caller
from fracspawner.service.runtime import alerts
from fracspawner.store.tables import Course, Server
from fracspawner.store.transaction import Actor, Source
from tests.labs.classroom import refusal_of, today
from tests.store.contents import contents
from tests.support.world import HOUR
from tests.term.accounts import School

ZOE = Caller("zoë", (), in_person=True)


@pytest.fixture
def school(tmp_path, database_url):
    """zoë, once zed, has been a student's helper, a lab's host and a user of servers."""
    school = School(
        tmp_path, database_url, instructors=["instructor", "zed"], students=["bea", "zed.other"]
    )
    school.run("zed", HOUR, server_name="zed-own")
    school.hub.rename(zed="zoë")
    school.follow()
    wish = NewGrant.model_validate({"user": "bea", "amount": 1, "why": "Asked ZOË and zed.other"})
    school.call(money.add_grant, "dl101", wish, caller=ZOE)
    school.enrol("guest")
    note = {"user": "guest", "amount": 1, "why": "Quentin was ill", "key": "once"}
    school.call(money.add_grant, "dl101", NewGrant.model_validate(note))
    lease_id = school.start("bea")
    school.call(courses.stop_lease, "dl101", lease_id, StaffStop(why="Too big"), caller=ZOE)
    school.write(alerts.raise_alert, "overrun", lease_id, "The server of zed is over its ceiling.")
    school.schedule(start=today("11:00"), minutes=30, staff=["zoë"], title="With Zoë")
    for time in ("10:55", "11:10", "12:00"):
        school.go_to(today(time))
    yield school
    school.close()


def dump(url):
    return json.dumps(contents(url), ensure_ascii=False).replace("\\\\u00eb", "ë").lower()


def test_erasing_leaves_no_trace_of_the_name_and_every_total(school, database_url):
    def totals():
        return school.paid(), school.read(lambda tx: tx.need(Course, "dl101").spent)

    lease_id = school.start("zoë")
    cgroup = {"cgroup": "jupyter-zo-c3-ab.service"}
    school.write(lambda tx: setattr(tx.need(Server, lease_id), "processes", cgroup))
    assert refusal_of(school.call, routes.erase_person, "zoë").reason == "person_busy"
    school.release(lease_id)
    before = totals()
    assert dump(database_url).count("zoë") > 5

    preview = school.call(routes.preview_erasure, "zoë")
    assert ["hub still has" in x or "settings list" in x for x in preview.warnings] == [True] * 2
    school.call(routes.erase_person, "zoë")

    text = dump(database_url)
    assert "and zed.other" in text
    for name in ("zoë", "zed", "zo-c3"):
        assert name not in text.replace("zed.other", "")
    assert totals() == before
    assert school.people()[preview.becomes].state == "erased"
    assert school.spent(preview.becomes) > 0
    assert school.role(preview.becomes) is None
    assert refusal_of(school.call, routes.export_person, "zoë").status == 404


def test_notes_about_a_student_go_with_them(school, database_url):
    assert dump(database_url).count("quentin") == 2
    school.call(routes.erase_person, "guest")
    assert "quentin" not in dump(database_url)
    assert "guest" not in dump(database_url)


def test_a_login_that_is_also_a_word_of_ours_breaks_nothing(school):
    school.enrol("small")
    school.run("small", HOUR)
    preview = school.call(routes.erase_person, "small")
    assert "leases.profile" in preview.warnings[-1]
    assert school.lease(school.run("bea", HOUR)).profile == "small"


def test_the_export_has_their_rows_and_mentions_and_no_class_list(school):
    found = json.loads(school.call(routes.export_person, "zoë").content)
    tables = found["tables"]
    assert {"people", "members", "entries", "leases", "servers", "seats", "changes"} <= set(tables)
    assert tables["people"][0]["former_logins"] == ["zed"]
    assert "2025-09-10T09:00:00Z" in [lease["ready_at"] for lease in tables["leases"]]
    assert {"alerts.message", "labs.staff"} <= {each["column"] for each in found["mentions"]}
    assert '"bea"' not in json.dumps(found)
    assert len(school.changes("person.exported")) == 1


@pytest.mark.parametrize("login", ["student", "12"])
def test_erasing_leaves_roles_and_dates_in_the_record_alone(school, login):
    school.enrol(login)
    quota = [{"amount": 20, "until": "2025-12-19"}]
    school.write(
        lambda tx: catalog.edit(
            tx.acting_as(Actor(Source.STAFF, "instructor")), tx.course("dl101"), {"quota": quota}
        )
    )
    before = school.changes("member.enrolled"), school.changes("course.edited")
    assert login in json.dumps(before)
    becomes = school.call(routes.erase_person, login).becomes
    assert (school.changes("member.enrolled"), school.changes("course.edited")) == before
    assert "erased" in refusal_of(school.read, typed_logins.read_one, becomes).message
