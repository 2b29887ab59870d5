"""Servers that are already running when a lab comes."""

import pytest

from fracspawner.service.labs import lab_stops, schedule
from tests.labs.classroom import dl101, today
from tests.support.world import at

OUTSIDERS = ["outsider1", "outsider2", "outsider3"]


@pytest.fixture
def room(make_room):
    return make_room(dl101=dl101(6), ml201={"students": ["student1", *OUTSIDERS]})


def told(room, lease):
    stop = room.status(lease).stop
    return stop and (stop.reason, f"{stop.at:%H:%M}")


def test_only_the_newest_slices_in_the_way_are_told_and_at_booking(room):
    leases = [room.start(user) for user in OUTSIDERS]
    lab = room.schedule()
    assert [told(room, lease) for lease in leases] == [None, None, ("lab_start", "09:55")]
    assert not room.status(leases[2]).restarts
    room.at("09:55")
    assert [room.lease(lease).end_reason for lease in leases] == [None, None, "lab_start"]
    assert set(room.states(lab).values()) == {"ready"}


def test_a_cancelled_lab_moves_nobody_when_the_clock_steps_back(room):
    lease, lab = room.start("outsider1"), room.schedule()
    room.at("09:55")
    room.now -= 60
    room.on_lab(lab, schedule.cancel)
    room.now -= 60
    room.write(lab_stops.schedule_stops)
    assert told(room, lease) is None


def test_a_slice_started_after_the_booking_is_told_too(room):
    room.schedule()
    lease = room.start("outsider1", "half")
    room.tick()
    assert told(room, lease) == ("lab_start", "09:55")


def test_the_stop_follows_the_lab_and_goes_when_it_is_not_needed(room):
    first, _, last = (room.start(user) for user in OUTSIDERS)
    lab = room.schedule()
    room.edit(lab, start=today("14:00"))
    assert told(room, last) == ("lab_start", "13:50")
    room.release(first)
    room.tick()
    assert told(room, last) is None
    again = room.start("outsider1")
    room.tick()
    assert told(room, again)
    room.change(lab, schedule.cancel)
    assert told(room, again) is None


def test_a_slice_that_will_have_ended_by_then_costs_nobody_their_place(make_room):
    courses = {"ml201": {"students": OUTSIDERS, "autostop": {"max_runtime": "1h"}}}
    room = make_room(dl101=dl101(6), **courses)
    room.start("outsider1")
    room.at("09:30")
    leases = [room.start(user) for user in OUTSIDERS[1:]]
    room.schedule(start=today("10:15"))
    assert {told(room, lease)[0] for lease in leases} == {"max_runtime"}


def test_the_places_of_seats_with_no_server_are_not_given_away(room):
    room.strangers = {f"student{n}" for n in range(1, 7)}
    room.schedule()
    room.at("09:55")
    room.start("outsider1")
    room.start("outsider2")
    assert room.refusal("outsider3").reason == "nothing_free"


def test_a_place_that_is_cleared_goes_to_a_seat_and_not_to_the_line(room):
    room.start("outsider1", "whole")
    assert room.refusal("outsider2", "half", wait=True).reason == "waiting"
    lab = room.schedule()
    room.through("09:55", "09:56")
    assert set(room.states(lab).values()) == {"ready"}
    room.at("12:05")
    room.tick()
    assert room.place("outsider2").position == 0


@pytest.mark.parametrize("options", [{"profile": "cpu"}, {"profile": "small", "course": "ml201"}])
def test_a_running_server_is_restarted_onto_the_seat_with_notice(room, options):
    lease = room.start("student1", **options)
    lab = room.schedule()
    room.at("09:51")
    status = room.status(lease)
    assert (status.stop.warn, status.next_lab.id, status.restarts) == (True, lab, True)
    assert status.stop.message == "A lab starts then. It starts again on your seat in the lab."
    room.at("09:55")
    assert (room.lease(lease).end_reason, room.status(lease).restarts) == ("lab_start", True)
    assert room.status(room.servers()["student1"]).lab.id == lab


def test_a_lab_for_now_still_gives_a_minutes_notice(room):
    lease = room.start("student1", "cpu")
    lab = room.schedule(start="now")
    room.at("09:00:59")
    assert (room.lease(lease).state, room.states(lab)["student1"]) == ("running", "restarting")
    room.at("09:01")
    assert room.states(lab)["student1"] == "ready"


@pytest.mark.parametrize("server_name", ["", "project"])
def test_a_slice_of_this_course_goes_on_untouched_and_takes_no_seat(room, server_name):
    own = room.start("student1", course="dl101", server_name=server_name)
    others = [room.start(user) for user in OUTSIDERS]
    lab = room.schedule()
    room.through("09:55", "10:05")
    assert (room.states(lab)["student1"], room.seats(lab)["student1"].lease) == ("own_slice", own)
    assert told(room, own) is None
    room.through("12:05", "13:00")
    assert set(room.live_leases()) == {own, *others[:2]}
    assert (room.paid(user="student1", kind="seat"), room.booked()) == (0, 0)


def test_when_that_slice_ends_the_seat_is_there_for_the_asking(room):
    own = room.start("student2")
    lab = room.schedule()
    room.through("09:55", "10:05", "11:00")
    room.release(own)
    room.at("11:01")
    assert room.states(lab)["student2"] == "stopped"
    assert room.status(room.start("student2", "half")).lab.id == lab


def test_an_exam_makes_no_exception(make_room):
    room = make_room({"admission": {"slices_per_user": 2}})
    default, named = room.start("student1"), room.start("student2", server_name="project")
    lab = room.schedule(exam=True)
    room.at("09:55")
    assert {room.lease(lease).end_reason for lease in (default, named)} == {"lab_start"}
    assert set(room.states(lab).values()) == {"ready"}
    assert room.refusal("student3", server_name="project").reason == "exam"


def test_a_named_server_with_no_slice_is_left_alone(room):
    lease = room.start("student2", "cpu", server_name="notes")
    room.schedule()
    room.through("09:55", "12:05")
    assert room.live_leases() == [lease]


def test_a_seat_that_is_being_warmed_gives_way_to_an_earlier_lab(make_room):
    room = make_room(dl101=dl101(2), ml201=dl101(0, students=["student2", "student3"]))
    room.schedule()
    room.at("09:55")
    earlier = room.schedule(course="ml201", start="now", minutes=30)
    room.through("09:55", "09:56")
    lease = room.servers()["student2"]
    assert room.status(lease).lab.id == earlier
    assert room.status(lease).stop.at.timestamp() == at(today("10:25"))
