"""What staff are shown of a lab and its changes is what then happens, and is on record."""

import pytest
from pydantic import ValidationError

from fracspawner.messages.labs import LabChanges, LabFilter, OwnWindow
from fracspawner.messages.public import NewGrant, NewRefund
from fracspawner.rules.labs import uncovered
from fracspawner.service.api.money import grant, refund, written
from fracspawner.service.courses import catalog
from fracspawner.service.labs import schedule, views
from fracspawner.store.tables import Change, Lease, PersonRow
from fracspawner.store.transaction import Actor, Source
from fracspawner.units import MICRO
from tests.labs.classroom import ADMIN, INSTRUCTOR, dl101, refusal_of, today
from tests.support.world import HOUR

TOMORROW = "2025-09-11T10:05"


def quota(amount):
    return [{"amount": amount, "until": "2025-12-01"}]


@pytest.fixture
def room(make_room):
    return make_room(dl101=dl101(2, quota=quota(1), budget=10))


def running_lab(room, **fields):
    lab = room.schedule(**fields)
    room.through("09:55", "10:05")
    return lab


def refunded(room, lease):
    wish = NewRefund(lease=lease, why="A bad card")
    return -room.read(written, room.write(refund, "dl101", wish, "instructor")).total


def preview_edit(room, lab, **changes):
    wish = LabChanges.model_validate(changes)
    return room.read(
        lambda tx: schedule.preview_edit(tx, schedule.lab_in(tx, "dl101", lab), wish, INSTRUCTOR)
    )


def ends(room, lab):
    return {user: f"{seat.end:%H:%M}" for user, seat in room.seats(lab).items()}


@pytest.mark.parametrize(
    ("covered", "left"),
    [
        ([], [(10, 20)]),
        ([(0, 30)], []),
        ([(0, 10), (20, 30)], [(10, 20)]),
        ([(16, 18), (5, 12), (11, 14)], [(14, 16), (18, 20)]),
    ],
)
def test_what_other_spans_leave_uncovered(covered, left):
    assert uncovered((10, 20), covered) == left


def test_the_servers_of_a_seat_add_up_to_what_the_student_spent(room):
    running_lab(room, minutes=60)
    room.release(room.servers()["student1"], "It crashed.")
    room.wait(30)
    room.at("11:05")
    ids = room.read(
        lambda tx: [x.id for x in tx.all(Lease, Lease.user == "student1", order=Lease.number)]
    )
    assert [room.lease(each).seat_charged for each in ids] == [0, 0.12]
    assert room.balance("student1").spent == 0.12
    assert refunded(room, ids[0]) == 0.12
    assert (room.lease(ids[1]).seat_charged, room.paid(kind="warm_up")) == (0, 0.04)


def test_a_seat_that_has_ended_names_the_lease_to_refund(make_room, database_url):
    room = make_room(url=database_url, dl101=dl101(1, quota=quota(0.1)))
    lab = running_lab(room)
    room.at("12:05")
    seat = room.seats(lab)["student1"]
    assert (seat.state, room.lease(seat.charged_lease).seat_from_course) == ("ended", 0.14)
    assert refunded(room, seat.charged_lease) == seat.charged == 0.24
    assert room.seats(lab)["student1"].charged == 0


@pytest.mark.parametrize(("minutes", "more", "back"), [(180, 0.24, 0), (60, 0, 0.24), (120, 0, 0)])
def test_an_edits_preview_gives_the_whole_cost(room, minutes, more, back):
    lab = running_lab(room)
    room.at("10:35")
    preview = preview_edit(room, lab, minutes=minutes)
    assert (preview.seats_charged, preview.warm_up_charged) == (0.48, 0.04)
    assert (preview.cost, preview.returned) == (more, back)
    room.edit(lab, minutes=minutes)
    room.at("14:00")
    assert room.paid() == preview.total


def test_an_edits_preview_counts_seats_that_a_fast_clock_charged(make_room):
    room = make_room(dl101=dl101(2, budget=0.7))
    lab = running_lab(room)
    room.now -= 3 * HOUR
    preview = preview_edit(room, lab, start=today("08:00"), minutes=60)
    assert (preview.seats_cost, preview.returned, preview.refusal) == (0.24, 0.48, None)
    assert room.paid(kind="seat") == 0.48
    room.edit(lab, start=today("08:00"), minutes=60)
    room.through("07:50", "08:00", "09:00")
    assert room.paid() == preview.total


def test_ending_a_lab_with_only_a_make_up_left_does_what_it_says(room):
    lab = room.schedule()
    room.give_window(lab, "student1", start=TOMORROW, minutes=60)
    room.through("09:55", "10:05", "12:05")
    assert "1 window still to come" in refusal_of(room.change, lab, schedule.end).message
    room.change(lab, schedule.end, False, True)
    assert (room.lab(lab).windows, room.booked()) == ([], 0)
    room.go_to(TOMORROW)
    assert (room.servers(), room.paid(user="student1")) == ({}, 0)


def test_a_make_up_that_is_taken_away_in_its_warm_up_costs_the_student_nothing(room):
    lab = room.schedule()
    room.give_window(lab, "student1", start=today("15:00"), minutes=60)
    room.through("09:55", "10:05", "12:05", "14:50", "14:55")
    room.give_window(lab, "student1")
    assert (room.servers(), room.paid(user="student1")) == ({}, 0)
    assert room.paid(kind="warm_up") == 0.03


def test_a_cordon_that_refuses_a_lab_or_leaves_it_short_is_named(make_room):
    room = make_room(dl101=dl101(12), card_count=2)
    booked = room.schedule(start="2025-10-21T10:00")
    room.on_card(room.cards()[0].id, lambda tx, card: setattr(card, "cordoned", True))
    room.tick()
    for text in (
        refusal_of(room.schedule, start="2025-10-22T10:00").message,
        room.lab(booked).shortfall,
    ):
        assert "1 card of the pool is cordoned" in text
        assert "An admin can lift the cordon." in text


@pytest.mark.parametrize(
    ("budget", "fund", "limits"),
    [
        (9, 0.3, "the fund cs"),
        (0.3, 9, "the budget of dl101"),
        (0.3, 0.4, "the budget of dl101 and the fund cs"),
    ],
)
def test_the_limit_that_is_too_low_is_named(make_room, budget, fund, limits):
    room = make_room({"funds": {"cs": {"amount": 9}}}, dl101=dl101(2, budget=9, fund="cs"))
    lab = room.schedule()
    room.on_course(catalog.edit, {"budget": budget})
    room.write(catalog.set_fund, "cs", round(fund * MICRO))
    room.tick()
    assert room.lab(lab).shortfall.endswith(f"An admin can raise {limits}.")
    room.change(lab, schedule.cancel)
    assert refusal_of(room.schedule).message.endswith(f"An admin can raise {limits}.")
    assert room.preview().limited_by == ("fund" if fund < budget else "budget")


@pytest.mark.parametrize("window", [{"minutes": 135}, {"extra_minutes": 45}])
def test_extra_time_stays_extra(room, window):
    lab = room.schedule(minutes=90)
    room.give_window(lab, "student1", **window)
    room.edit(lab, minutes=180)
    assert ends(room, lab) == {"student1": "13:50", "student2": "13:05"}
    room.through("09:55", "10:05", "10:20")
    room.edit(lab, minutes=60)
    assert (ends(room, lab)["student1"], room.seats(lab)["student1"].extra_minutes) == ("11:50", 45)
    room.at("11:50")
    assert (room.servers(), room.paid(user="student1")) == ({}, 0.21)


def test_a_shorter_window_or_one_at_another_time_keeps_its_length(room):
    lab = room.schedule(minutes=90)
    room.give_window(lab, "student1", minutes=60)
    room.give_window(lab, "student2", start=TOMORROW, minutes=120)
    room.edit(lab, minutes=180)
    assert ends(room, lab) == {"student1": "11:05", "student2": "12:05"}


@pytest.mark.parametrize(
    "window", [{}, {"minutes": 60, "extra_minutes": 5}, {"start": "now", "extra_minutes": 5}]
)
def test_a_window_has_one_length(window):
    with pytest.raises(ValidationError, match="extra_minutes"):
        OwnWindow.model_validate(window)


@pytest.mark.parametrize(("refund_first", "cost"), [(False, 0.24), (True, 0.18)])
def test_moving_a_student_away_and_back_charges_no_time_twice(room, refund_first, cost):
    lab = running_lab(room)
    room.at("10:35")
    room.give_window(lab, "student1", start=TOMORROW, minutes=120)
    if refund_first:
        refunded(room, room.seats(lab)["student1"].charged_lease)
    room.at("10:45")
    room.give_window(lab, "student1")
    assert "student1" in room.servers()
    room.at("12:05")
    assert (room.paid(user="student1"), room.booked()) == (cost, 0)


def test_time_sat_in_the_middle_of_the_class_is_not_charged_again(room):
    lab = room.schedule()
    room.give_window(lab, "student1", start=today("10:35"), minutes=60)
    room.through("09:55", "10:05", "10:25", "10:35", "11:05")
    room.give_window(lab, "student1")
    room.at("12:05")
    assert room.paid(user="student1") == 0.24


@pytest.mark.parametrize(("end", "own", "courses"), [("10:35", 0.06, 0), ("11:35", 0.1, 0.08)])
def test_a_short_quota_pays_all_it_can_of_a_lab_that_ends_early(make_room, end, own, courses):
    room = make_room(dl101=dl101(1, quota=quota(0.1)))
    lab = running_lab(room)
    room.at(end)
    room.change(lab, schedule.end)
    paid = [room.paid(user="student1", payer=payer) for payer in ("user", "course")]
    assert paid == [own, courses]
    assert room.statement("student1").balance == room.balance("student1").remaining
    assert refunded(room, room.seats(lab)["student1"].charged_lease) == own + courses
    assert room.balance("student1").remaining == 0.1


def test_ending_early_takes_nothing_of_a_grant_that_came_later(make_room):
    room = make_room(dl101=dl101(1, quota=quota(0.1)))
    lab = running_lab(room)
    room.write(grant, "dl101", NewGrant(user="student1", amount=5, why="A project"), "instructor")
    room.at("11:35")
    room.change(lab, schedule.end)
    assert room.balance("student1").remaining == 5


def test_a_refusal_does_not_use_the_names_of_fields(room):
    lab = running_lab(room)
    message = refusal_of(room.edit, lab, course_pays=True, start=today("11:00")).message
    assert message == "This lab has started, so its start and who pays cannot change."


def test_versions_change_with_edits_and_not_with_time(room):
    lab = room.schedule()

    def versions():
        return [room.lab(lab).version, *(seat.version for seat in room.seats(lab).values())]

    first = versions()
    room.through("09:55", "10:05")
    assert versions() == first
    room.give_window(lab, "student1", extra_minutes=10)
    assert [a == b for a, b in zip(first, versions(), strict=True)] == [False, False, True]


def test_labs_for_the_whole_hub_can_be_listed_apart(room):
    own = room.schedule()
    wide = room.schedule(start=TOMORROW, hub_wide=True, by=ADMIN, hub_users=["visitor"])
    for hub_wide, ids in ((True, [wide]), (False, [own]), (None, [own, wide])):
        found = room.read(views.listing, ["dl101"], LabFilter(hub_wide=hub_wide))
        assert [lab.id for lab in found] == ids


def test_every_change_is_on_record(room):
    write, staff = room.write, Actor(Source.STAFF, "instructor")
    room.write = lambda work, *args: write(lambda tx: work(tx.acting_as(staff), *args))
    room.unlucky = {"student2"}
    lab, other = room.schedule(staff=["instructor"]), room.schedule(start=TOMORROW)
    room.edit(lab, title="Attention", staff=[])
    room.edit(lab, title="Attention")
    room.give_window(lab, "student1", extra_minutes=30)
    room.change(other, schedule.cancel)
    room.through("09:55", "10:05")
    room.change(lab, schedule.retry, None)
    room.change(lab, schedule.extend, 10)
    room.change(lab, schedule.end, True)

    def record(tx):
        rows = tx.all(
            Change, Change.source == "staff", Change.subject.like("lab %"), order=Change.id
        )
        about = [row.person_id and tx.need(PersonRow, row.person_id).login for row in rows]
        return [(x.action, who, x.before, x.after) for x, who in zip(rows, about, strict=True)]

    def end(time):
        return {"end": f"{today(time)}:00Z"}

    scheduled, seated, _, *rest = room.read(record)
    assert (scheduled[0], scheduled[3]["profile"]) == ("lab.scheduled", "small")
    assert seated == ("seat.changed", "instructor", {"has_seat": False}, {"has_seat": True})
    assert rest == [
        ("lab.changed", None, {"title": ""}, {"title": "Attention"}),
        ("seat.changed", "instructor", {"has_seat": True}, {"has_seat": False}),
        (
            "seat.changed",
            "student1",
            {"own_window": False, **end("12:05")},
            {"own_window": True, **end("12:35")},
        ),
        ("lab.cancelled", None, {"cancelled": False}, {"cancelled": True}),
        ("seat.retried", "student2", None, None),
        ("lab.extended", None, end("12:05"), end("12:15")),
        ("seat.changed", "student1", end("12:35"), end("12:45")),
        ("lab.ended", None, end("12:15"), end("10:05")),
    ]
