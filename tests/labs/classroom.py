"""A `World` with labs, in which the test plays the hub too."""

import uuid

from sqlalchemy import func, select

from fracspawner.errors import Refused
from fracspawner.messages.labs import LabChanges, NewLab, OwnWindow
from fracspawner.messages.spawner import StartRequest
from fracspawner.service.admission import starting
from fracspawner.service.courses import members
from fracspawner.service.courses.permissions import Caller
from fracspawner.service.labs import lab_stops, review, rounds, schedule, views
from fracspawner.service.leases import lifecycle
from fracspawner.store.tables import (
    LIVE,
    NOT_ENDED,
    Course,
    Entry,
    Lab,
    Lease,
    Role,
    Server,
)
from fracspawner.units import MICRO
from tests.support.world import STUDENTS, World

INSTRUCTOR = Caller("instructor", (), in_person=True)
ADMIN = Caller("admin", (), in_person=True, admin=True)
DAY_OF_LAB = "2025-09-10"


def dl101(count=4, **terms):
    return {"instructors": ["instructor"], "students": STUDENTS[:count], **terms}


def today(time):
    return f"{DAY_OF_LAB}T{time}"


def refusal_of(step, *args, **kwargs):
    try:
        step(*args, **kwargs)
    except Refused as refusal:
        return refusal
    raise AssertionError("it was not refused")


class Classroom(World):
    """The hub starts and stops servers at once, except for `strangers`, whom it does not know, and
    the `unlucky`, whose starts fail. It is 09:00, and a lab is by default from 10:05 to 12:05."""

    def __init__(self, *args, **kwargs):
        self.strangers, self.unlucky, self.asked = set(), set(), []
        super().__init__(*args, **kwargs)

    def tick(self):
        for read in review.READS:
            for write in self.read(read):
                self.write(write)
        for _ in range(100):
            self.write(lab_stops.schedule_stops)
            stops, _ = super().tick()
            for claim in stops:
                self.release(claim.id)
            leases_before = self._lease_count()
            outcome = self.write(rounds.tick)
            for start in outcome.starts:
                self.start_seat(start)
            busy = outcome.unfinished or self._lease_count() != leases_before
            if not (stops or outcome.starts or busy or self._stopping()):
                self.write(rounds.tick)
                return
        raise AssertionError("the labs never came to rest")

    def _lease_count(self):
        return self.read(lambda tx: tx.db.scalar(select(func.count()).select_from(Lease)))

    def _stopping(self):
        return self.read(lambda tx: tx.first(Server, Server.hub_must_stop.is_(True)) is not None)

    def start_seat(self, start):
        if not self.write(rounds.begin_asking, start):
            return
        self.asked.append(start.user)
        if start.user in self.strangers:
            self.write(rounds.note_absent, start)
            return
        lease_id = self.admit(start.user, "cpu")
        if start.user in self.unlucky:
            self.release(lease_id, "The image could not be pulled.")
        else:
            self.on_server(lease_id, lifecycle.mark_ready)
        self.write(rounds.note_answer, start, None)

    def spawner_asks(self, user, **options):
        request = StartRequest(user=user, lease_id=uuid.uuid4().hex, options=options)
        return self.write(starting.admit, request)

    def at(self, time):
        self.go_to(today(time))

    def through(self, *times):
        for time in times:
            self.at(time)

    # What staff do

    def _wish(self, step, course, by, hub_users, fields):
        wish = NewLab.model_validate(
            {"start": today("10:05"), "minutes": 120, "profile": "small", **fields}
        )
        return step, course, wish, by, hub_users

    def preview(self, course="dl101", by=INSTRUCTOR, hub_users=(), **fields):
        return self.read(*self._wish(schedule.preview, course, by, hub_users, fields))

    def schedule_all(self, course="dl101", by=INSTRUCTOR, hub_users=(), **fields):
        return self.write(*self._wish(schedule.create, course, by, hub_users, fields))

    def schedule(self, **fields):
        return self.schedule_all(**fields)[0]

    def on_lab(self, lab_id, step, *args):
        return self.write(lambda tx: step(tx, tx.need(Lab, lab_id), *args))

    def change(self, lab_id, step, *args):
        self.on_lab(lab_id, step, *args)
        self.tick()

    def edit(self, lab_id, **changes):
        self.change(lab_id, schedule.edit, LabChanges.model_validate(changes), INSTRUCTOR)

    def give_window(self, lab_id, user, **window):
        wish = OwnWindow.model_validate(window) if window else None
        self.change(lab_id, schedule.set_window, user, wish)

    def enrol(self, user, sections=(), course_id="dl101"):
        self.on_course(members.enrol, user, Role.STUDENT, "staff", sections, course_id=course_id)

    # What can be seen

    def lab(self, lab_id):
        return self.on_lab(lab_id, views.detail)

    def seats(self, lab_id):
        return {seat.user: seat for seat in self.on_lab(lab_id, views.live, self.activity).seats}

    def states(self, lab_id):
        return {user: seat.state for user, seat in self.seats(lab_id).items()}

    def servers(self):
        """The leases of default servers, by user."""
        running = (Server.state.in_(NOT_ENDED), Server.name == "")
        return self.read(lambda tx: {each.user: each.id for each in tx.all(Server, *running)})

    def live_leases(self):
        return self.read(lambda tx: [lease.id for lease in tx.all(Lease, Lease.state.in_(LIVE))])

    def paid(self, **where):
        """Credits in the ledger, such as `paid(payer="course", kind="seat")`."""
        total = (
            select(func.sum(Entry.amount))
            .select_from(Entry)
            .filter_by(**where)
            .where(Entry.kind != "grant")
        )
        return int(self.read(lambda tx: tx.db.scalar(total)) or 0) / MICRO

    def booked(self, course_id="dl101"):
        return self.read(lambda tx: tx.need(Course, course_id).booked) / MICRO
