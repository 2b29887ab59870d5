"""Packs slices onto a pool's cards, and keeps cards for those who wait."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

from fracspawner.rules.prices import Shape

UNLIMITED = 2**40


@dataclass
class CardCapacity:
    """What is free on one card."""

    card_id: str | None
    """None for a card that is yet to be requested, and in a pool with counted places."""
    size_mib: int
    """What the card can lease when it is empty."""
    vram_mib: int
    compute_bp: int
    slots: int
    cpu_milli: int = UNLIMITED
    ram_mib: int = UNLIMITED
    slices: int = 0
    ready: bool = True
    shared: bool = True
    """Whether its slices are each other's neighbours. Counted places are not."""
    kept: bool = False
    """It takes nothing new, because someone earlier in the line waits for room on it."""
    lent: bool = False
    """It is kept for someone who waits for a slice that is always on to end, which may take hours.
    Attachments are brief, so they may use it meanwhile."""
    attached: tuple[int, int, int] = (0, 0, 0)
    """How many of its slices are attachments, and their VRAM and compute."""
    dedicated: bool = False
    """One lease has all of it."""
    home_slots: int = 0
    """How many more on-demand servers may have it as their home."""
    homes: int = 0
    homes_vram_mib: int = 0
    """What those would take if all were attached."""
    waited_for: bool = False
    """One of them has been waiting long for its slice."""
    node: str | None = None
    """Cards that share it can be leased together. None if it is not known yet."""
    least_compute_bp: int = 0
    """What even a smaller share takes of it: on an AMD card, one group of compute units."""

    def holds(self, shape: Shape) -> int:
        """How many more of these it can take. Of a shape with several cards, it takes one part."""
        if shape.on_demand:
            return self._holds_homes(shape)
        if self.kept or self.slots <= 0 or shape.vram_mib > self.size_mib:
            return 0
        if not self.shared:
            return self.slots
        needs = (
            (self.slots, 1),
            # A desktop that holds a little of a card does not keep it from being dedicated.
            (self.vram_mib, shape.vram_mib * 9 // 10 if shape.dedicated else shape.vram_mib),
            (self.compute_bp, max(shape.compute_bp, self.least_compute_bp)),
            (self.cpu_milli * shape.cards, shape.cpu_milli),
            (self.ram_mib * shape.cards, shape.ram_mib),
        )
        count = max(0, min(free // need for free, need in needs if need))
        return min(count, int(self.slices + self.homes == 0)) if shape.dedicated else count

    def holds_attachment(self, shape: Shape) -> bool:
        return (replace(self, kept=False) if self.lent else self).holds(shape) > 0

    def holds_once_detached(self, shape: Shape) -> bool:
        """Whether it could take this if all its attachments ended."""
        count, vram_mib, compute_bp = self.attached
        after = replace(self, kept=False, slots=self.slots + count, slices=self.slices - count)
        after.vram_mib, after.compute_bp = self.vram_mib + vram_mib, self.compute_bp + compute_bp
        return after.holds(shape) > 0

    def _holds_homes(self, shape: Shape) -> int:
        if shape.vram_mib > self.size_mib or self.dedicated:
            return 0
        needs = (
            (self.home_slots, 1),
            (self.cpu_milli, shape.cpu_milli),
            (self.ram_mib, shape.all_ram_mib),
        )
        return max(0, min(free // need for free, need in needs if need))

    def add(self, shape: Shape) -> None:
        self._count(shape, 1)
        if shape.dedicated and self.shared:
            self.slots, self.dedicated = 0, True

    def remove(self, shape: Shape, slots_when_empty: int) -> None:
        self._count(shape, -1)
        if shape.dedicated and self.shared:
            self.slots, self.dedicated = slots_when_empty, False

    def _count(self, shape: Shape, count: int) -> None:
        self.cpu_milli -= count * (shape.cpu_milli or 0)
        self.ram_mib -= count * shape.all_ram_mib
        if shape.on_demand:
            self.home_slots -= count
            self.homes += count
            self.homes_vram_mib += count * shape.vram_mib
        else:
            self.slots -= count
            self.slices += count
            self.vram_mib -= count * shape.vram_mib
            self.compute_bp -= count * max(shape.compute_bp, self.least_compute_bp)

    @property
    def load(self) -> float:
        """Its homes' slices and what is leased now, as a multiple of its size."""
        return (self.homes_vram_mib + self.size_mib - self.vram_mib) / max(1, self.size_mib)


def by_node(rooms: Iterable[CardCapacity]) -> list[list[CardCapacity]]:
    """The sets of cards that can be leased together."""
    nodes = defaultdict(list)
    for room in rooms:
        if room.node is not None:
            nodes[room.node].append(room)
    return list(nodes.values())


@dataclass
class PoolCapacity:
    """What a pool's cards in service have free, and how many like `new_card` it can request."""

    cards: list[CardCapacity]
    new_card: CardCapacity
    can_request: int = 0
    closed: list[CardCapacity] = field(default_factory=list)
    """Cards that take no new server. The on-demand servers that they have can still attach."""
    can_request_group: bool = False
    """Whether it may request several cards of one node."""
    traded_in: list[str] = field(default_factory=list)
    """The ids of empty cards that were taken out of `cards`, to make room for such a group."""

    def copy(self) -> PoolCapacity:
        cards, closed = (
            [CardCapacity(**vars(x)) for x in each] for each in (self.cards, self.closed)
        )
        return PoolCapacity(cards, self.new_card, self.can_request, closed, self.can_request_group)

    def card(self, card_id: str | None) -> CardCapacity | None:
        return next((room for room in (*self.cards, *self.closed) if room.card_id == card_id), None)

    def rooms_of(self, card_ids: Sequence[str]) -> list[CardCapacity]:
        """Those of a lease's cards that are in service. A counted place has no ids."""
        ids: Sequence[str | None] = card_ids or [None]
        return [room for card_id in ids if (room := self.card(card_id))]

    def free(self, shape: Shape, avoid: Collection[str] = ()) -> int:
        rooms = self.usable(avoid, None)
        if shape.cards == 1:
            on_new_cards = self.can_request * self.new_card.holds(shape)
            return sum(room.holds(shape) for room in rooms) + on_new_cards
        nodes = by_node(room for room in rooms if room.holds(shape))
        held = sum(len(node) // shape.cards for node in nodes)
        if not (self.can_request_group and self.new_card.holds(shape)):
            return held
        spare = len(self._spares(shape))
        return max(held, (self.can_request + spare) // shape.cards)

    def has_ready_place(self, shape: Shape, avoid: Collection[str]) -> bool:
        ready = [room for room in self.cards if room.ready]
        return PoolCapacity(ready, self.new_card).free(shape, avoid) > 0

    def is_waited_for(self, home: Shape) -> bool:
        """Whether a new home could only join servers that have been waiting long to attach."""
        rooms = (room for room in self.cards if room.holds(home))
        return self.can_request <= 0 and all(room.waited_for for room in rooms)

    def take_cards(
        self, shape: Shape, avoid: Collection[str] = (), only: str | None = None
    ) -> list[CardCapacity]:
        """All the cards of a new lease, or none. Several are those of the node that has the fewest
        to spare, or else a group of new ones."""
        if shape.cards == 1:
            return [room] if (room := self.take(shape, avoid, only)) else []
        nodes = by_node(room for room in self.usable(avoid, None) if room.holds(shape))
        if fitting := [node for node in nodes if len(node) >= shape.cards]:
            best = min(fitting, key=lambda node: (not all(x.ready for x in node), len(node)))
            rooms = best[: shape.cards]
        else:
            rooms = self._request_group(shape)
        for room in rooms:
            room.add(shape)
        return rooms

    def _spares(self, shape: Shape) -> list[CardCapacity]:
        return [room for room in self.cards if room.ready and room.holds(shape)]

    def _request_group(self, shape: Shape) -> list[CardCapacity]:
        """Empty cards are traded in for it, since they count toward the pool's limit and may be on
        the very node that could give the group."""
        spares = self._spares(shape)[: shape.cards]
        left = self.can_request + len(spares) - shape.cards
        if left < 0 or not (self.can_request_group and self.new_card.holds(shape)):
            return []
        group = [replace(self.new_card) for _ in range(shape.cards)]
        self.traded_in += [room.card_id for room in spares if room.card_id]
        self.cards = [*(room for room in self.cards if room not in spares), *group]
        self.can_request = left
        return group

    def take(
        self, shape: Shape, avoid: Collection[str] = (), only: str | None = None
    ) -> CardCapacity | None:
        """Cards that are ready come before those on their way. A slice goes on the fullest of
        those with the fewest homes, and a home on the one with the least load. For a shape with
        several cards, it gives the first of `take_cards`."""
        if shape.cards > 1:
            return next(iter(self.take_cards(shape, avoid)), None)
        if only is not None:
            return self._attach(shape, only)
        fitting = [room for room in self.usable(avoid, None) if room.holds(shape)]
        if shape.on_demand:
            calm = [room for room in fitting if not room.waited_for]
            fitting = calm if calm or self.can_request > 0 else fitting
        if not fitting and self.can_request > 0 and self.new_card.holds(shape):
            self.can_request -= 1
            self.cards.append(replace(self.new_card))
            fitting = self.cards[-1:]
        if not fitting:
            return None
        if shape.on_demand:
            best = min(fitting, key=lambda room: (not room.ready, room.load))
        else:
            best = min(fitting, key=lambda x: (not x.ready, x.homes, x.vram_mib, x.compute_bp))
        best.add(shape)
        return best

    def _attach(self, shape: Shape, card_id: str) -> CardCapacity | None:
        if (room := self.card(card_id)) is None or not room.holds_attachment(shape):
            return None
        room.add(shape)
        count, vram_mib, compute_bp = room.attached
        room.attached = (count + 1, vram_mib + shape.vram_mib, compute_bp + shape.compute_bp)
        return room

    def usable(self, avoid: Collection[str], only: str | None) -> list[CardCapacity]:
        """The cards that someone may be given, whether or not they have room."""
        if only is None:
            return [room for room in self.cards if room.card_id not in avoid]
        return [room] if (room := self.card(only)) else []

    def attaches_at_once(self, home: Shape, card_id: str | None) -> bool:
        return any(room.card_id == card_id and room.holds(home.attached) for room in self.cards)

    def better_home(self, home: Shape, card_id: str | None) -> CardCapacity | None:
        """For a server whose card has no room for its slice now: the least loaded that has."""
        if self.attaches_at_once(home, card_id):
            return None
        others = (room for room in self.cards if room.card_id != card_id and room.ready)
        fitting = [room for room in others if room.holds(home) and room.holds(home.attached)]
        return min(fitting, key=lambda room: room.load, default=None)

    def keep(self, shape: Shape, avoid: Collection[str] = (), only: str | None = None) -> None:
        """For someone in the line whom nothing fits: mark the emptiest card as `kept`, so that a
        stream of small requests cannot starve a large one. A home keeps nothing, since it waits
        for no slice.
        """
        usable = (x for x in self.usable(avoid, only) if not x.kept or (only and x.lent))
        cards = [room for room in usable if shape.vram_mib <= room.size_mib]
        if shape.cards > 1:
            self._keep_several(shape, cards)
            return
        if not cards or shape.on_demand:
            return
        best = max(cards, key=lambda x: (-x.homes * shape.dedicated, x.vram_mib, x.compute_bp))
        best.kept, best.lent = True, best.homes > 0 and not best.holds_once_detached(shape)
        if shape.dedicated:
            best.home_slots = 0

    def _keep_several(self, shape: Shape, cards: list[CardCapacity]) -> None:
        """The emptiest cards of one node or, if none has enough, those to trade in for a group."""
        cards = sorted(cards, key=lambda room: (room.homes, room.slices))
        nodes = [node[: shape.cards] for node in by_node(cards) if len(node) >= shape.cards]
        if nodes:
            kept = min(nodes, key=lambda node: sum(room.homes + room.slices for room in node))
        elif self.can_request_group:
            kept = cards[: max(0, shape.cards - self.can_request)]
            self.can_request = max(0, self.can_request - shape.cards)
        else:
            return
        for room in kept:
            room.kept, room.lent, room.home_slots = True, room.homes > 0, 0

    @property
    def may_attach_more(self) -> bool:
        """Whether an attachment could have a place although `all_kept` is true."""
        return bool(self.closed) or any(room.lent for room in self.cards)

    @property
    def takes_on_demand(self) -> bool:
        """Whether a home or an attachment could have a place although `all_kept` is true."""
        return self.may_attach_more or any(room.home_slots > 0 for room in self.cards)

    @property
    def all_kept(self) -> bool:
        """True if no card in service can give a slice to anyone further down the line."""
        return self.can_request <= 0 and all(room.kept for room in self.cards)
