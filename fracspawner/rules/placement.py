"""Packs slices onto a pool's cards, and keeps cards for those who wait."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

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

    def holds(self, shape: Shape) -> int:
        """How many more of these it can take."""
        if self.kept or self.slots <= 0 or shape.vram_mib > self.size_mib:
            return 0
        if not self.shared:
            return self.slots
        needs = (
            (self.slots, 1),
            # A desktop that holds a little of a card does not keep it from being dedicated.
            (self.vram_mib, shape.vram_mib * 9 // 10 if shape.dedicated else shape.vram_mib),
            (self.compute_bp, shape.compute_bp),
            (self.cpu_milli, shape.cpu_milli),
            (self.ram_mib, shape.ram_mib),
        )
        count = max(0, min(free // need for free, need in needs if need))
        return min(count, int(self.slices == 0)) if shape.dedicated else count

    def add(self, shape: Shape) -> None:
        self.slots = 0 if shape.dedicated and self.shared else self.slots - 1
        self.vram_mib -= shape.vram_mib
        self.compute_bp -= shape.compute_bp
        self.cpu_milli -= shape.cpu_milli or 0
        self.ram_mib -= shape.ram_mib or 0
        self.slices += 1


@dataclass
class PoolCapacity:
    """What a pool's cards in service have free, and how many like `new_card` it can request."""

    cards: list[CardCapacity]
    new_card: CardCapacity
    can_request: int = 0

    def copy(self) -> PoolCapacity:
        return PoolCapacity(
            [CardCapacity(**vars(room)) for room in self.cards], self.new_card, self.can_request
        )

    def free(self, shape: Shape) -> int:
        on_new_cards = self.can_request * self.new_card.holds(shape)
        return sum(room.holds(shape) for room in self.cards) + on_new_cards

    def take(self, shape: Shape, avoid: Collection[str] = ()) -> CardCapacity | None:
        """Best fit: of the cards that are ready, and else of those on their way, the fullest."""
        fitting = [room for room in self.cards if room.card_id not in avoid and room.holds(shape)]
        if not fitting and self.can_request > 0 and self.new_card.holds(shape):
            self.can_request -= 1
            self.cards.append(replace(self.new_card))
            fitting = self.cards[-1:]
        if not fitting:
            return None
        best = min(fitting, key=lambda room: (not room.ready, room.vram_mib, room.compute_bp))
        best.add(shape)
        return best

    def keep(self, shape: Shape, avoid: Collection[str] = ()) -> None:
        """For someone in the line whom nothing fits: mark the emptiest card as `kept`, so that a
        stream of small requests cannot starve a large one."""
        usable = (room for room in self.cards if not room.kept and room.card_id not in avoid)
        if cards := [room for room in usable if shape.vram_mib <= room.size_mib]:
            max(cards, key=lambda room: (room.vram_mib, room.compute_bp)).kept = True

    @property
    def all_kept(self) -> bool:
        """True if nobody further down the line can be given anything."""
        return self.can_request <= 0 and all(room.kept for room in self.cards)
