"""Estimates of a wait, and whose turn ends."""

from dataclasses import replace

import pytest

from fracspawner.rules.estimates import Occupant, forecast, remaining_s
from fracspawner.rules.placement import CardCapacity, PoolCapacity
from fracspawner.rules.pools import Pools, Wish
from fracspawner.rules.prices import Shape
from fracspawner.rules.turns import Overdue, must_go

EMPTY = CardCapacity("a", size_mib=8, vram_mib=8, compute_bp=10_000, slots=8)


@pytest.mark.parametrize(
    ("held_s", "most_s", "lengths_s", "expected"),
    [
        (10, None, [60, 100, 900], 90),
        (70, None, [60, 100, 200, 900], 130),
        (10, 20, [60, 100, 900], 20),
        (10, -5, [], 0),
        (1000, None, [60, 100, 900], 1000),
        (0, None, [], 60),
    ],
)
def test_what_is_left_of_a_lease(held_s, most_s, lengths_s, expected):
    assert remaining_s(Occupant(Shape(1), held_s, most_s), lengths_s) == expected


@pytest.mark.parametrize(
    ("size", "ahead", "turn_s", "expected"),
    [
        (2, 0, None, 60),
        (2, 3, None, 240),
        (2, 4, None, 600),
        (2, 4, 120, 180),
        (4, 0, None, 120),
        (8, 0, None, 240),
        (9, 0, None, None),
    ],
)
def test_a_wait_ends_when_enough_have_left(size, ahead, turn_s, expected):
    card = [Occupant(Shape(2), 0, most_s) for most_s in (240, 60, 180, 120)]
    assert forecast(Shape(size), EMPTY, [card], [540] * 3, turn_s).wait_s(ahead) == expected


def wish(person_id, size, only_card=None):
    return Wish({"pool": Shape(size)}, (), only_card, person_id)


@pytest.mark.parametrize(
    ("wishes", "noticed", "expected"),
    [
        ([wish(9, 1)], "", {"a1"}),
        ([wish(9, 1)], "b4", {"b4"}),
        ([wish(9, 1, only_card="b")], "", {"b4"}),
        ([wish(9, 4)], "", {"a4"}),
        ([wish(9, 5)], "", {"a1", "a4"}),
        ([wish(9, 6)], "", set()),
        ([wish(1, 1, only_card="a")], "", {"a4"}),
        ([wish(9, 2, only_card="b"), wish(8, 2, only_card="b")], "", {"b4"}),
    ],
)
def test_whose_turn_ends(wishes, noticed, expected):
    """Two full cards. A slice is named for its card and its size, which is also its user's id."""
    free = PoolCapacity([replace(EMPTY, card_id=name, vram_mib=0) for name in "ab"], EMPTY)
    overdue = [
        Overdue(name, int(name[1]), "pool", [name[0]], Shape(int(name[1])), name == noticed)
        for name in ("a1", "a4", "b4")
    ]
    assert must_go(Pools(pool=free), wishes, overdue) == expected
