"""A lab on a profile with several pools: its booking, its warm-up, exams, and several cards."""

from contextlib import closing

import pytest

from fracspawner.backends.base import CardStatus
from fracspawner.messages.agent import CardReading
from fracspawner.service.cards import inventory
from fracspawner.service.labs import rounds, schedule
from fracspawner.service.leases import placing
from tests.faults.checker import Checker
from tests.labs.classroom import Classroom, dl101, refusal_of, today
from tests.support.pools import plug_in
from tests.support.world import STUDENTS

MODELS = {"t4": "Tesla T4", "zone-b": "Tesla T4", "l4": "NVIDIA L4"}
OTHERS = {"instructors": ["instructor"], "students": STUDENTS[-4:]}


class Cluster(Classroom):
    """A card holds four seats. Pools bring their cards at once, except the `empty` ones, which
    cannot, and the `slow` ones, which say nothing."""

    empty = slow = ()

    def tick(self):
        super().tick()
        while coming := [
            x for x in self.cards() if x.state == "requested" and x.pool not in self.slow
        ]:
            for card in coming:
                self.answer_for(card)
            super().tick()

    def answer_for(self, card):
        unavailable, details = card.pool in self.empty, {"node": card.pool}
        status = CardStatus(card.id, unavailable=unavailable, agent_address="a", details=details)
        self.write(inventory.note_statuses, [status])
        if not unavailable:
            reading = CardReading(uuid=f"GPU-{card.id}", model=MODELS[card.pool], vram_mib=16896)
            self.report(card.id, card=reading)

    def ready_in(self, lab):
        pools = [seat.pool for seat in self.seats(lab).values() if seat.state == "ready"]
        return {pool: pools.count(pool) for pool in pools}

    def use(self, user, profile):
        lease = self.start(user, profile)
        self.tick()
        return lease


@pytest.fixture
def make_cluster(tmp_path):
    made = []

    def make(students=6, kind=Cluster, pools=None, **cards):
        pools = pools or {
            key: {"model": MODELS[key], "vram": "16896MiB", "max_cards": most}
            for key, most in ((key.replace("_", "-"), most) for key, most in cards.items())
        }
        profiles = {key: {"pool": key, "vram": "4GiB", "price": 1} for key in pools}
        profiles["small"] = {"pool": list(pools), "vram": "4GiB", "price": 1}
        if min(cards.values(), default=0) > 1:
            profiles["pair"] = {"pool": list(pools), "dedicated": True, "cards": 2, "price": 4}
        courses = {"dl101": dl101(students), "ml201": OTHERS}
        given = {"fleet": "kubernetes", "pools": pools, "profiles": profiles, "courses": courses}
        made.append(kind(tmp_path, given))
        return made[-1]

    yield make
    for each in made:
        each.read(lambda tx: Checker()(tx.db.connection()))
        each.close()


def seats_of(split):
    return {part.pool: part.seats for part in split}


def test_a_lab_is_previewed_booked_and_seated_across_its_pools_at_one_price(make_cluster):
    room = make_cluster(t4=1, l4=2)
    preview = room.preview()
    (date,) = preview.dates
    assert [(x.pool, x.device.name, x.seats, x.cards) for x in date.split] == [
        ("t4", "Tesla T4", 4, 1),
        ("l4", "NVIDIA L4", 2, 1),
    ]
    assert (preview.cards, date.places, preview.refusal) == (2, 12, None)
    lab = room.schedule()
    assert room.lab(lab).split == date.split
    room.through("09:50", "10:05")
    assert room.ready_in(lab) == {"t4": 4, "l4": 2}
    room.at("12:05")
    assert {seat.charged for seat in room.seats(lab).values()} == {2}


def test_a_class_too_large_for_all_its_pools_is_told_the_room_in_each(make_cluster):
    message = refusal_of(make_cluster(10, t4=1, l4=1).schedule).message
    assert "needs 10 seats on 3 cards, but its pools have room for 8 (4 in t4, 4 in l4)." in message


def test_a_later_booking_leaves_a_split_alone(make_cluster):
    room = make_cluster(t4=1, l4=2)
    room.schedule()
    assert "the pool t4 has room for 0 beside the 4 seats" in (
        refusal_of(room.schedule, course="ml201", profile="t4").message
    )
    assert room.preview(course="ml201", profile="l4").dates[0].places == 6


def test_seats_leave_free_what_a_later_lab_has_booked_and_return_if_it_goes(make_cluster):
    room = make_cluster(t4=1, l4=2)
    cancelled = room.schedule(course="ml201", profile="t4", start="2025-09-17T11:00")
    later = room.schedule(course="ml201", profile="t4", start=today("11:00"))
    lab, next_week = room.schedule_all(weekly_until="2025-09-17")
    assert seats_of(room.lab(next_week).split) == {"l4": 6}
    room.change(cancelled, schedule.cancel)
    assert seats_of(room.lab(next_week).split) == {"t4": 4, "l4": 2}
    room.through("09:50", "10:45")
    assert (room.ready_in(lab), room.ready_in(later)) == ({"l4": 6}, {"t4": 4})


def test_one_students_other_times_do_not_take_a_pool_from_the_class(make_cluster):
    room = make_cluster(t4=1, l4=1)
    lab = room.schedule()
    room.schedule(course="ml201", profile="t4", start="2025-09-11T10:00")
    room.give_window(lab, "student1", start="2025-09-11T10:00", minutes=60)
    room.give_window(lab, "student2", extra_minutes=30)
    assert (seats_of(room.lab(lab).split), room.lab(lab).shortfall) == ({"t4": 4, "l4": 1}, None)
    room.go_to("2025-09-11T09:55")
    assert room.ready_in(lab) == {"l4": 1}


def test_running_seats_cannot_be_extended_into_a_booking_of_their_pool(make_cluster):
    room = make_cluster(t4=1, l4=2)
    lab = room.schedule()
    room.schedule(course="ml201", profile="t4", start=today("12:30"))
    room.through("09:50", "10:05")
    assert refusal_of(room.change, lab, schedule.extend, 60).reason == "no_room"


def test_the_seats_of_a_pool_that_stays_empty_go_to_the_next(make_cluster):
    room = make_cluster(t4=1, l4=2)
    lab, room.empty = room.schedule(), ["t4"]
    room.through("09:50", "10:05")
    assert room.ready_in(lab) == seats_of(room.lab(lab).split) == {"l4": 6}
    assert room.lab(lab).shortfall is None


def test_seats_give_up_on_a_card_that_is_late_for_the_start(make_cluster):
    room = make_cluster(t4=1, l4=2)
    lab, room.slow = room.schedule(), ["t4"]
    room.through("09:50", "09:59")
    assert room.ready_in(lab) == {"l4": 2}
    room.at("10:00")
    assert room.ready_in(lab) == {"l4": 6}


def test_seats_that_no_pool_can_take_wait_for_their_own(make_cluster):
    room = make_cluster(t4=1, l4=1)
    lab, room.empty = room.schedule(), ["t4"]
    room.through("09:50", "09:51")
    assert room.ready_in(lab) == {"l4": 4}
    room.empty = []
    room.at("09:53")
    assert room.ready_in(lab) == {"l4": 4, "t4": 2}


@pytest.mark.parametrize(("l4_cards", "stopped"), [(2, 0), (1, 2)])
def test_nobody_is_stopped_while_another_pool_has_room(make_cluster, l4_cards, stopped):
    room = make_cluster(t4=1, l4=l4_cards)
    theirs = [room.use(user, "t4") for user in OTHERS["students"]]
    lab = room.schedule()
    room.through("09:50", "10:05")
    assert sum(room.lease(each).end_reason == "lab_start" for each in theirs) == stopped
    assert sum(room.ready_in(lab).values()) == 6


def test_room_is_made_in_the_next_pool_when_the_first_fails(make_cluster):
    room = make_cluster(4, t4=1, l4=1)
    for user in OTHERS["students"]:
        room.use(user, "l4")
    lab, room.empty = room.schedule(), ["t4"]
    room.through(*(f"09:{minute}" for minute in range(50, 60)), "10:00", "10:01")
    assert room.ready_in(lab) == {"l4": 4}


def test_an_exam_is_booked_on_the_first_model_that_seats_everybody(make_cluster):
    room = make_cluster(t4=1, l4=2)
    lab = room.schedule(exam=True)
    assert seats_of(room.lab(lab).split) == {"l4": 6}
    room.through("09:50", "10:05")
    assert room.ready_in(lab) == {"l4": 6}


def test_an_exam_that_needs_two_models_is_refused(make_cluster):
    message = refusal_of(make_cluster(t4=1, l4=1).schedule, exam=True).message
    assert "the pool t4 has room for 4. An exam uses one model only" in message


def test_an_exam_is_not_split_over_two_sizes_of_one_name(make_cluster):
    sizes = {"t4": "16896MiB", "zone-b": "20992MiB"}
    pools = {key: {"model": "A100", "vram": size, "max_cards": 1} for key, size in sizes.items()}
    assert "one model only" in refusal_of(make_cluster(pools=pools).schedule, exam=True).message


def test_a_card_goes_to_the_closest_model_and_a_mixed_pool_holds_no_exam(tmp_path):
    profiles = {"small": {"pool": "t4", "vram": "2GiB"}}
    pools = {"t4": {"model": "4"}, "l4": {"model": "L4"}}
    with closing(Classroom(tmp_path, {"pools": pools, "profiles": profiles})) as room:
        plug_in(room, t4=1, l4=1)
        assert {x.model: x.pool for x in room.cards()} == {"Tesla T4": "t4", "NVIDIA L4": "l4"}
        room.restart({"pools": {"t4": {}}})
        plug_in(room, t4=2, l4=1)
        assert "NVIDIA L4 and Tesla T4" in refusal_of(room.schedule, exam=True).message
        room.schedule()


def test_an_exam_spreads_over_pools_of_one_model_and_moves_whole(make_cluster):
    room = make_cluster(t4=1, l4=2, zone_b=1)
    lab, room.slow = room.schedule(exam=True), ["zone-b"]
    assert seats_of(room.lab(lab).split) == {"t4": 4, "zone-b": 2}
    room.at("09:50")
    assert room.ready_in(lab) == {"t4": 4}
    room.through("10:00", "10:01", "10:05")
    assert room.ready_in(lab) == {"l4": 6}
    room.at("12:05")
    assert {seat.charged for seat in room.seats(lab).values()} == {2}


def test_an_exam_that_has_begun_keeps_its_model(make_cluster):
    room = make_cluster(t4=2, l4=2)
    lab = room.schedule(exam=True)
    room.through("09:50", "10:05")
    room.empty = ["t4"]
    room.write(inventory.note_statuses, [CardStatus(room.cards()[-1].id, lost=True)])
    room.through("10:06", "10:15")
    assert list(room.ready_in(lab)) == ["t4"]
    assert "waiting" in room.states(lab).values() or "failed" in room.states(lab).values()
    assert {card.pool for card in room.cards()} == {"t4"}


def test_counted_places_that_find_no_node_pass_their_seats_on(make_cluster):
    class NoNodes(Cluster):
        def start_seat(self, start):
            if self.seats(1)[start.user].pool != "t4":
                super().start_seat(start)
            elif self.write(rounds.begin_asking, start):
                self.on_lease(self.admit(start.user, "cpu"), placing.relocate, "No node has one.")

    room = make_cluster(
        kind=NoNodes, pools={x: {"places": 6, "vram": "4GiB"} for x in ("t4", "l4")}
    )
    lab = room.schedule()
    room.through("09:50", "09:51")
    assert room.ready_in(lab) == {"l4": 6}


def test_seats_with_several_cards_are_counted_and_cleared_for_together(make_cluster):
    room = make_cluster(2, t4=3, l4=2)
    assert [(x.pool, x.seats, x.cards) for x in room.preview(profile="pair").dates[0].split] == [
        ("t4", 1, 2),
        ("l4", 1, 2),
    ]
    pair, small = room.use("student20", "pair"), room.use("student19", "l4")
    lab = room.schedule(profile="pair")
    room.through("09:50", "09:51", "10:05")
    assert room.ready_in(lab) == {"t4": 1, "l4": 1}
    assert {room.lease(each).end_reason for each in (pair, small)} == {"lab_start"}
    assert room.seats(lab)["student1"].device.count == 2
    assert sum(card.slices for card in room.cards()) == 4


def test_a_seat_takes_the_place_of_a_lease_with_several_cards(make_cluster):
    room = make_cluster(t4=2)
    pair = room.use("student20", "pair")
    lab = room.schedule()
    room.through("09:50", "10:05")
    assert (room.lease(pair).end_reason, room.ready_in(lab)) == ("lab_start", {"t4": 6})
