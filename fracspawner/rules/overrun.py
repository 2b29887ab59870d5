"""Which slices on a card are stopped for the VRAM that they hold, and what people are told.

The driver takes memory for ordinary code, such as modules and stacks, and the library cannot
refuse all of it. So a slice whose own count is within its ceiling is stopped only when its excess
keeps a neighbour from filling its own slice.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto

from fracspawner.messages.agent import ProcessReading, SliceReading
from fracspawner.units import format_size


class Cause(Enum):
    NO_LIBRARY = auto()
    """Processes that run without the library took the slice over its ceiling."""
    OTHER_CARD = auto()
    """One of its processes is on a card that is not the lease's."""
    CARD_SHORT = auto()
    """The driver took it over its ceiling, and a neighbour needs that memory."""
    NO_LEASE = auto()
    """It is an on-demand server that uses the card while it is not attached."""
    UNKNOWN = auto()
    """It is over its ceiling, and the agent cannot say why."""


@dataclass(frozen=True)
class SliceUse:
    """What is known of one slice's VRAM."""

    ceiling_mib: int
    held_mib: int | None = None
    """On its own card, by NVML. None if that is not known."""
    counted_mib: int | None = None
    """By its library. None from an older agent, which does not report it."""
    without_library: tuple[ProcessReading, ...] = ()
    connecting: bool = False
    """It is too soon to say whether all of its processes have the library."""
    warned: bool = False
    """It has been told of an overrun that still stands."""
    leased: bool = True
    """False for an on-demand server that should have nothing on the card."""

    @classmethod
    def of(cls, ceiling_mib: int, reading: SliceReading | None, warned: bool = False) -> SliceUse:
        if reading is None:
            return cls(ceiling_mib)
        return cls(
            ceiling_mib,
            reading.vram_mib,
            reading.counted_mib,
            tuple(reading.without_library),
            reading.connecting,
            warned,
        )

    @property
    def excess_mib(self) -> int:
        return max(0, (self.held_mib or 0) - self.ceiling_mib)


@dataclass(frozen=True)
class Overrun:
    cause: Cause
    use: SliceUse

    @property
    def explanation(self) -> str:
        """For its user and for staff. The cause comes first, since JupyterLab shows only the
        first 140 characters of a notice."""
        held, size = format_size(self.use.held_mib or 0), format_size(self.use.ceiling_mib)
        amount = f"The slice is {size}, and its processes took {held}."
        if self.cause == Cause.CARD_SHORT:
            return (
                f"The card ran short of VRAM for another slice. {amount} The driver took the "
                "excess for loaded code, stacks and graphs."
            )
        if self.cause == Cause.UNKNOWN:
            return amount
        if self.cause == Cause.NO_LEASE:
            who = _name(list(self.use.without_library)) if self.use.without_library else "A process"
            return f"{who} used the GPU while your server had no slice, and took {held}."
        elsewhere = self.cause == Cause.OTHER_CARD
        names = _name([p for p in self.use.without_library if p.on_other_card == elsewhere])
        if elsewhere:
            return f"{names} ran without the slice library, on a card that is not the slice's."
        return f"{names} used the GPU without the slice library, which enforces the limit. {amount}"

    @property
    def warning(self) -> str:
        """For its user, before the stop."""
        return f"{self.explanation} {_ADVICE[self.cause]}"


_END_IT = "End that process to keep your server running."
_ADVICE = {
    Cause.NO_LIBRARY: _END_IT,
    Cause.OTHER_CARD: _END_IT,
    Cause.NO_LEASE: _END_IT,
    Cause.CARD_SHORT: "Free some VRAM or restart a kernel to keep your server running.",
    Cause.UNKNOWN: "Free some VRAM to keep your server running.",
}


def _name(processes: list[ProcessReading]) -> str:
    """The largest of them by name, and how many more there are."""
    largest = max(processes, key=lambda process: process.vram_mib or 0)
    more = f" and {len(processes) - 1} more" if len(processes) > 1 else ""
    return f'The process "{largest.name}" (pid {largest.pid}){more}'


def find(
    slices: Mapping[str, SliceUse], free_mib: int | None, margin_mib: int
) -> dict[str, Overrun]:
    """The overruns among one card's slices, by lease. `free_mib` is what nobody holds there."""
    causes = {key: cause for key, use in slices.items() if (cause := _own_fault(use, margin_mib))}
    if free_mib is not None:
        # What such slices took may be about to come back, and is no reason to stop anyone else.
        undecided = {key for key, use in slices.items() if use.connecting and not use.warned}
        apart = {key for key in causes.keys() | undecided if slices[key].excess_mib}
        free_mib += sum(slices[key].excess_mib for key in apart)
        others = {key: use for key, use in slices.items() if key not in apart}
        causes |= dict.fromkeys(_in_the_way(others, free_mib, margin_mib), Cause.CARD_SHORT)
    return {key: Overrun(cause, slices[key]) for key, cause in causes.items()}


def _own_fault(use: SliceUse, margin_mib: int) -> Cause | None:
    """Why the slice is an overrun however much room the card has, if it is one."""
    if any(process.on_other_card for process in use.without_library):
        return Cause.OTHER_CARD
    if use.held_mib and not use.leased:
        return Cause.NO_LEASE
    if use.excess_mib <= margin_mib:
        return None
    if use.counted_mib is None:
        return Cause.UNKNOWN
    uncounted_mib = sum(process.vram_mib or 0 for process in use.without_library)
    if use.counted_mib + uncounted_mib <= use.ceiling_mib + margin_mib:
        return None
    return Cause.NO_LIBRARY if use.without_library else Cause.UNKNOWN


def _in_the_way(slices: Mapping[str, SliceUse], free_mib: int, margin_mib: int) -> list[str]:
    """The slices that must give up their excess for any one neighbour to be able to fill its own.

    A neighbour with nothing on the card needs nothing yet. If all the excess together would not
    make the room, something else has taken it, and stopping these slices would not help.
    """
    rooms = [use.ceiling_mib - use.held_mib for use in slices.values() if use.held_mib]
    short_mib = max([0, *rooms]) - free_mib
    if short_mib > sum(use.excess_mib for use in slices.values()):
        return []
    chosen = []
    # Those already warned come first, so that the warning does not pass from one to another.
    for key in sorted(slices, key=lambda key: (not slices[key].warned, -slices[key].excess_mib)):
        if short_mib > 0 and slices[key].excess_mib > margin_mib:
            chosen.append(key)
            short_mib -= slices[key].excess_mib
    return chosen


def withheld_mib(slices: Mapping[str, SliceUse], margin_mib: int, spare_reserve_mib: int) -> int:
    """How much less of the card can be leased, because slices are over their ceilings.

    An excess within the margin comes out of the card's reserve while that lasts, so that a few MiB
    do not cost a full card its last slice.
    """
    excesses = [use.excess_mib for use in slices.values()]
    small_mib = sum(each for each in excesses if each <= margin_mib)
    return sum(excesses) - min(small_mib, max(0, spare_reserve_mib))
