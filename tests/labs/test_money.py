"""What seats cost and who pays, as a lab is extended, cut short, moved or given windows."""

import pytest

from fracspawner.messages.public import NewGrant, NewRefund, NewWithdrawal
from fracspawner.service.api.money import grant, refund, withdraw, written
from fracspawner.service.courses import catalog
from fracspawner.service.labs import schedule
from tests.labs.classroom import dl101, refusal_of, today
from tests.support.world import HOUR

QUOTA = [{"amount": 1, "until": "2025-12-01"}]


@pytest.fixture
def room(make_room):
    return make_room(dl101=dl101(quota=QUOTA, budget=10))


def running_lab(room, **fields):
    lab = room.schedule(**fields)
    room.through("09:55", "10:05")
    return lab


def test_a_seat_costs_the_same_whenever_it_starts_and_nothing_if_it_never_does(room):
    room.strangers, room.unlucky = {"student2", "student3"}, {"student4"}
    lab = running_lab(room)
    room.at("11:50")
    room.start("student2")
    room.at("12:05")
    assert [room.balance(f"student{n}").remaining for n in (1, 2, 3, 4)] == [0.76, 0.76, 1, 1]
    assert room.paid(payer="course") == room.paid(kind="warm_up") == 0.02
    assert (room.lab(lab).cost, room.booked()) == (0.5, 0)
    assert room.statement("student1").lines[-1].amount == -0.24


def test_a_lab_costs_what_the_preview_said(room):
    cost = room.preview(staff=["instructor"]).cost
    running_lab(room, staff=["instructor"])
    room.at("12:05")
    assert room.paid() == cost == 1.3
    assert room.paid(user="instructor", payer="course") == 0.24


def test_the_course_pays_what_a_quota_cannot_cover(make_room):
    room = make_room(dl101=dl101(1, quota=[{"amount": 0.1, "until": "2025-12-01"}]))
    running_lab(room)
    assert (room.balance("student1").remaining, room.paid(payer="user")) == (0, 0.1)
    assert room.paid(kind="seat", payer="course") == 0.14


def test_a_lab_can_be_paid_by_the_course(room):
    running_lab(room, course_pays=True)
    assert (room.balance("student1").remaining, room.paid(payer="course")) == (1, 1.04)
    assert room.status(room.servers()["student1"]).lab.cost == 0


def test_with_credits_off_a_lab_is_free(make_room):
    room = make_room(dl101=dl101(credits=False, budget=0))
    running_lab(room)
    assert (len(room.servers()), room.paid(), room.booked()) == (4, 0, 0)


def test_a_budget_that_was_cut_is_not_overdrawn_and_stops_no_seat(room):
    room.schedule()
    room.on_course(catalog.edit, {"budget": 0.5})
    room.through("09:55", "10:05", "12:00")
    assert (len(room.servers()), room.paid(), room.booked()) == (4, 0.5, 0)


def test_a_booking_that_grows_leaves_running_servers_their_notice(make_room):
    room = make_room(dl101=dl101(1, budget=0.5))
    room.schedule()
    lease = room.start("instructor")
    for name in ("student2", "student3", "student4"):
        room.enrol(name)
    room.wait(1)
    room.wait(1)
    status = room.status(lease)
    assert (status.state, status.stop.reason, status.stop.warn) == ("running", "budget", True)
    assert status.stop.at.timestamp() >= room.now + 295


def test_ending_early_shortens_each_seat(room):
    lab = running_lab(room)
    room.at("10:35")
    room.change(lab, schedule.end)
    assert (room.live_leases(), room.balance("student1").remaining) == ([], 0.94)
    room.at("11:00")
    room.change(lab, schedule.end)
    assert (room.lab(lab).minutes, room.lab(lab).cost) == (30, 0.32)


@pytest.mark.parametrize("amount", [0.24, 5])
def test_ending_early_does_not_bring_back_a_withdrawn_grant(room, amount):
    wish = NewGrant(user="student1", amount=amount, expires="2025-11-01", why="A slip")
    [given] = room.read(written, room.write(grant, "dl101", wish, "instructor")).entries
    lab = running_lab(room)
    room.write(withdraw, "dl101", NewWithdrawal(grant=given.id, why="A slip"), "instructor")
    room.at("10:35")
    room.change(lab, schedule.end)
    assert room.paid(user="student1") == 0.06
    assert room.balance("student1").remaining == room.statement("student1").balance == 1


@pytest.mark.parametrize("withdrawn", [False, True])
def test_ending_early_after_a_grant_expired_rewrites_no_line(make_room, withdrawn):
    room = make_room(dl101=dl101(quota=[{"amount": 0, "until": "2025-12-01"}]))
    wish = NewGrant(user="student1", amount=0.5, expires=today("10:20Z"), why="A project")
    [given] = room.read(written, room.write(grant, "dl101", wish, "instructor")).entries
    lab = running_lab(room)
    if withdrawn:
        room.write(withdraw, "dl101", NewWithdrawal(grant=given.id, why="A slip"), "instructor")
    room.at("10:35")
    before = room.statement("student1").lines
    room.change(lab, schedule.end)
    *earlier, correction, lapse = room.statement("student1").lines
    assert (earlier, correction.balance, lapse.balance) == (before, 0.18, 0)


def test_what_was_refunded_is_not_given_back_again(room):
    lab = running_lab(room)
    wish = NewRefund(lease=room.servers()["student1"], why="A bad card")
    room.write(refund, "dl101", wish, "instructor")
    room.at("10:35")
    room.change(lab, schedule.end)
    assert room.balance("student1").remaining == 1


def test_extending_moves_the_stop_and_adds_to_the_charge(room):
    lab = running_lab(room)
    room.at("12:04")
    room.change(lab, schedule.extend, 30)
    assert f"{room.status(room.servers()['student1']).stop.at:%H:%M}" == "12:35"
    room.at("12:34")
    assert (len(room.servers()), room.balance("student1").remaining) == (4, 0.7)
    room.at("12:35")
    assert room.live_leases() == []
    assert refusal_of(room.change, lab, schedule.extend, 5).reason == "ended"


def test_an_extension_must_fit_too(make_room):
    room = make_room(dl101=dl101(8, budget=4.6))
    lab = running_lab(room)
    room.schedule(start=today("13:00"))
    assert "240 more" in refusal_of(room.change, lab, schedule.extend, 241).message
    assert refusal_of(room.change, lab, schedule.extend, 46).reason == "no_room"
    assert refusal_of(room.change, lab, schedule.extend, 45).reason == "no_budget"
    room.change(lab, schedule.extend, 25)


def test_cancelling_in_the_warm_up_costs_the_course_only_that(room):
    lab = room.schedule()
    room.through("09:55", "10:00")
    lease = room.servers()["student1"]
    room.change(lab, schedule.cancel)
    assert room.lease(lease).end_message == "Your server stopped. The lab was cancelled."
    room.at("10:30")
    assert (room.live_leases(), room.paid(), room.paid(payer="course")) == ([], 0.04, 0.04)


def test_a_lab_that_is_put_off_in_its_warm_up_is_warmed_again(room):
    lab = room.schedule()
    room.through("09:55", "10:00")
    room.edit(lab, start=today("14:00"))
    assert room.live_leases() == []
    room.through("13:50", "14:00", "16:00")
    assert (room.paid(kind="seat"), room.paid(kind="warm_up")) == (0.96, 0.12)


def test_a_few_minutes_delay_keeps_the_servers(room):
    lab = room.schedule()
    room.through("09:55", "10:04")
    servers = room.servers()
    room.edit(lab, start=today("10:10"))
    room.through("10:10", "12:09")
    assert (room.servers(), room.paid(kind="seat")) == (servers, 0.96)


@pytest.mark.parametrize(
    ("time", "changes", "reason"),
    [
        ("09:56", {"profile": "custom"}, "too_late"),
        ("09:56", {"exam": True}, "too_late"),
        ("10:06", {"start": today("11:00")}, "too_late"),
        ("10:06", {"course_pays": True}, "too_late"),
        ("11:06", {"minutes": 60}, "bad_time"),
        ("12:05", {"title": "Over"}, "ended"),
    ],
)
def test_what_can_no_longer_be_edited(room, time, changes, reason):
    lab = room.schedule()
    room.at(time)
    assert refusal_of(room.edit, lab, **changes).reason == reason


def test_a_form_may_send_back_what_has_not_changed(room):
    room.at("10:05:17")
    lab = room.schedule(start="now")
    room.at("11:00")
    room.edit(lab, start=today("10:05"), profile="small", exam=False, section="", minutes=90)
    assert room.balance("student1").remaining == 0.82


def test_a_lab_is_cancelled_before_its_start_and_ended_after(room):
    lab = room.schedule()
    assert refusal_of(room.change, lab, schedule.end).reason == "not_started"
    room.at("10:05")
    assert refusal_of(room.change, lab, schedule.cancel).reason == "started"


def test_extra_time_follows_the_lab(room):
    lab = room.schedule()
    room.give_window(lab, "student1", minutes=180)
    assert room.booked() == 1.16
    room.edit(lab, start=today("11:00"))
    room.through("10:50", "11:00")
    room.change(lab, schedule.extend, 30)
    room.through("13:30", "14:29")
    assert list(room.servers()) == ["student1"]
    room.at("14:30")
    assert (room.live_leases(), room.balance("student1").remaining) == ([], 0.58)


@pytest.mark.parametrize(("keep", "left"), [(False, []), (True, ["student1"])])
def test_ending_early_may_spare_those_with_extra_time(room, keep, left):
    lab = running_lab(room)
    room.give_window(lab, "student1", minutes=180)
    room.at("11:05")
    room.change(lab, schedule.end, keep)
    assert list(room.servers()) == left
    assert room.paid(user="student1") == (0.36 if keep else 0.12)


def test_a_student_can_sit_it_at_another_time(room):
    lab = room.schedule()
    room.give_window(lab, "student1", start=today("15:00"), minutes=60)
    room.through("09:55", "10:05")
    assert "student1" not in room.servers()
    assert f"{room.offer('student1').next_lab.start:%H:%M}" == "15:00"
    room.through("12:05", "14:50", "15:00")
    assert list(room.servers()) == ["student1"]
    room.at("16:00")
    assert (room.live_leases(), room.paid(user="student1"), room.booked()) == ([], 0.12, 0)


def test_one_who_missed_it_can_be_given_a_window_afterwards(room):
    lab = running_lab(room)
    room.through("12:05", "13:00")
    room.give_window(lab, "student1", start="now", minutes=30)
    assert list(room.servers()) == ["student1"]
    room.at("13:30")
    assert (room.live_leases(), room.paid(user="student1")) == ([], 0.3)


def test_a_seat_that_is_moved_while_it_runs_is_charged_for_both_parts(room):
    lab = running_lab(room)
    room.at("10:35")
    lease = room.servers()["student1"]
    room.give_window(lab, "student1", start="now", minutes=120)
    room.give_window(lab, "student2", start=today("15:00"), minutes=120)
    assert (room.servers()["student1"], "student2" in room.servers()) == (lease, False)
    room.through("12:05", "12:35", "14:50", "15:00", "17:00")
    assert room.paid(user="student1") == room.paid(user="student2") == 0.3


def test_a_window_can_be_taken_away(room):
    lab = room.schedule()
    room.give_window(lab, "student1", start=today("15:00"), minutes=60)
    room.give_window(lab, "student1")
    assert (room.lab(lab).windows, room.booked()) == ([], 1.04)
    room.at("10:05")
    assert "student1" in room.servers()


def test_a_window_must_fit_and_be_for_someone_on_the_list(make_room):
    room = make_room(dl101=dl101(8))
    lab = room.schedule()
    room.schedule(start=today("13:00"))
    assert refusal_of(room.give_window, lab, "student1", minutes=180).reason == "no_room"
    assert refusal_of(room.give_window, lab, "nobody", minutes=60).status == 404


@pytest.mark.parametrize(
    ("change", "cost"),
    [
        (lambda room, lab: None, 0.24),
        (lambda room, lab: room.change(lab, schedule.cancel), 0),
        (lambda room, lab: room.edit(lab, start=today("08:00"), minutes=60), 0.12),
        (lambda room, lab: room.edit(lab, start=today("14:00")), 0.24),
        (
            lambda room, lab: room.give_window(lab, "student1", start=today("14:00"), minutes=60),
            0.12,
        ),
    ],
    ids=["unchanged", "cancelled", "earlier", "later", "own window"],
)
def test_a_seat_that_a_fast_clock_charged_costs_only_what_takes_place(room, change, cost):
    lab = running_lab(room)
    room.now -= 3 * HOUR
    change(room, lab)
    room.through("07:50", "08:00", "09:00", "09:55", "10:05", "12:05", "13:50", "14:00", "16:00")
    assert (room.paid(user="student1"), room.booked()) == (cost, 0)
