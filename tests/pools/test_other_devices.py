"""A pool with places and no VRAM: its settings, credits, line, labs and idle rule."""

import pytest

from fracspawner import settings
from fracspawner.errors import UserError
from tests.labs.classroom import Classroom, dl101, refusal_of
from tests.support.world import HOUR, MINUTE

RESOURCE = "aws.amazon.com/neuroncore"
INF2 = {"places": 2, "model": "Inferentia2", "kubernetes": {"resource": RESOURCE, "count": 2}}
GIVEN = {
    "fleet": "kubernetes",
    "pools": {"inf2": INF2, "t4": {"vram": "16GiB"}},
    "profiles": {"neuron": {"pool": "inf2", "price": 1}},
    "courses": {"dl101": dl101(quota=[{"amount": 2, "until": "2025-12-01"}])},
    "autostop": {"idle": "30m", "gpu_idle": "10m", "max_runtime": "never"},
}


@pytest.fixture
def room(tmp_path):
    room = Classroom(tmp_path, GIVEN)
    yield room
    room.close()


@pytest.mark.parametrize(
    ("profile", "words"),
    [
        ({"pool": "inf2"}, "profiles.p.price.*no VRAM to be priced by"),
        ({"pool": "t4", "price": 1}, "needs vram"),
        ({"pool": ["inf2", "t4"], "price": 1}, "needs vram|vendor|places"),
        ({"pool": "inf2", "price": 1, "compute": 50}, "needs vram"),
        ({"pool": "inf2", "price": 1, "on_demand": True}, "needs vram"),
    ],
)
def test_a_profile_that_makes_no_sense_there_is_refused(profile, words):
    with pytest.raises(UserError, match=words):
        settings.load(GIVEN | {"profiles": {"p": profile}})


def test_a_profile_with_vram_is_told_what_its_pool_lacks(room):
    room.restart({"profiles": {"small": {"pool": "inf2", "vram": "2GiB"}}})
    assert "the pool inf2 has no vram setting" in room.refusal("student1").message


def test_it_is_named_counted_and_has_no_sizes(room):
    offer = room.offer("student1").courses[0].profiles[-1]
    assert (offer.has_slice, offer.free, offer.dials, offer.price) == (True, 2, [], 1)
    status = room.status(room.start("student1", "neuron"))
    assert status.device == offer.device == room.lease(status.lease_id).device
    assert (status.device.name, status.device.count) == ("Inferentia2", 2)
    assert not (status.device.measured or status.device.has_meter or status.paced)
    assert (status.vram_mib, status.compute_percent, status.meter) == (0, None, None)
    assert room.cards() == []


def test_it_is_paid_for_until_the_quota_ends_and_then_goes_to_the_next_in_line(room):
    first = room.start("student1", "neuron")
    room.wait(HOUR)
    room.start("student2", "neuron")
    assert room.refusal("student3", "neuron", wait=True).reason == "waiting"
    assert room.place("student3").position == 1
    room.wait(HOUR)
    assert (room.lease(first).end_reason, room.lease(first).charged) == ("credits", 2)
    assert room.place("student3").position == 0
    assert room.lease(room.start("student3", "neuron")).state == "running"


def test_a_lab_has_its_places(room):
    assert "needs 4 seats, but the pool inf2 has room for 2" in (
        refusal_of(room.schedule, profile="neuron").message
    )
    room.restart({"pools": {"inf2": INF2 | {"places": 4}}})
    lab = room.schedule(profile="neuron", minutes=60)
    room.through("09:50", "10:05")
    assert set(room.states(lab).values()) == {"ready"}
    assert room.seats(lab)["student1"].device.name == "Inferentia2"
    room.at("11:05")
    assert room.paid(kind="seat") == 4


def test_a_device_is_never_taken_for_unused(room):
    leases = [room.start(user, "neuron") for user in ("student1", "student2")]
    room.refusal("student3", "neuron", wait=True)
    for _ in range(4):
        room.polls("student3")
        room.wait(10 * MINUTE)
        for status in map(room.beat, leases):
            assert (status.state, status.notices, status.stop.warn) == ("running", [], False)


def test_only_the_servers_own_word_makes_it_idle(room):
    silent, idle = (room.start(user, "neuron") for user in ("student1", "student2"))
    room.tick()
    room.wait(HOUR)
    assert {room.lease(each).state for each in (silent, idle)} == {"running"}
    room.beat(idle, idle_s=HOUR)
    room.tick()
    assert (room.lease(silent).end_reason, room.lease(idle).end_reason) == (None, "idle")
