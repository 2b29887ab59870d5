"""Teams: their shared allowance, their members, and making them from a list."""

import pytest
from sqlalchemy import select

from fracspawner.errors import Refused
from fracspawner.messages.public import NewGrant, NewRefund, NewWithdrawal, Page
from fracspawner.messages.teams import TeamList, TeamTerms
from fracspawner.service.admission import attaching
from fracspawner.service.api import money
from fracspawner.service.courses import catalog, members, team_lists, teams
from fracspawner.service.reporting import outlook
from fracspawner.service.reporting.teams import views
from fracspawner.store.tables import Change, Course, Role
from fracspawner.store.transaction import Actor, Source
from tests.service.test_money import QUOTA, at_once, grant, refund, withdraw
from tests.service.test_on_demand import resize
from tests.support.residents import PROFILES, Residents
from tests.support.world import DAY, HOUR, MINUTE, at, course

RED = ["student1", "student2"]


def terms(name="Red", allowance=0.6, members=RED):
    return TeamTerms.model_validate({"name": name, "allowance": allowance, "members": members})


def change(world, name="Red", **given):
    wanted = terms(name, **given)
    world.on_course(lambda tx, found: teams.edit(tx, found, teams.named(tx, found, name), wanted))


def shown(world):
    found = world.on_course(lambda tx, found: views(tx, found, teams.of_course(tx, found)))
    return {team.name: team for team in found}


def use(world, name="Red"):
    return {member.name: member.spent for member in shown(world)[name].members}


@pytest.fixture
def with_team(make_world):
    def make(allowance=0.6, given=None, **course_terms):
        courses = {"dl101": course(**{"quota": QUOTA, **course_terms})}
        world = make_world({"courses": courses, **(given or {})})
        world.on_course(teams.create, terms(allowance=allowance))
        return world

    return make


def test_a_member_chooses_who_pays(with_team):
    world = with_team(budget=5)
    world.run("student1", HOUR)
    lease = world.run("student1", 2 * HOUR, team_pays=True)
    assert world.balance("student1").remaining == world.statement("student1").balance == 1.08
    assert (shown(world)["Red"].remaining, use(world)) == (0.36, {"student1": 0.24, "student2": 0})
    assert (world.lease(lease).team, world.balance("instructor").remaining) == ("Red", 4.64)
    assert world.refusal("student3", team_pays=True).reason == "no_team"
    assert world.lease(world.start("student3", "cpu", team_pays=True)).state == "running"


@pytest.mark.parametrize("quota", [QUOTA, []])
def test_members_who_spend_at_once_stop_together_with_notice(with_team, quota):
    world = with_team(quota=quota)
    first = world.start("student1", team_pays=True)
    world.wait(HOUR)
    second, own = world.start("student2", team_pays=True), world.start("student3")
    assert world.lease(first).paid_until.timestamp() == at("2025-09-10T12:00")
    world.wait(2 * HOUR - MINUTE)
    status = world.status(first)
    assert (status.stop.warn, status.team, status.remaining) == (True, "Red", 0.004)
    assert "team" in status.stop.message
    world.wait(HOUR)
    ends = [(world.lease(each).charged, world.lease(each).end_reason) for each in (first, second)]
    assert ends == [(0.36, "credits"), (0.24, "credits")]
    assert world.lease(own).state == "running"
    world.release(first)
    assert "Your team Red has no credits" in world.refusal("student1", team_pays=True).message
    assert world.lease(world.start("student1")).state == "running"


def test_a_stop_leaves_more_to_the_other_members(with_team):
    world = with_team()
    first = world.start("student1", team_pays=True)
    world.run("student2", HOUR, team_pays=True)
    assert world.lease(first).paid_until.timestamp() == at("2025-09-10T13:00")


def test_simultaneous_starts_cannot_spend_one_credit(with_team):
    world = with_team(allowance=0.015)
    wishes = [{"user": user, "options": {"profile": "small", "team_pays": True}} for user in RED]
    assert at_once(world, wishes) == ["admitted", "no_credits"]


def test_an_allowance_outlasts_a_reset_and_ends_with_the_quota(with_team):
    world = with_team(allowance=100)
    lease = world.start("student1", team_pays=True)
    world.wait(30 * DAY)
    assert world.lease(lease).stopped.timestamp() == at("2025-09-23")
    assert shown(world)["Red"].remaining == 0


def test_the_offer_has_the_team_beside_a_students_own_credits(with_team):
    world = with_team()
    world.run("student1", 10 * HOUR)
    offer = world.offer("student1")
    own, shared = ({x.profile: x for x in y.profiles} for y in (*offer.courses, *offer.teams))
    assert (offer.teams[0].team, offer.teams[0].remaining, "cpu" in shared) == ("Red", 0.6, False)
    assert own["small"].refusal and not shared["small"].refusal
    assert shared["small"].lasts_s == 5 * HOUR
    assert world.offer("student3").teams == []
    world.start("student2", team_pays=True)
    assert world.offer("student1").teams[0].profiles[0].lasts_s == 2.5 * HOUR


def test_a_team_pays_for_each_use_of_a_gpu_on_demand(with_team):
    world = with_team(given={"profiles": PROFILES})
    agents, home = Residents(world), world.start("student1", "eighth", team_pays=True)
    with pytest.raises(Refused, match="Another allowance would pay"):
        resize(world, home, profile="eighth")
    assert agents.says(home, wants=True).state == "attached"
    agents.uses(home)
    agents.wait(11 * MINUTE)
    assert (use(world)["student1"], world.balance("student1").remaining) == (0.6, 1.2)
    assert "Your team Red has no credits" in world.on_lease(home, attaching.refusal).message
    assert world.lease(home).state == "running"


def test_a_grant_to_a_team_is_shared_and_can_be_withdrawn(with_team):
    world = with_team()
    lease = world.start("student1", team_pays=True)
    for _ in range(2):
        [given] = grant(world, team="red", amount=1.2, expires="2025-09-12", key="once").entries
    assert (given.team, given.user, world.balance("student1").remaining) == ("Red", None, 1.2)
    assert world.lease(lease).paid_until.timestamp() == world.now + 15 * HOUR
    world.wait(2 * HOUR)
    [listed] = world.on_course(outlook.grant_views, Page())
    assert (listed.team, listed.left, shown(world)["Red"].granted) == ("Red", 0.96, 0.96)
    assert withdraw(world, given).total == -0.96
    assert world.lease(lease).paid_until.timestamp() == world.now + 5 * HOUR


def test_a_refund_goes_back_to_the_team(with_team):
    world = with_team()
    grant(world, team="Red", amount=0.12, expires="2025-09-10")
    ended = world.run("student1", 2 * HOUR, team_pays=True)
    world.wait(DAY)
    running = world.start("student2", team_pays=True)
    refund(world, lease=ended)
    assert (shown(world)["Red"].remaining, world.balance("student1").remaining) == (0.72, 1.2)
    assert world.lease(running).paid_until.timestamp() == world.now + 6 * HOUR


def test_an_edit_of_the_allowance_moves_the_stop(with_team):
    world = with_team()
    lease = world.start("student1", team_pays=True)
    world.wait(HOUR)
    change(world, allowance=1.2)
    assert world.lease(lease).paid_until.timestamp() == world.now + 9 * HOUR
    change(world, allowance=0.01)
    world.wait(HOUR)
    assert (world.lease(lease).charged, shown(world)["Red"].remaining) == (0.12, 0)


def test_whoever_leaves_gets_notice_and_stays_on_the_list(with_team):
    world = with_team()
    leaving, staying = (world.start(user, team_pays=True) for user in RED)
    change(world, members=["student2"])
    assert "no longer in the team" in world.status(leaving).stop.message
    world.wait(HOUR)
    assert [world.lease(each).state for each in (leaving, staying)] == ["stopping", "running"]
    assert [(x.name, x.spent, x.former) for x in shown(world)["Red"].members] == [
        ("student1", 0.01, True),
        ("student2", 0.12, False),
    ]


def test_one_who_is_put_back_in_time_keeps_their_server(with_team):
    world = with_team()
    lease = world.start("student1", team_pays=True)
    change(world, members=[])
    change(world)
    world.wait(HOUR)
    assert world.lease(lease).state == "running"


def test_the_line_keeps_who_pays_until_the_team_is_disbanded(with_team):
    world = with_team()
    whole = world.start("instructor", "whole")
    for user in RED:
        assert world.refusal(user, team_pays=True, wait=True).reason == "waiting"
    world.release(whole)
    held = world.place("student1")
    assert world.start("student1", **held.options) == held.lease_id
    assert world.lease(held.lease_id).team == "Red"
    world.on_course(lambda tx, found: teams.disband(tx, found, teams.named(tx, found, "Red")))
    world.wait(1)
    assert (world.place("student2"), shown(world)) == (None, {})


def test_a_team_pays_nothing_where_credits_are_off(with_team):
    world = with_team()
    lease = world.start("student1", team_pays=True)
    world.on_course(catalog.edit, {"credits": False})
    world.wait(DAY)
    assert (world.lease(lease).state, world.offer("student2").teams) == ("running", [])


def test_a_dropped_student_cannot_draw_on_the_team(with_team):
    world = with_team()
    world.on_course(members.enrol, "student1", Role.ASSISTANT, "staff")
    world.on_course(members.drop, "student2")
    assert world.refusal("student1", team_pays=True).reason == "no_team"
    assert use(world) == {}


@pytest.mark.parametrize(
    ("given", "says"),
    [
        ({"name": " RED ", "members": []}, "already a team Red"),
        ({"name": "Blue"}, "student1 is in the team Red"),
        ({"name": "Blue", "members": ["instructor"]}, "instructor is not a student"),
    ],
)
def test_bad_teams_are_refused_whole(with_team, given, says):
    world = with_team()
    with pytest.raises(Refused, match=says):
        world.on_course(teams.create, terms(**given))
    assert list(shown(world)) == ["Red"]


def read_list(world, text, **more):
    given = TeamList.model_validate({"text": text, "allowance": 2, **more})
    return team_lists.read(given, world.settings), given


def test_teams_come_from_a_column_of_a_list(with_team):
    world = with_team()
    text = (
        "Username,Group,Project team\nstudent1,A,red\nstudent2,A,Blue\nStudent3,B,blue\n"
        "student4,B,\nvisitor,B,Green\nstudent5,B,Blue\nstudent5,B,Green\n"
    )
    listed, given = read_list(world, text)
    preview = world.read(team_lists.preview, "dl101", listed)
    assert (preview.new_teams, preview.unchanged, list(shown(world))) == (["Blue"], 1, ["Red"])
    assert [(x.login, x.team_before) for x in preview.moves] == [
        ("student2", "Red"),
        ("student3", None),
    ]
    assert {(x.who, x.reason) for x in preview.skipped} >= {
        ("student4", "no_team"),
        ("visitor", "not_enrolled"),
        ("student5", "several_teams"),
    }
    expecting = given.model_copy(update={"expect": preview.digest})
    world.write(team_lists.apply, "dl101", listed, expecting)
    assert (list(use(world)), list(use(world, "Blue"))) == (["student1"], ["student2", "student3"])
    assert [team.allowance for team in shown(world).values()] == [0.6, 2]
    with pytest.raises(Refused, match="changed since the preview"):
        world.write(team_lists.apply, "dl101", listed, expecting)


def test_an_unclear_column_of_teams_is_asked_about(with_team):
    world, text = with_team(), "Username,Table\nstudent3,1\nstudent4,2\n"
    asked, _ = read_list(world, text)
    assert asked.question == "Which column holds the teams?"
    listed, _ = read_list(world, text, team_column="Table")
    assert world.read(team_lists.preview, "dl101", listed).new_teams == ["1", "2"]
    with pytest.raises(Refused, match="needs a column of logins and a column of teams"):
        read_list(world, "student3\nstudent4\n")


def test_teams_and_grants_are_on_record(make_world):
    world = make_world({"courses": {"dl101": course(quota=QUOTA)}})
    lease = world.run("student3", HOUR)

    def work(tx):
        tx, found = tx.acting_as(Actor(Source.STAFF, "instructor")), tx.need(Course, "dl101")
        team = teams.create(tx, found, terms(members=["student1"]))
        teams.edit(tx, found, team, terms(allowance=1, members=["student1"]))
        for whom in ({"team": "Red"}, {"user": "student3", "key": "a"}) * 2:
            wish = NewGrant.model_validate({"amount": 2, "why": "W", "key": "a", **whom})
            [entry] = money.written(tx, money.grant(tx, "dl101", wish, "instructor")).entries
        money.withdraw(tx, "dl101", NewWithdrawal(grant=entry.id, why="W"), "instructor")
        money.refund(tx, "dl101", NewRefund(lease=lease, why="W"), "instructor")
        teams.disband(tx, found, team)
        columns = select(Change.action, Change.subject, Change.person_id.is_not(None), Change.after)
        rows = columns.where(Change.source == Source.STAFF).order_by(Change.id)
        return [tuple(row) for row in tx.db.execute(rows)]

    assert world.write(work) == [
        ("team.created", "team Red", False, {"name": "Red", "allowance": 0.6}),
        ("member.team_changed", None, True, {"team": "Red"}),
        ("team.edited", "team Red", False, {"allowance": 1}),
        ("credits.granted", "team Red", False, {"credits": 2, "why": "W"}),
        ("credits.granted", None, True, {"credits": 2, "why": "W"}),
        ("credits.withdrawn", None, True, {"credits": 2, "why": "W"}),
        ("credits.refunded", None, True, {"credits": 0.12, "why": "W"}),
        ("member.team_changed", None, True, {"team": None}),
        ("team.disbanded", "team Red", False, None),
    ]


@pytest.mark.parametrize(
    "leave", [members.drop, lambda *a: members.enrol(*a, Role.ASSISTANT, "staff")]
)
def test_whoever_stops_being_a_student_leaves_their_team(with_team, leave):
    world = with_team()
    lease = world.start("student1", team_pays=True)
    world.on_course(leave, "student1")
    assert "no longer in the team" in world.status(lease).stop.message
    world.on_course(members.enrol, "student1", Role.STUDENT, "staff")
    assert world.read(teams.of_user, "student1") == {}
