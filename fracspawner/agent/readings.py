"""What the agent reads of a card, whoever made it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from fracspawner.messages.agent import CardReading


class CardError(Exception):
    """The card cannot be served now."""

    def __init__(self, message: str, lost: bool = False) -> None:
        super().__init__(message)
        self.lost = lost


class NoDriver(CardError):
    """This machine has no driver for the vendor's cards."""


@dataclass(frozen=True)
class Sample:
    used_bytes: int
    process_bytes: dict[int, int | None] | None
    """By pid, as the driver names them."""
    process_percent: dict[int, int] | None
    """Those that were seen running since the last sample. Late, and only statistically right."""
    busy_percent: int | None = None
    throttled: bool | None = None
    """Slowed by heat or by the power supply."""
    speed: float = 1
    """Its clock while it is throttled, as a part of the most."""
    failures: tuple[str, ...] = ()
    """The errors of optional readings, which are None above."""
    driver_bytes: int = 0
    """How much of `used_bytes` may be the driver's own, where it does not set that apart."""
    has_our_pids: bool | None = None
    """Whether its pids are of the agent's namespace, where the driver's kind settles that."""


class GpuProcess(NamedTuple):
    """One process on one card, as the driver lists it."""

    pid: int
    size_bytes: int | None
    other_card: str | None = None
    """The UUID of its card, if that is not the agent's."""

    @property
    def on_other_card(self) -> bool:
        return self.other_card is not None


class OpenCard(Protocol):
    """A whole card on which slices can be put. Sampling it may raise CardError."""

    reading: CardReading

    def sample(self) -> Sample: ...

    def sample_memory(self) -> Sample:
        """As `sample`, with only the readings of memory, which are quick."""

    def close(self) -> None: ...
