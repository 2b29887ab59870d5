"""Before a lab: the preview, refusals, what is kept for it, and edits."""

import pytest
from pydantic import ValidationError

from fracspawner.messages.labs import LabChanges, LabFilter, NewLab
from fracspawner.service.cards import inventory
from fracspawner.service.courses import catalog
from fracspawner.service.courses.permissions import Caller
from fracspawner.service.labs import schedule, views
from fracspawner.store.tables import Lab
from tests.labs.classroom import ADMIN, INSTRUCTOR, dl101, refusal_of, today
from tests.support.world import STUDENTS, at

CLUSTER = {"fleet": "kubernetes", "pools": {"t4": {"vram": "16896MiB", "max_cards": 2}}}


def other_course(count):
    return {"instructors": ["instructor"], "students": STUDENTS[-count:]}


def test_the_preview_gives_the_cost_and_the_cards_and_books_nothing(make_room):
    room = make_room(dl101=dl101(10), card_count=2)
    preview = room.preview()
    assert (preview.students, preview.cards, preview.refusal) == (10, 2, None)
    assert (preview.seats_cost, preview.warm_up_cost, preview.cost) == (2.4, 0.2, 2.6)
    assert (preview.quotas_pay, preview.course_pays) == (2.4, 0.2)
    assert preview.dates[0].warm_up.timestamp() == at(today("09:55"))
    assert room.booked() == 0


def test_the_preview_names_those_whose_quota_falls_short(make_room):
    room = make_room(dl101=dl101(quota=[{"amount": 0.3, "until": "2025-12-01"}]))
    room.run("student2", 3600)
    preview = room.preview(start=today("12:00"))
    assert [(each.user, each.course_pays) for each in preview.shortages] == [("student2", 0.06)]
    assert (preview.quotas_pay, preview.course_pays) == (0.9, 0.14)


def test_the_preview_counts_earlier_labs_and_resets_against_quotas(make_room):
    weekly = {"weekly": 0.3, "from": "2025-09-08", "to": "2025-12-01"}
    room = make_room(dl101=dl101(1, quota=weekly))
    room.schedule()
    preview = room.preview(start="2025-09-12T10:00", weekly_until="2025-09-26")
    assert [(each.user, each.course_pays) for each in preview.shortages] == [("student1", 0.18)]


def test_a_class_that_the_pool_cannot_hold_is_told_how_many_sittings_fit(make_room):
    room = make_room(dl101=dl101(20))
    refusal = refusal_of(room.schedule)
    assert (refusal.reason, refusal.status) == ("no_room", 409)
    assert refusal.message == (
        "The lab of 2025-09-10 10:05 UTC needs 20 seats on 3 cards, but the pool t4 has room for "
        "8. It would fit in 3 sittings of up to 8 seats."
    )
    assert (room.preview().sittings, room.preview().refusal.message) == (3, refusal.message)
    assert room.booked() == 0


def test_overlapping_labs_count_with_their_warm_up(make_room):
    room = make_room(dl101=dl101(6), ml201=other_course(5))
    room.schedule()
    message = refusal_of(room.schedule, course="ml201", start=today("12:10")).message
    assert "room for 2 beside the 6 seats that other labs have until 2025-09-10 12:05" in message
    assert "3 sittings" in message
    room.schedule(course="ml201", start=today("12:15"))


def test_a_cluster_is_counted_by_the_cards_that_it_may_request(make_room):
    room = make_room(CLUSTER, dl101=dl101(16), ml201=other_course(1))
    assert room.preview().cards == 2
    room.schedule()
    assert "No sitting fits" in refusal_of(room.schedule, course="ml201").message


def test_a_pool_with_counted_places_has_no_cards(make_room):
    pool = {"vram": "16GiB", "places": 3, "kubernetes": {"resource": "nvidia.com/gpu"}}
    room = make_room({"fleet": "kubernetes", "pools": {"t4": pool}})
    assert room.preview().cards is None
    assert "needs 4 seats, but the pool t4 has room for 3" in refusal_of(room.schedule).message


def test_a_lab_that_the_budget_cannot_cover_is_refused_with_the_numbers(make_room):
    room = make_room(dl101=dl101(budget=3))
    refusal = refusal_of(room.schedule, weekly_until="2025-10-01")
    assert refusal.message == (
        "These 4 labs need 4.16 credits, but the budget of dl101 has 3.00 left beside other labs. "
        "That covers 2 sittings of the 4. An admin can raise the budget of dl101."
    )
    assert room.read(lambda tx: tx.all(Lab)) == []
    room.schedule(weekly_until="2025-09-17")
    message = refusal_of(room.schedule, start=today("15:00")).message
    assert "needs 1.04 credits, but the budget of dl101 has 0.92 left" in message
    assert "3 of 4 seats" in message


def test_a_fund_that_courses_share_counts_too(make_room):
    room = make_room(
        {"funds": {"cs": {"amount": 2}}},
        dl101=dl101(fund="cs"),
        ml201={**other_course(4), "fund": "cs"},
    )
    room.schedule()
    assert refusal_of(room.schedule, course="ml201").reason == "no_budget"


def test_what_is_booked_cannot_be_spent_on_demand(make_room):
    room = make_room(dl101=dl101(budget=1.1))
    lease = room.start("student1")
    lab = room.schedule()
    assert room.lease(lease).paid_until.timestamp() == at(today("09:30"))
    room.through("09:30", "09:55", "10:05", "12:05")
    assert room.lease(lease).end_reason == "budget"
    assert (room.lab(lab).charged, room.paid(), room.booked()) == (1.04, 1.1, 0)


def test_cancelling_frees_the_budget_and_the_places(make_room):
    room = make_room(dl101=dl101(8, budget=2.5))
    lab = room.schedule()
    room.change(lab, schedule.cancel)
    assert (room.lab(lab).state, room.booked()) == ("cancelled", 0)
    room.schedule(start=today("11:00"))
    room.at("10:05")
    assert room.servers() == {}


def test_the_same_lab_cannot_be_booked_twice(room):
    room.schedule()
    assert refusal_of(room.schedule).reason == "clash"


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"start": today("08:00")}, "2025-09-10 08:00 UTC is in the past"),
        ({"start": "2031-01-01T10:00"}, "two years"),
        ({"profile": "huge"}, "offers no profile huge. Pick one of cpu, small"),
        ({"vram": "3GiB"}, "fixed at 2 GiB"),
        ({"section": "B"}, "No student of dl101 is in the section 'B'"),
        ({"staff": ["student1"]}, "student1 is not one of the staff"),
        ({"hub_wide": True}, "Only admins"),
    ],
)
def test_a_wish_that_cannot_be_met_says_why(room, fields, words):
    assert words in refusal_of(room.schedule, **fields).message


@pytest.mark.parametrize(
    "fields",
    [
        {"minutes": 29},
        {"minutes": 361},
        {"minutes": True},
        {"start": "2025-09-10"},
        {"start": 1757498700},
        {"start": "9999-12-31T23:59-23:00"},
        {"notebook": "../other/secret.ipynb"},
        {"notebook": "/etc/passwd"},
        {"price": 0},
    ],
)
def test_a_malformed_wish_is_not_read(fields):
    with pytest.raises(ValidationError):
        NewLab.model_validate({"start": "now", "minutes": 30, "profile": "small", **fields})


def test_a_course_with_no_students_is_told_so(make_room):
    assert refusal_of(make_room(dl101=dl101(0)).schedule).reason == "no_students"


def test_a_start_is_read_in_the_courses_time_zone(make_room):
    room = make_room(dl101=dl101(time_zone="America/New_York"))
    ids = room.schedule_all(
        start="2025-10-22T10:05", weekly_until="2025-11-05", skip=["2025-10-29"]
    )
    starts = [room.lab(lab).start.timestamp() for lab in ids]
    assert starts == [at("2025-10-22T14:05"), at("2025-11-05T15:05")]
    assert {room.lab(lab).series for lab in ids} == {ids[0]}


def test_an_edit_moves_one_date_or_all_that_follow(room):
    ids = room.schedule_all(weekly_until="2025-10-01")
    room.edit(ids[0], title="Tensors", minutes=60)
    room.edit(ids[2], start="2025-09-25T14:00", profile="custom", vram="4GiB", following=True)
    labs = [room.lab(lab) for lab in ids]
    assert [(f"{lab.start:%m-%d %H:%M}", lab.minutes, lab.price) for lab in labs] == [
        ("09-10 10:05", 60, 0.12),
        ("09-17 10:05", 120, 0.12),
        ("09-25 14:00", 120, 0.4),
        ("10-02 14:00", 120, 0.4),
    ]
    assert [lab.title for lab in labs[:2]] == ["Tensors", "dl101 lab"]
    assert room.booked() == pytest.approx(sum(lab.booked for lab in labs))
    room.change(ids[1], schedule.cancel, True)
    coming = room.read(views.listing, ["dl101"], LabFilter())
    assert ([lab.id for lab in coming], room.booked()) == ([ids[0]], 0.56)


def test_an_edit_that_does_not_fit_changes_nothing(room):
    lab = room.schedule()
    before = room.lab(lab)
    wish = LabChanges(profile="half", title="Bigger")
    preview = room.read(lambda tx: schedule.preview_edit(tx, tx.need(Lab, lab), wish, INSTRUCTOR))
    assert (preview.cards, preview.refusal.reason) == (2, "no_room")
    assert refusal_of(room.edit, lab, profile="half", title="Bigger").reason == "no_room"
    assert room.lab(lab) == before


def test_the_price_is_the_one_at_booking(room):
    lab = room.schedule()
    room.restart({"profiles": {"small": {"vram": "2GiB", "price": 5}}})
    room.through("09:55", "10:05", "12:05")
    assert room.lab(lab).charged == 1.04


def test_the_booking_follows_the_class_list(make_room):
    room = make_room(dl101=dl101(8))
    lab = room.schedule()
    room.enrol("student9")
    room.tick()
    assert room.booked() == 2.34
    assert "needs 9 seats on 2 cards" in room.lab(lab).shortfall
    room.edit(lab, title="Still editable")
    room.plug_in(2)
    room.tick()
    assert room.lab(lab).shortfall is None


def test_a_cut_budget_or_a_drained_card_alerts_days_ahead(make_room):
    room = make_room(dl101=dl101(budget=10))
    first, second = room.schedule_all(start="2025-09-12T10:00", weekly_until="2025-09-19")
    room.on_course(catalog.edit, {"budget": 1.5})
    room.tick()
    assert room.lab(first).shortfall is None
    assert room.lab(second).shortfall.endswith(
        "It is 0.58 credits short. An admin can raise the budget of dl101."
    )
    room.on_card(room.cards()[0].id, inventory.drain)
    room.tick()
    assert "has room for 0" in room.lab(first).shortfall


def test_hub_wide_labs_are_for_admins_and_instructors_with_the_right(make_room):
    room = make_room(dl101=dl101(hub_wide_labs=True, assistants=["assistant"]), ml201=dl101())
    assistant = Caller("assistant", (), in_person=True)
    assert refusal_of(room.preview, by=assistant, hub_wide=True).status == 403
    assert refusal_of(room.preview, course="ml201", hub_wide=True).status == 403
    assert room.preview(course="ml201", by=ADMIN, hub_wide=True, hub_users=["a"]).seats == 1
    lab = room.schedule(hub_wide=True, hub_users=["a"])
    assert refusal_of(room.read, schedule.lab_to_change, "dl101", lab, assistant).status == 403
    assert refusal_of(room.read, schedule.lab_in, "ml201", lab).status == 404
