"""Who is stopped for the VRAM that they hold. Every slice here is 2 GiB."""

import random

import pytest

from fracspawner.messages.agent import ProcessReading
from fracspawner.rules.overrun import Cause, SliceUse, find, withheld_mib

MARGIN = 128
SHORT, NO_LIBRARY = Cause.CARD_SHORT, Cause.NO_LIBRARY


def honest(held, **more):
    return SliceUse(2048, held, min(held, 1900), **more)


def escaped(uncounted, counted=0, unseen=0, elsewhere=False):
    process = ProcessReading(pid=7, name="python", vram_mib=uncounted, on_other_card=elsewhere)
    return SliceUse(2048, counted + unseen + (0 if elsewhere else uncounted), counted, (process,))


@pytest.mark.parametrize(
    ("slices", "free", "expected"),
    [
        ([honest(3500)], 0, [None]),
        ([honest(3500), honest(100)], 1948, [None, None]),
        ([honest(3500), honest(100)], 1947, [SHORT, None]),
        ([honest(3500), honest(100)], None, [None, None]),
        # A neighbour that is not on the card, or is full, needs nothing.
        ([honest(3500), honest(0), honest(2048)], 0, [None, None, None]),
        ([honest(2048 + MARGIN), honest(2000)], 0, [None, None]),
        # As few as make the room, the largest first, and no change of mind.
        ([honest(2400), honest(2600), honest(1000)], 600, [None, SHORT, None]),
        ([honest(2400), honest(2600), honest(1000)], 200, [SHORT, SHORT, None]),
        ([honest(2400, warned=True), honest(2600), honest(1000)], 800, [SHORT, None, None]),
        # The shortage is a stranger's doing, or that of a process without the library.
        ([honest(2400), honest(1000)], 0, [None, None]),
        ([honest(2400), honest(2000), escaped(9000)], 0, [None, None, NO_LIBRARY]),
        ([honest(2400), honest(2000), honest(9000, connecting=True)], 0, [None, None, None]),
        ([honest(2400, connecting=True, warned=True), honest(2000)], 0, [SHORT, None]),
        ([escaped(2048 + MARGIN)], 9000, [None]),
        ([escaped(2049 + MARGIN)], 9000, [NO_LIBRARY]),
        ([escaped(1000, counted=1900)], 9000, [NO_LIBRARY]),
        ([escaped(100, counted=1000, unseen=1500)], 9000, [None]),
        ([escaped(100, elsewhere=True)], 9000, [Cause.OTHER_CARD]),
        # An older agent gives the size alone.
        ([SliceUse(2048, 2300), SliceUse(2048, 2100)], 9000, [Cause.UNKNOWN, None]),
        ([SliceUse(2048, None, 1900)], 0, [None]),
    ],
)
def test_who_is_an_overrun(slices, free, expected):
    found = find(dict(enumerate(slices)), free, MARGIN)
    assert [found[key].cause if key in found else None for key in range(len(slices))] == expected


def test_no_honest_slice_is_stopped_on_a_card_with_room_for_every_promise():
    choose = random.Random(12)
    for _ in range(500):
        slices = {key: honest(choose.randint(0, 4000)) for key in range(choose.randint(1, 8))}
        promised = sum(max(0, 2048 - use.held_mib) for use in slices.values())
        assert not find(slices, promised, MARGIN)


def test_the_largest_process_is_named_and_the_rest_are_counted():
    processes = [ProcessReading(pid=n, name=f"job{n}", vram_mib=n * 1024) for n in (1, 3, 2)]
    (found,) = find({"a": SliceUse(2048, 6144, 0, tuple(processes))}, 0, MARGIN).values()
    assert 'The process "job3" (pid 3) and 2 more used the GPU without' in found.warning[:140]


@pytest.mark.parametrize(
    ("held", "spare", "expected"),
    [([2048, 100], 0, 0), ([2300], 400, 252), ([2100, 2100], 400, 0), ([2100, 2100], 100, 4)],
)
def test_an_excess_is_withheld_unless_it_is_small_and_the_reserve_has_room(held, spare, expected):
    assert withheld_mib(dict(enumerate(map(honest, held))), MARGIN, spare) == expected
