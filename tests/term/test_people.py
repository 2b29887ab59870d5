"""Renames, deletions and merges, with a hub that the test plays."""

import pytest

from fracspawner.messages.people import MergeTarget
from fracspawner.messages.teams import TeamTerms
from fracspawner.service.api import people as routes
from fracspawner.service.billing import grants
from fracspawner.service.courses import teams
from fracspawner.service.people import accounts
from fracspawner.store.tables import Course, Entry, Lab, PersonRow
from tests.labs.classroom import refusal_of, today
from tests.support.world import HOUR
from tests.term.accounts import QUOTA, School


@pytest.fixture
def school(tmp_path, database_url):
    school = School(tmp_path, database_url)
    school.run("ada", HOUR)
    yield school
    school.close()


def grant(school, login, credits):
    school.on_course(
        grants.grant, PersonRow.login == login, credits * 10**6, None, "instructor", ""
    )


def test_a_rename_keeps_courses_spending_and_what_they_did_as_staff(school):
    lab_id = school.schedule(start=today("15:00"), staff=["instructor"])
    grant(school, "ada", 2)
    school.enrol("ada.king", ["B"])  # The next class list has her new login already.
    school.hub.rename(ada="ada.king", instructor="prof")
    school.follow()

    assert set(school.people()) == {"ada.king", "bea", "prof"}
    assert school.balance("ada.king").remaining == pytest.approx(11.88)
    assert (school.role("prof"), school.sections("ada.king")) == ("instructor", ["B"])
    assert set(school.seats(lab_id)) == {"ada.king", "bea", "prof"}
    assert school.read(lambda tx: tx.need(Lab, lab_id).scheduled_by) == "prof"
    assert school.read(lambda tx: tx.first(Entry, Entry.kind == "grant").by) == "prof"
    renames = {old["login"]: new["login"] for _, old, new in school.changes("person.renamed")}
    assert renames == {"ada": "ada.king", "instructor": "prof"}


def test_a_grant_that_is_repeated_after_a_rename_is_given_once(school):
    def give(login):
        whom = PersonRow.login == login
        school.on_course(grants.grant, whom, 2 * 10**6, None, "instructor", "", "the-key")

    give("ada")
    school.hub.rename(ada="ada.king")
    school.follow()
    give("ada.king")
    assert school.balance("ada.king").remaining == pytest.approx(11.88)


@pytest.mark.parametrize(("beas", "ends_in"), [([], "Red"), (["bea"], "Blue")])
def test_a_merge_keeps_one_team_and_says_which(school, beas, ends_in):
    for name, logins in (("Red", ["ada"]), ("Blue", beas)):
        school.on_course(teams.create, TeamTerms(name=name, allowance=1, members=logins))
    warnings = school.call(routes.preview_merge, "ada", MergeTarget(into="bea")).warnings
    assert ("leave the team Red for Blue" in warnings[-1]) == bool(beas)
    school.call(routes.merge_person, "ada", MergeTarget(into="bea"))
    assert school.read(lambda tx: teams.of_user(tx, "bea")["dl101"].name) == ends_in
    assert school.changes("person.merged") == [("staff", {"login": "ada"}, {"login": "bea"})]


def test_a_swap_made_while_the_service_was_down_is_seen_at_the_first_arrival(school):
    school.hub.rename(ada="instructor", instructor="ada")
    school.restart()
    school.arrive("instructor")
    assert (school.role("instructor"), school.role("ada")) == ("student", "instructor")
    assert (school.spent("instructor"), school.spent("ada")) == (0.12, 0)


def test_the_settings_still_drop_someone_by_their_former_login(school):
    school.hub.rename(ada="ada2", bea="bea2")
    school.follow()
    school.restart({"courses": {"dl101": {"students": ["bea2"], "quota": QUOTA}}})
    assert (school.role("ada2"), school.role("bea2")) == (None, "student")


def test_a_list_that_misses_someone_deletes_nobody(school):
    school.hub.rename(ada="ada2")
    school.hub.missed_once = {"ada2", "bea"}
    school.follow()
    assert (school.role("ada2"), school.role("bea")) == ("student", "student")


def test_a_deleted_user_is_marked_and_gets_no_seat_even_if_listed_again(school):
    lab_id = school.schedule(start=today("15:00"))
    del school.hub.made["ada"]
    school.follow()
    assert (school.people()["ada"].state, school.role("ada")) == ("deleted", None)
    assert set(school.seats(lab_id)) == {"bea"}

    school.enrol("ada")
    school.enrol("newcomer")
    assert set(school.seats(lab_id)) == {"bea", "newcomer"}
    assert [school.read(accounts.had_account, x) for x in ("ada", "newcomer")] == [True, False]

    school.hub.add("ada")
    school.arrive("ada")
    assert "ada" in school.seats(lab_id)
    assert school.balance("ada").remaining == 10


def test_a_new_account_with_an_old_login_inherits_nothing(school):
    grant(school, "ada", 2)
    school.hub.add("ada", "instructor")
    school.arrive("ada")
    school.arrive("instructor")
    people = school.people()
    assert people["ada"].courses == people["instructor"].courses == []
    (old,) = (name for name in people if name.startswith("ada (deleted"))
    assert (people[old].state, school.spent(old)) == ("deleted", 0.12)
    assert school.read(lambda tx: tx.first(Entry, Entry.kind == "grant").by) != "instructor"


def test_someone_enrolled_before_their_first_login_gets_their_place(school):
    school.enrol("cy")
    school.follow()
    assert school.people()["cy"].state == "no_account"
    school.hub.add("cy")
    school.arrive("cy")
    assert (school.people()["cy"].state, school.role("cy")) == ("active", "student")


def test_a_hub_that_lost_its_database_costs_nobody_their_courses(school):
    school.hub.made.clear()
    school.hub.add("root", "ada")
    school.arrive("ada")
    assert (school.spent("ada"), school.role("instructor")) == (0.12, "instructor")


def test_a_merge_gives_what_its_preview_said_and_keeps_the_totals(school):
    lab_id = school.schedule(start=today("11:00"), minutes=60)
    school.enrol("ada", ["A"])
    grant(school, "ada", 2)
    into_bea = MergeTarget(into="bea")
    school.go_to(today("10:55"))
    school.go_to(today("11:30"))
    assert refusal_of(school.call, routes.merge_person, "ada", into_bea).reason == "person_busy"
    school.go_to(today("12:30"))
    total = school.read(lambda tx: tx.need(Course, "dl101").spent)

    preview = school.call(routes.preview_merge, "ada", into_bea)
    assert "The hub still has the account ada" in preview.warnings[0]
    merged = school.call(routes.merge_person, "ada", into_bea)
    assert merged.courses == preview.courses
    assert (merged.former_logins, merged.courses[0].sections) == (["ada"], ["A"])
    assert school.balance("bea").remaining == pytest.approx(12 - 0.36)
    assert "ada" not in school.people()
    assert set(school.seats(lab_id)) == {"bea"}
    assert school.paid() * 10**6 == pytest.approx(total)
    assert refusal_of(school.call, routes.merge_person, "ada", into_bea).status == 404
    assert refusal_of(school.call, routes.merge_person, "bea", into_bea).status == 400
