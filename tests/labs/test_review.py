"""Booked labs follow whatever changes after the booking, however far ahead they are."""

import asyncio
from types import SimpleNamespace

import pytest
from sqlalchemy import event

from fracspawner.service.courses import catalog
from fracspawner.service.labs import review, schedule
from fracspawner.service.loops.labs import LabLoops
from fracspawner.service.parts import Service
from fracspawner.store.tables import Course, Lab
from tests.labs.classroom import ADMIN, dl101
from tests.support.world import STUDENTS

NEXT_MONTH = "2025-10-15T10:00"
SEAT = 0.26
"""What one seat books, with its warm-up."""


def put_in(room, section, students):
    for student in students:
        room.enrol(student, [section])
    room.tick()


def writes_due(room):
    return [write for read in review.READS for write in room.read(read)]


def test_a_lab_follows_students_who_change_section(make_room):
    room = make_room(dl101=dl101(10))
    put_in(room, "A", STUDENTS[:5])
    put_in(room, "B", STUDENTS[5:10])
    a = room.schedule(start=NEXT_MONTH, section="A")
    b = room.schedule(start="2025-10-16T10:00", section="B")
    room.tick()
    put_in(room, "A", STUDENTS[5:9])
    assert [room.lab(lab).booked for lab in (a, b)] == pytest.approx([9 * SEAT, SEAT])
    assert "needs 9 seats on 2 cards" in room.lab(a).shortfall
    assert room.lab(b).shortfall is None


def test_an_emptied_section_alerts_until_it_has_a_student_again(room):
    put_in(room, "A", ["student1"])
    put_in(room, "B", ["student2"])
    lab = room.schedule(start=NEXT_MONTH, section="A", staff=["instructor"])
    room.tick()
    put_in(room, "B", ["student1"])
    assert "No student is in its section 'A'" in room.lab(lab).shortfall
    assert room.booked() == SEAT
    put_in(room, "A", ["student3"])
    assert (room.lab(lab).shortfall, room.booked()) == (None, 2 * SEAT)


def test_a_renamed_section_alerts_into_the_warm_up_until_the_lab_is_edited(room):
    put_in(room, "A", STUDENTS[:2])
    lab = room.schedule(section="A")
    put_in(room, "Monday", STUDENTS[:2])
    assert room.lab(lab).shortfall.endswith("it was emptied or renamed.")
    room.at("09:56")
    assert room.lab(lab).shortfall.endswith("it was emptied or renamed.")
    room.edit(lab, section="Monday")
    assert (room.lab(lab).shortfall, len(room.servers())) == (None, 2)


def test_a_lab_follows_its_fund(make_room):
    room = make_room({"funds": {"cs": {"amount": 10}}}, dl101=dl101(fund="cs"))
    first, second = room.schedule_all(start=NEXT_MONTH, weekly_until="2025-10-22")
    room.tick()
    room.write(catalog.set_fund, "cs", 1_500_000)
    room.tick()
    assert (room.booked(), room.lab(first).shortfall) == (1.5, None)
    assert "It is 0.58 credits short." in room.lab(second).shortfall
    room.write(catalog.set_fund, "cs", 3_000_000)
    room.tick()
    assert (room.booked(), room.lab(second).shortfall) == (2.08, None)


def test_a_hub_wide_lab_follows_the_hubs_users(room):
    lab = room.schedule(start=NEXT_MONTH, by=ADMIN, hub_wide=True, hub_users=["visitor0"])
    room.tick()

    async def user_names():
        return [f"visitor{number}" for number in range(50)]

    hub = SimpleNamespace(user_names=user_names)
    service = Service(room.settings, room.keys, room.runner, hub, None)
    asyncio.run(LabLoops(service).follow_hub_users())
    assert service.review_wanted.is_set()
    room.tick()
    found = room.lab(lab)
    assert (found.seats, f"{found.warm_up:%H:%M}", found.booked) == (50, "09:49", 13.1)
    assert "needs 50 seats" in found.shortfall


def test_a_lab_that_is_reopened_is_booked_again(room):
    lab = room.schedule(start=NEXT_MONTH)

    def close(tx):
        row = tx.need(Lab, lab)
        row.closed_at, row.booked, tx.need(Course, "dl101").booked = tx.now, 0, 0

    room.write(close)
    room.tick()
    assert room.booked() == 0
    room.on_lab(lab, lambda tx, row: setattr(row, "closed_at", None))
    room.tick()
    assert room.booked() == 4 * SEAT


def test_a_lab_cancelled_during_a_review_gets_neither_alert_nor_booking(make_room):
    room = make_room(dl101=dl101(8))
    lab = room.schedule(start=NEXT_MONTH)
    room.enrol("student9")
    writes = writes_due(room)
    assert len(writes) == 2
    room.on_lab(lab, schedule.cancel)
    for write in writes:
        room.write(write)
    assert (room.lab(lab).shortfall, room.booked()) == (None, 0)


def test_cancelling_clears_the_alerts_of_every_date(make_room):
    room = make_room(dl101=dl101(8))
    labs = room.schedule_all(start=NEXT_MONTH, weekly_until="2026-04-01")
    put_in(room, "A", ["student9"])
    assert all(room.lab(lab).shortfall for lab in labs)
    room.change(labs[0], schedule.cancel, True)
    assert not any(room.lab(lab).shortfall for lab in labs)


def test_with_nothing_changed_a_review_writes_nothing_and_asks_nothing_for_each_lab(make_room):
    def queries(until):
        room, asked = make_room(dl101=dl101(8, budget=1000)), []
        room.schedule_all(start=NEXT_MONTH, weekly_until=until)
        room.schedule_all(
            start="2025-10-16T10:00", weekly_until=until, by=ADMIN, hub_wide=True, hub_users=["a"]
        )
        put_in(room, "A", ["student9"])
        engine = room.read(lambda tx: tx.db.get_bind())
        event.listen(engine, "before_cursor_execute", lambda *_: asked.append(1))
        assert writes_due(room) == []
        return len(asked)

    assert queries("2025-10-16") == queries("2026-04-01") > 0
