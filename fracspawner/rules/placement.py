"""Packs slices onto a pool's cards, and keeps cards for those who wait."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

from fracspawner.rules.prices import Shape

UNLIMITED = 2**40


@dataclass
class Room:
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
    """Someone earlier in the line waits for it to clear."""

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
class Stock:
    """A pool: its cards that are in service, and how many more like `blank` it may request."""

    rooms: list[Room]
    blank: Room
    spare: int = 0

    def copy(self) -> Stock:
        return Stock([Room(**vars(room)) for room in self.rooms], self.blank, self.spare)

    def free(self, shape: Shape) -> int:
        return sum(room.holds(shape) for room in self.rooms) + self.spare * self.blank.holds(shape)

    def take(self, shape: Shape, avoid: Collection[str] = ()) -> Room | None:
        """Best fit: of the cards that are ready, and else of those on their way, the fullest."""
        fitting = [room for room in self.rooms if room.card_id not in avoid and room.holds(shape)]
        if not fitting and self.spare > 0 and self.blank.holds(shape):
            self.spare -= 1
            self.rooms.append(replace(self.blank))
            fitting = self.rooms[-1:]
        if not fitting:
            return None
        best = min(fitting, key=lambda room: (not room.ready, room.vram_mib, room.compute_bp))
        best.add(shape)
        return best

    def take_or_keep(self, shape: Shape) -> Room | None:
        """For someone in the line. If nothing fits, the card nearest to fitting takes no newcomer,
        so that a stream of small requests cannot starve a large one."""
        if room := self.take(shape):
            return room
        if rooms := [r for r in self.rooms if not r.kept and shape.vram_mib <= r.size_mib]:
            max(rooms, key=lambda room: (room.vram_mib, room.compute_bp)).kept = True
        return None
