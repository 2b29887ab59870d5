"""What the service needs of any source of cards.

The service says which cards should exist, and the fleet makes it so and says how each stands. A
fleet keeps no state that a restart would lose, and never touches the database.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

from fracspawner.messages.agent import CardReading


@dataclass(frozen=True)
class CardOrder:
    """A card that the service wants held, with an agent running for it."""

    id: str
    pool: str
    key: str = field(repr=False)
    uuid: str | None = None
    details: dict[str, str] = field(default_factory=dict)
    """What the fleet last said of it; empty until it first has."""
    avoid_nodes: tuple[str, ...] = ()
    """For a card that is still to come: nodes on which a server that waits for it cannot run."""


@dataclass(frozen=True)
class CardStatus:
    """What a fleet knows of one ordered card."""

    id: str
    agent_address: str | None = None
    """Where slices reach its agent. A card is ready once it has this and its agent's reading."""
    details: dict[str, str] = field(default_factory=dict)
    """Stored, and handed to the spawner. Cards with one `node` are avoided together."""
    waiting_for: str | None = None
    """Why it is not there yet, as a sentence for the progress page."""
    unavailable: bool = False
    """The card will not come, since the pool cannot grow for now."""
    lost: bool = False
    """The card was held and no longer is."""


class Fleet(ABC):
    elastic: bool
    """Whether cards are requested when needed and given back, or are simply there."""

    async def discover(self) -> list[CardReading] | None:
        """The cards that are there, for a fleet that is not elastic. None if that is unknown."""
        return None

    @abstractmethod
    async def sync(self, orders: Sequence[CardOrder]) -> list[CardStatus]:
        """Give each of these cards an agent, and give back every other. Called every second or two.
        If the cards' state cannot be read, it raises rather than guess."""

    @abstractmethod
    async def close(self) -> None:
        """The service is stopping. Cards in a cluster stay held."""
