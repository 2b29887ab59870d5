"""Chooses among the pools of a profile: the first that has room, in its order of preference."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from fracspawner.rules.placement import CardCapacity, PoolCapacity
from fracspawner.rules.prices import Shape


@dataclass(frozen=True)
class Wish:
    """What someone needs a place for."""

    shapes: Mapping[str, Shape]
    """What it would be in each pool that may serve it, in order of preference."""
    avoided: Collection[str] = ()
    only_card: str | None = None
    person_id: int | None = None


@dataclass(frozen=True)
class Placement:
    """A place that has been taken from a pool's capacity."""

    pool: str
    shape: Shape
    rooms: Sequence[CardCapacity]
    """One, unless the shape has several cards."""
    traded_in: Sequence[str] = ()
    """The ids of empty cards that go back to the cluster, so that `rooms` can be requested."""

    @property
    def ready(self) -> bool:
        return all(room.ready for room in self.rooms)


class Pools(dict[str, PoolCapacity]):
    """What some pools have free, by their ids. A wish's other pools are passed over."""

    def copy(self) -> Pools:
        return Pools({pool_id: pool.copy() for pool_id, pool in self.items()})

    def shapes_of(self, wish: Wish) -> dict[str, Shape]:
        return {pool_id: shape for pool_id, shape in wish.shapes.items() if pool_id in self}

    def free(self, wish: Wish) -> int:
        return sum(self[pool_id].free(shape) for pool_id, shape in self.shapes_of(wish).items())

    def first_with_room(self, wish: Wish, *, ready_first: bool = False) -> str | None:
        """A pool that can grow has room. With `ready_first`, one whose card is there comes before
        it. A home passes over a pool whose on-demand servers have been waiting long."""
        shapes = self.shapes_of(wish)
        fitting = [key for key, shape in shapes.items() if self[key].free(shape, wish.avoided)]

        def drawbacks(pool_id: str) -> tuple[bool, bool]:
            pool, shape = self[pool_id], shapes[pool_id]
            late = ready_first and not pool.has_ready_place(shape, wish.avoided)
            return shape.on_demand and pool.is_waited_for(shape), late

        return min(fitting, key=drawbacks, default=None)

    def take(self, wish: Wish, *, ready_first: bool = False) -> Placement | None:
        shapes = self.shapes_of(wish)
        if len(shapes) > 1:
            pool_id = self.first_with_room(wish, ready_first=ready_first)
        else:
            pool_id = next(iter(shapes), None)
        if pool_id is None:
            return None
        pool, shape = self[pool_id], shapes[pool_id]
        traded_before = len(pool.traded_in)
        rooms = pool.take_cards(shape, wish.avoided, wish.only_card)
        return Placement(pool_id, shape, rooms, pool.traded_in[traded_before:]) if rooms else None

    def keep(self, wish: Wish) -> None:
        """For someone in the line whom nothing fits. Nobody passes them in any of their pools."""
        for pool_id, shape in self.shapes_of(wish).items():
            self[pool_id].keep(shape, wish.avoided, wish.only_card)

    def not_all_kept(self) -> set[str]:
        """The pools that could still give a slice to someone further down the line."""
        return {pool_id for pool_id, pool in self.items() if not pool.all_kept}
