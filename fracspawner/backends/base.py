"""What the hub and the service need of any way to run servers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any

from fracspawner.messages.agent import CardReading
from fracspawner.vendor import Vendor


@dataclass(frozen=True)
class Backend:
    """The folder `backends/NAME`, whose parts are named as `module:object` and loaded when needed.

    Its `wiring:wire(c, settings)` checks the hub's configuration. It gives the settings with
    `fleet` and whatever else it decides filled in, and more variables for the service.
    """

    name: str
    """Also the value of the setting `fleet`."""
    spawners: Mapping[str, str]
    """For each spawner class that it can wrap, by name, our class that gives it a slice."""
    fleet: str
    """Its `Fleet`, which is made from the settings and the service's URL prefix."""
    elastic: bool
    """Whether its pools grow: cards are requested when needed and given back, not simply there."""
    one_machine: bool
    """Whether all its servers share the hub's machine, with its cores and its cards."""
    moves_servers: bool = False
    """Whether a running server can reach every card, and so can be given another as its home."""
    unused_settings: tuple[str, ...] = ()
    """Keys that do nothing here, with `*` for any name. Setting one gets a warning."""

    def load(self, part: str) -> Any:
        return resolve_name(f"{__package__}.{self.name}.{part}")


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
    group: str | None = None
    """Cards that are still to come and share this are for one server, and must be on one node."""
    vendor: Vendor = "nvidia"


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
    """A source of cards. The service says which should exist, and it makes that so and says how
    each stands. It keeps no state that a restart would lose, and never touches the database."""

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
