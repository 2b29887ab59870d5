from datetime import date, datetime
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fracspawner.errors import Refused
from fracspawner.rules import labs
from fracspawner.rules.labs import Booking, Occupant, Window
from fracspawner.rules.placement import CardCapacity, PoolCapacity
from fracspawner.rules.prices import Shape
from tests.support.world import at

BERLIN = "Europe/Berlin"
HOUR = Window(0, 600, 4200)


def size(gib):
    return Shape(gib * 1024, 100)


def cards(count, can_request=0):
    def card(name):
        return CardCapacity(name, 16384, 16384, 10_000, 8)

    return PoolCapacity([card(str(number)) for number in range(count)], card(None), can_request)


@pytest.mark.parametrize(
    ("seats", "requests_cards", "minutes"),
    [(0, False, 10), (49, False, 10), (150, False, 13), (8, True, 15), (1000, False, 30)],
)
def test_a_bigger_class_is_warmed_earlier(seats, requests_cards, minutes):
    assert labs.lead_s(seats, requests_cards) == 60 * minutes


def test_no_class_is_warmed_over_half_an_hour_ahead():
    assert labs.lead_s(50_000, True) == 1800


def test_a_weekly_lab_keeps_its_hour_when_the_clocks_change():
    starts = labs.starts(
        at("2025-10-14T10:05+02:00"), BERLIN, date(2025, 11, 4), [date(2025, 10, 21)]
    )
    assert starts == [
        at("2025-10-14T10:05+02:00"),
        at("2025-10-28T10:05+01:00"),
        at("2025-11-04T10:05+01:00"),
    ]


def test_weekdays_are_the_courses_own():
    starts = labs.starts(at("2025-10-13T23:30"), BERLIN, date(2025, 10, 20), [])
    assert starts == [at("2025-10-14T01:30+02:00")]


def test_the_second_of_two_equal_hours_can_be_named_by_its_offset():
    first = at("2025-10-26T02:30+01:00")
    assert labs.starts(first, BERLIN, None, []) == [first]


@pytest.mark.parametrize(
    ("until", "skip", "words"),
    [
        (date(2025, 10, 13), [], "on or after its first, 2025-10-14"),
        (date(2026, 11, 1), [], "within a year"),
        (date(2025, 11, 4), [date(2025, 10, 22)], "2025-10-22 cannot be skipped.*Tuesdays"),
        (date(2025, 10, 14), [date(2025, 10, 14)], "Every date"),
        (None, [date(2025, 10, 21)], "Only a weekly lab"),
    ],
)
def test_dates_that_make_no_sense_are_refused(until, skip, words):
    with pytest.raises(Refused, match=words):
        labs.starts(at("2025-10-14T10:05+02:00"), BERLIN, until, skip)


def test_a_time_that_the_clocks_skip_is_refused():
    with pytest.raises(Refused, match="skip 02:30 on 2026-03-29"):
        labs.instant(datetime(2026, 3, 29, 2, 30), BERLIN)


def test_later_dates_move_by_the_wall_clock():
    old, new = at("2025-10-25T10:00+02:00"), at("2025-10-27T14:00+01:00")
    moved = labs.moved_alike(at("2025-11-01T10:00+01:00"), BERLIN, old, new)
    assert moved == at("2025-11-03T14:00+01:00")


@pytest.mark.parametrize(
    ("now", "told", "stop"),
    [
        (0, None, 1000),  # at the warm-up
        (900, None, 1200),  # the whole notice
        (1300, None, 1480),  # in time to be back for the start
        (1700, None, 1760),  # a minute at least
        (1100, 1200, 1200),  # what was told stands
        (0, 500, 1000),  # the lab was put off
        (0, 5000, 1000),  # or brought forward
    ],
)
def test_when_a_server_in_the_way_stops(now, told, stop):
    assert labs.stop_time(now, Window(1000, 1600, 9000), 300, told) == stop


def test_labs_that_overlap_this_one_but_not_each_other_do_not_add_up():
    mine = [Booking(Window(0, 600, 9000), size(2), 4)]
    others = [Booking(Window(0, 600, 3000), size(2), 3), Booking(Window(3000, 0, 8000), size(2), 4)]
    fit = labs.fit(partial(labs.places_beside, cards(1)), mine, others, 0)
    assert (fit.places, fit.others, fit.short) == (4, 4, 0)


def test_what_is_left_on_several_cards_does_not_add_up_to_a_seat():
    places = partial(labs.places_beside, cards(2))
    fit = labs.fit(places, [Booking(HOUR, size(8), 1)], [Booking(HOUR, size(10), 2)], 0)
    assert (fit.places, fit.sittings) == (0, None)


def occupants(*placed):
    return [Occupant(f"t{n}", card, size(gib), n) for n, (card, gib) in enumerate(placed)]


@pytest.mark.parametrize(
    ("there", "pool", "gib", "seats", "gone"),
    [
        (occupants(("0", 2), ("0", 2)), cards(1), 2, 6, []),
        (occupants(("0", 2), ("0", 2)), cards(1), 2, 7, ["t1"]),
        (occupants(("0", 8), ("0", 8)), cards(1, can_request=1), 2, 8, []),
        (occupants(("0", 14), ("0", 1)), cards(1), 8, 1, ["t0"]),
        (occupants(("0", 9), ("1", 6), ("1", 6)), cards(2), 16, 1, ["t0"]),
        (occupants(("0", 2), ("elsewhere", 2)), cards(1), 2, 9, ["t0"]),
    ],
)
def test_who_must_make_way(there, pool, gib, seats, gone):
    assert labs.in_the_way(pool, there, [Booking(HOUR, size(gib), seats)]) == gone


def test_one_who_was_told_goes_before_a_newer_one():
    there = [Occupant("told", "0", size(2), 1, told=True), Occupant("new", "0", size(2), 2)]
    assert labs.in_the_way(cards(1), there, [Booking(HOUR, size(2), 7)]) == ["told"]


def test_a_dedicated_card_is_whole_again_when_its_tenant_goes():
    there = [Occupant("whole", "0", Shape(16384, 10_000, dedicated=True), 1)]
    pool = cards(1)
    assert labs.in_the_way(pool, there, [Booking(HOUR, size(2), 3)]) == ["whole"]
    assert pool.free(size(2)) == 5


@given(st.lists(st.integers(1, 12), max_size=20), st.integers(1, 16), st.integers(1, 24))
def test_the_seats_fit_once_those_in_the_way_have_gone(sizes, gib, seats):
    pool = cards(3)
    there = occupants(*((room.card_id, n) for n in sizes if (room := pool.take(size(n)))))
    gone = labs.in_the_way(cards(3), there, [Booking(HOUR, size(gib), seats)])
    after = cards(3)
    for occupant in there:
        if occupant.id not in gone:
            after.cards[int(occupant.card_id)].add(occupant.shape)
    assert after.free(size(gib)) >= min(seats, cards(3).free(size(gib)))
    assert not gone or pool.free(size(gib)) < seats
