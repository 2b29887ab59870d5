"""The timing of a GPU on demand: when a lease ends, and how long its processes have to leave."""

from __future__ import annotations

LINGER_S = 5
"""A lease outlasts its last context by this long, so that scripts in a row keep one place."""
_LATEST_RELEASE_S = 10
HURRIED_PARK_S = 5
"""While someone waits, a slice is parked after this long. Less would catch pauses inside a job."""
MOVE_AT_MOST_EVERY_S = 10
"""Long enough for every process that was sent to a card to have arrived there."""
LONG_WAIT_S = 60
"""A card on which someone has waited this long gets no new server, if the pool can grow."""
_PARK_WITHIN_S = 60
_PARK_BESIDE_ONE_THAT_CANNOT_S = 10
MUST_HAVE_LEFT_S = _PARK_WITHIN_S + 15
"""After a lease's end, what is still on the card by then is an overrun."""


def release_time(last_held: int, now: int, at_once: bool) -> int | None:
    """When the charge ends for a slice that nothing holds. None if it is to linger.

    After an outage that is in the past, since nobody saw the slice used meanwhile.
    """
    if not at_once and now - last_held < LINGER_S:
        return None
    return min(now, last_held + _LATEST_RELEASE_S)


def time_to_leave_s(card_parks: bool, declined: bool) -> int:
    """From a lease's end until the processes that still hold its slice are ended."""
    if not card_parks:
        return 0
    return _PARK_BESIDE_ONE_THAT_CANNOT_S if declined else _PARK_WITHIN_S
