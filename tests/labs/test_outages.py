"""The service goes away at any point of a lab, and comes back with only its database."""

import random

import pytest

from fracspawner.errors import Refused
from fracspawner.service.courses import members
from fracspawner.service.labs import rounds, schedule
from fracspawner.service.leases import lifecycle
from fracspawner.store.tables import Alert, Lab
from fracspawner.units import MICRO
from tests.labs.classroom import dl101, today
from tests.support.world import STUDENTS, at

TIMES = ["09:00", "09:55", "10:00", "10:05", "11:00", "12:05", "13:00"]


@pytest.mark.parametrize(
    ("gone", "back"),
    [
        ("09:00", "10:00"),
        ("09:00", "11:00"),
        ("09:55", "10:00"),
        ("09:55", "13:00"),
        ("10:05", "11:00"),
        ("11:00", "13:00"),
    ],
)
@pytest.mark.parametrize("servers_survive", [True, False])
def test_a_lab_runs_once_whatever_the_outage(room, gone, back, servers_survive):
    lab = room.schedule()
    room.through(*(time for time in TIMES if time <= gone))
    room.now = at(today(back))
    room.restart()
    if not servers_survive:
        for lease in room.servers().values():
            room.on_server(lease, lifecycle.end_unseen)
    for time in (time for time in TIMES if time >= back):
        room.at(time)
        room.wait(10)
        assert len(room.servers()) == 4 * (time < "12:05")
    assert (room.live_leases(), room.paid(kind="seat"), room.booked()) == ([], 0.96, 0)
    assert room.lab(lab).state == "ended"
    assert not servers_survive or sorted(room.asked) == STUDENTS[:4]


def test_a_lab_that_was_wholly_missed_costs_nothing_and_starts_nothing(room):
    lab = room.schedule()
    room.now = at(today("13:00"))
    room.restart()
    room.tick()
    assert (room.asked, room.paid(), room.booked(), room.lab(lab).state) == ([], 0, 0, "ended")
    (message,) = room.read(lambda tx: [alert.message for alert in tx.all(Alert)])
    assert message.endswith("It did not take place, since the hub was down.")


def test_a_start_that_was_noted_but_never_sent_is_asked_for_again(room):
    lab = room.schedule(start="now")
    for start in room.write(rounds.tick).starts:
        room.write(rounds.begin_asking, start)
    room.restart()
    room.tick()
    assert set(room.states(lab).values()) == {"ready"}


def test_a_class_bigger_than_a_batch(make_room):
    students = [f"student{n}" for n in range(rounds.BATCH + 12)]
    room = make_room(dl101=dl101(students=students), card_count=8)
    lab = room.schedule()
    room.through("09:55", "10:05", "11:05")
    assert len(room.servers()) == len(students)
    room.change(lab, schedule.end)
    assert (room.live_leases(), room.paid(payer="user")) == ([], 12 * len(students) / 100)


def a_random_step(room, dice, labs, with_windows):
    user, lab = dice.choice(STUDENTS[:9]), dice.choice(labs) if labs else None
    course = dice.choice(["dl101", "ml201"])
    start = dice.choice(["now", today(f"{dice.randrange(9, 15):02}:{dice.randrange(60):02}")])
    server = room.servers().get(user)

    def give_window():
        room.give_window(lab, user, start=dice.choice([start, None]), minutes=60)
        with_windows.add((lab, user))

    steps = [
        lambda: labs.append(
            room.schedule(course=course, start=start, minutes=45, exam=dice.random() < 0.3)
        ),
        lambda: room.start(user, dice.choice(["cpu", "small", "half"]), course=course),
        lambda: server and room.release(server, dice.choice([None, "It crashed."])),
        lambda: room.on_course(members.drop, user, course_id=course),
        lambda: room.enrol(user, course_id=course),
        room.restart,
        *[lambda: room.wait(dice.choice([5, 120, 600, 1500]))] * 4,
    ]
    if lab and room.lab(lab).state != "cancelled":
        steps += [
            lambda: room.edit(lab, start=start),
            lambda: room.change(lab, schedule.extend, 20),
            lambda: room.change(lab, dice.choice([schedule.end, schedule.cancel])),
            give_window,
            lambda: room.give_window(lab, user),
        ]
    dice.choice(steps)()


@pytest.mark.parametrize("seed", range(5))
def test_random_histories_keep_the_books_and_the_card_whole(make_room, seed):
    quota = [{"amount": 0.5, "until": "2025-12-01"}]
    room = make_room(
        dl101=dl101(5, budget=3, quota=quota), ml201=dl101(students=STUDENTS[3:7], budget=3)
    )
    dice, labs, with_windows = random.Random(seed), [], set()
    for _ in range(70):
        try:
            a_random_step(room, dice, labs, with_windows)
        except Refused:
            continue
        (card,) = room.cards()
        assert card.leased_mib <= card.leasable_mib
        kept = room.read(lambda tx: [(lab.course_id, lab.booked) for lab in tx.all(Lab)])
        for course in ("dl101", "ml201"):
            assert room.booked(course) == sum(n for id_, n in kept if id_ == course) / MICRO
            assert room.paid(course_id=course) + room.booked(course) <= 3 + 1e-9
        assert room.paid(course_id="dl101", user="student1", payer="user") <= 0.5
    room.go_to("2025-09-12T00:00")
    room.tick()
    assert all(room.status(lease).lab is None for lease in room.live_leases())
    assert room.read(lambda tx: tx.all(Lab, Lab.closed_at.is_(None))) == []
    assert room.booked("dl101") == room.booked("ml201") == 0
    for lab in labs:
        for seat in room.seats(lab).values():
            hours = (seat.end - seat.start).total_seconds() / 3600
            assert seat.charged >= 0
            assert (lab, seat.user) in with_windows or seat.charged <= 0.12 * max(0, hours) + 1e-5
