"""The one place that decides whether a user may have what they chose, and whether it is free.

The spawn form, a start, a change of slice and the line all ask it, so they cannot disagree. It
changes nothing in the database.
"""

from __future__ import annotations

from enum import Enum, auto
from functools import cached_property

from fracspawner.errors import Refused
from fracspawner.messages.common import LeaseState
from fracspawner.messages.reasons import Reason
from fracspawner.rules.placement import PoolCapacity
from fracspawner.service.labs import attendance
from fracspawner.service.leases import capacity, lifecycle, line, placing
from fracspawner.service.leases.choice import Choice, CreditCheck
from fracspawner.store.tables import Course, Lease
from fracspawner.store.transaction import Tx


class Decision(Enum):
    START = auto()
    """It needs no slice, or one is free."""
    TAKE_HELD = auto()
    """The line holds this very slice for the user."""
    WAIT = auto()
    """It is allowed, but no such slice is free now."""


def nothing_free() -> Refused:
    message = (
        "No such slice is free now. Take a place in the line, or use a free profile meanwhile."
    )
    return Refused(Reason.NOTHING_FREE, message, 409)


class Evaluation:
    """One user's prospects, or what they would be once the lease `replacing` has ended.

    It reads each fact once for any number of choices, so make a new one after a write.
    """

    def __init__(self, tx: Tx, user: str, replacing: Lease | None = None) -> None:
        self._tx, self._user, self._replacing = tx, user, replacing
        self._credit: dict[str, CreditCheck] = {}
        self._pools: dict[str, tuple[PoolCapacity, list[Lease]]] = {}
        self._left: dict[tuple[str, int], PoolCapacity] = {}

    def decide(self, choice: Choice) -> Decision:
        """For a start now. Raises `Refused` for what no wait in the line would give."""
        self.check_allowed(choice, starts_now=True)
        if choice.pool is None:
            return Decision.START
        if self._held and line.is_for(self._held, choice):
            return Decision.TAKE_HELD
        self.check_possible(choice)
        return Decision.START if self.left_for(choice).free(choice.shape) else Decision.WAIT

    def check_allowed(self, choice: Choice, *, starts_now: bool) -> None:
        """Someone who only waits may have other slices, since they can stop those first."""
        if choice.pool is not None:
            attendance.check_no_exam(self._labs_now, self._user, choice)
            if starts_now:
                self._check_slice_count()
        if choice.rate and choice.course is not None:
            self.credit(choice.course).check(choice.rate)

    def check_possible(self, choice: Choice) -> None:
        assert choice.pool is not None
        placing.check_possible(self._tx, choice.pool, choice.shape, self.pool(choice.pool)[0])

    def credit(self, course: Course) -> CreditCheck:
        if course.id not in self._credit:
            self._credit[course.id] = CreditCheck(self._tx, course, self._user, self._replacing)
        return self._credit[course.id]

    def pool(self, pool_id: str) -> tuple[PoolCapacity, list[Lease]]:
        """What it has free, counting the places that the user would give up, and its line."""
        if pool_id not in self._pools:
            given_up = [lease.id for lease in (self._replacing, self._held) if lease]
            free = capacity.of_pool(self._tx, pool_id, *given_up)
            self._pools[pool_id] = free, capacity.waiting_in(self._tx, pool_id)
        return self._pools[pool_id]

    def left_for(self, choice: Choice) -> PoolCapacity:
        """What the choice's pool has left once those who are ahead in the line are served."""
        assert choice.pool is not None
        free, waiting = self.pool(choice.pool)
        key = (choice.pool, ahead := self._count_ahead(choice, waiting))
        if key not in self._left:
            self._left[key] = free.copy() if ahead else free
            for lease in waiting[:ahead]:
                self._left[key].take_or_keep(lease.shape, lease.avoided)
        return self._left[key]

    @cached_property
    def ticket(self) -> Lease | None:
        return line.ticket_of(self._tx, self._user)

    @property
    def _held(self) -> Lease | None:
        return self.ticket if self.ticket and self.ticket.state == LeaseState.HELD else None

    @cached_property
    def _labs_now(self) -> list[attendance.Attendance]:
        return attendance.labs_of(self._tx, self._user, on_now=True)

    @cached_property
    def _slice_count(self) -> int:
        theirs = lifecycle.serving(self._tx, self._user)
        return sum(lease.pool is not None and lease is not self._replacing for lease in theirs)

    def _check_slice_count(self) -> None:
        if self._slice_count >= (most := self._tx.settings.admission.slices_per_user):
            have = "You already have " + ("a slice" if most == 1 else f"{most} slices")
            message = f"{have} on another server. Stop that first, or start with none."
            raise Refused(Reason.TOO_MANY_SLICES, message, 409)

    def _count_ahead(self, choice: Choice, waiting: list[Lease]) -> int:
        """A ticket gives its turn only to what it is for. Anything else is a new request."""
        if self.ticket and line.is_for(self.ticket, choice):
            return waiting.index(self.ticket) if self.ticket in waiting else 0
        turn = line.order_for(self._tx, choice.shape)
        ahead = [lease for lease in waiting if (lease.queued_at or 0) <= turn]
        # Users may pass their own ticket if that passes nobody else.
        return len(ahead) - 1 if ahead and ahead[-1].user == self._user else len(ahead)
