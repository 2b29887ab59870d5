"""A system clock that is wrong, or is set, adds no time to what runs and closes no lab for good."""

import asyncio

import pytest

from fracspawner.backends.base import CardStatus
from fracspawner.service.cards import inventory
from fracspawner.service.leases.capacity import RETRY_GROWTH_S
from fracspawner.service.loops.background import Loops
from fracspawner.service.parts import Service, make_runner
from fracspawner.service.runtime.clock import SETTLE_S, SteadyClock
from tests.labs.classroom import Classroom, dl101, today
from tests.support.world import HOUR, MINUTE


class Room(Classroom):
    """The service runs on its own clock. The system clock is `off_s` ahead of `now`."""

    off_s = 0

    def restart(self, changes=None):
        super().restart(changes)
        self.close()
        self.clock = SteadyClock(self.folder, lambda: self.now + self.off_s, lambda: self.now - 1e9)
        self.runner = make_runner(self.settings, self.clock)
        self.loops = Loops(
            Service(self.settings, self.keys, self.runner, None, None, activity=self.activity)
        )

    def live(self, seconds):
        for step_s in (0, seconds):
            self.now += step_s
            asyncio.run(self.loops.follow_system_clock())
            self.tick()


@pytest.fixture
def room(tmp_path, database_url):
    terms = dl101(budget=10, quota=[{"amount": 0.5, "until": "2025-09-30"}])
    found = Room(tmp_path, {"courses": {"dl101": terms}}, url=database_url)
    yield found
    found.close()


@pytest.mark.parametrize("restarts", [False, True])
def test_six_hours_fast_for_eight_seconds_changes_nothing(room, restarts):
    lab, lease = room.schedule(), room.start("student1")
    booked = room.booked()
    room.off_s = 6 * HOUR
    if restarts:
        room.restart()
    room.live(8)
    room.off_s = 0
    room.live(10 * MINUTE - 8)
    assert (room.lease(lease).state, room.lease(lease).charged) == ("running", 0.02)
    assert (room.lab(lab).state, room.booked()) == ("scheduled", booked)
    room.through("10:00", "10:05")
    assert room.states(lab)["student2"] == "ready"


@pytest.mark.parametrize("off_s", [6 * HOUR, -6 * HOUR])
def test_a_clock_that_is_set_is_followed_and_costs_nothing(room, off_s):
    lease = room.start("student1")
    room.off_s = off_s
    room.live(SETTLE_S)
    assert room.clock() == room.now + off_s
    room.live(10 * MINUTE - SETTLE_S)
    assert (room.lease(lease).state, room.lease(lease).charged) == ("running", 0.02)
    left_s = room.lease(lease).paid_until.timestamp() - room.clock()
    assert left_s == 4 * HOUR  # 0.48 credits, at 0.12 an hour


def test_a_step_makes_no_server_idle(room):
    room.restart({"autostop": {"idle": "10m"}})
    lease = room.start("student1")
    room.now += 9 * MINUTE
    room.beat(lease)
    room.off_s = 6 * HOUR
    room.live(SETTLE_S)
    assert (room.clock() - room.now, room.lease(lease).state) == (6 * HOUR, "running")


def test_a_pool_that_could_not_grow_tries_again_after_a_step_back(room):
    room.restart({"fleet": "kubernetes"})
    room.off_s = -6 * HOUR
    room.live(SETTLE_S - 1)
    room.write(inventory.note_statuses, [CardStatus(room.cards()[0].id, unavailable=True)])
    room.live(1)
    assert room.refusal("student1").reason == "nothing_free"
    room.live(RETRY_GROWTH_S)
    assert room.admit("student1")


def test_a_lab_that_a_wrong_clock_passed_over_still_takes_place(room):
    lab = room.schedule()
    booked = room.booked()
    room.off_s = 6 * HOUR
    room.live(SETTLE_S)
    assert (room.lab(lab).state, room.booked()) == ("ended", 0)
    room.off_s = 0
    room.live(SETTLE_S)
    assert (room.lab(lab).state, room.booked()) == ("scheduled", booked)
    room.go_to(today("10:05"))
    assert set(room.states(lab).values()) == {"ready"}
