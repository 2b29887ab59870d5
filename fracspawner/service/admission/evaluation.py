"""The one place that decides whether a user may have what they chose, and whether it is free.

The spawn form, a start, a change of slice and the line all ask it, so they cannot disagree. It
changes nothing in the database.
"""

from __future__ import annotations

from dataclasses import replace
from enum import Enum, auto
from functools import cached_property

from fracspawner.errors import Refused
from fracspawner.messages.common import LeaseState
from fracspawner.messages.reasons import Reason
from fracspawner.rules.pools import Pools
from fracspawner.service.courses import archived
from fracspawner.service.labs import attendance
from fracspawner.service.leases import attachments, capacity, closed_cards, lifecycle, line, placing
from fracspawner.service.leases.choice import Choice, CreditCheck
from fracspawner.store.tables import Course, Lease, Team
from fracspawner.store.transaction import Tx


class Decision(Enum):
    START = auto()
    """It needs no slice, or one is free."""
    TAKE_HELD = auto()
    """This very slice is being kept for the user."""
    WAIT = auto()
    """It is allowed, but no such slice is free now."""


def nothing_free(tx: Tx, choice: Choice) -> Refused:
    closed = closed_cards.of_pools(tx, choice.pools)
    why = "No such slice is free now."
    if closed is not None:
        why = closed.message if closed.all_closed else f"{why} {closed.message}"
    message = f"{why} Take a place in the line, or use a free profile meanwhile."
    return Refused(Reason.NOTHING_FREE, message, 409)


class Evaluation:
    """One user's prospects for the server of this name, once any that has the name has ended.

    It reads each fact once for any number of choices, so make a new one after a write.
    """

    def __init__(self, tx: Tx, user: str, server_name: str | None = None) -> None:
        self._tx, self._user = tx, user
        tickets = line.tickets_of(tx, user)
        self.ticket = tickets.pop(None, None)
        self.kept_for_restart = tickets.pop(server_name, None)
        # A server that is changing slice counts once, whether or not it has stopped yet.
        self._kept_for = set(tickets)
        theirs = lifecycle.serving(tx, user)
        self.replacing = next(
            (x for x in theirs if x.server and x.server.name == server_name), None
        )
        self._other_slices = [
            x for x in theirs if x.pool is not None and x.server and x is not self.replacing
        ]
        self._credit: dict[tuple[str, Team | None], CreditCheck] = {}
        self._pools: dict[str, tuple[Pools, line.Order]] = {}
        self._left: dict[tuple[tuple[str, ...], int], Pools] = {}

    def decide(self, choice: Choice) -> Decision:
        """For a start now. Raises `Refused` for what no wait in the line would give."""
        self.check_allowed(choice, starts_now=True)
        if choice.pool is None:
            return Decision.START
        if held := self.held_for(choice):
            self._check_place_is_clear(held)
            return Decision.TAKE_HELD
        self.check_possible(choice)
        return Decision.START if self.left_for(choice).free(choice.wish) else Decision.WAIT

    def check_allowed(self, choice: Choice, *, starts_now: bool) -> None:
        """Someone who only waits may have other slices, since they can stop those first. An
        on-demand server is free, so credits are checked only when it attaches."""
        archived.check_open(choice.course)
        if choice.pool is not None:
            attendance.check_no_exam(self._labs_now, self._user, choice)
            if starts_now:
                self._check_slice_count()
        if choice.rate and choice.course is not None and not choice.shape.on_demand:
            self.credit(choice.course, choice.team).check(choice.rate)

    def check_possible(self, choice: Choice) -> None:
        assert choice.pool is not None
        placing.check_possible_in_any(self._tx, choice.wish, self.pools(choice.pool)[0])

    def credit(self, course: Course, team: Team | None = None) -> CreditCheck:
        if (key := (course.id, team)) not in self._credit:
            self._credit[key] = CreditCheck(self._tx, course, self._user, self.replacing, team)
        return self._credit[key]

    def pools(self, pool_id: str) -> tuple[Pools, line.Order]:
        """For the pools that share this one's line: what they have free, counting the places that
        the user would give up and those that are held for the absent; and who is present."""
        if pool_id not in self._pools:
            tx, linked = self._tx, self._tx.settings.linked_pools(pool_id)
            yielding = (lease.id for lease in line.held_for_absent(tx, linked))
            free = capacity.of_pools(tx, linked, *self.given_up, *yielding)
            order = line.present_order_in(tx, linked, self.ticket)
            self._pools |= dict.fromkeys(linked, (free, order))
        return self._pools[pool_id]

    def card_mib(self, pool_id: str) -> int:
        return self.pools(pool_id)[0][pool_id].new_card.size_mib

    @cached_property
    def given_up(self) -> list[str]:
        """The ids of the user's leases that would end before this server starts."""
        attached = attachments.of(self._tx, self.replacing) if self.replacing else None
        return [lease.id for lease in (self.replacing, attached, *self.held) if lease]

    def goes_ahead(self, choice: Choice) -> bool:
        """For a choice that need not wait: whether it would have to without its priority."""
        if not choice.priority_extra or choice.shape.on_demand or choice.pool is None:
            return False
        own = self.ticket if self.ticket and line.is_for(self.ticket, choice) else None
        turn = own.ticket.queued_at if own and own.ticket else self._turn_for(choice)
        free, order = self.pools(choice.pool)
        others = [each for each in order if not (self.ticket and each.lease_id == self.ticket.id)]
        wish = replace(choice.wish, avoided=self.avoided)
        return line.priority_helps(self._tx, free.copy(), others, wish, turn)

    def _turn_for(self, choice: Choice) -> int:
        return line.order_for(self._tx, choice.shape)

    def left_for(self, choice: Choice) -> Pools:
        """What the choice's pools have left once those who are ahead in the line are served."""
        assert choice.pool is not None
        free, order = self.pools(choice.pool)
        key = (tuple(free), ahead := self._count_ahead(choice, order))
        if key not in self._left:
            left = self._left[key] = free.copy() if ahead or self.avoided else free
            line.play(self._tx, left, order[:ahead])
            for room in (room for pool in left.values() for room in pool.cards):
                if room.card_id in self.avoided:
                    room.kept, room.home_slots = True, 0
        return self._left[key]

    @property
    def avoided(self) -> list[str]:
        """Cards beside which the user's last start failed, while they wait in line for another."""
        return self.ticket.avoided if self.ticket else []

    @property
    def held(self) -> list[Lease]:
        """The slices that are being kept for the user. Starting another slice gives them up."""
        theirs = (self.kept_for_restart, self.ticket)
        return [lease for lease in theirs if lease and lease.state == LeaseState.HELD]

    def held_for(self, choice: Choice) -> Lease | None:
        return next((lease for lease in self.held if line.is_for(lease, choice)), None)

    @cached_property
    def _labs_now(self) -> list[attendance.Attendance]:
        return attendance.labs_of(self._tx, self._user, on_now=True)

    def _check_slice_count(self) -> None:
        most = self._tx.settings.admission.slices_per_user
        if len({x.server.name for x in self._other_slices if x.server} | self._kept_for) >= most:
            have = "You already have " + ("a slice" if most == 1 else f"{most} slices")
            message = f"{have} on another server. Stop that first, or start with none."
            raise Refused(Reason.TOO_MANY_SLICES, message, 409)

    def _check_place_is_clear(self, held: Lease) -> None:
        """The line may have held a place that the user's own slices still take."""
        own = [lease for lease in self._other_slices if lease.pool == held.pool]
        if not own or held.pool not in self._tx.settings.pools:
            return
        taken = {card_id for lease in own for card_id in (lease.card_id, *lease.other_card_ids)}
        rooms = {room.card_id: room for room in self.pools(held.pool)[0][held.pool].cards}
        for card_id in taken & {held.card_id, *held.other_card_ids}:
            if card_id not in rooms or not rooms[card_id].holds(held.shape):
                message = "Your slice on another server is in this one's place. Stop that first."
                raise Refused(Reason.TOO_MANY_SLICES, message, 409)

    def _count_ahead(self, choice: Choice, order: line.Order) -> int:
        """A ticket gives its turn only to what it is for. Anything else is a new request."""
        ids, own = [waiter.lease_id for waiter in order], self.ticket
        if own and line.is_for(own, choice):
            return ids.index(own.id) if own.id in ids else 0
        turn = self._turn_for(choice)
        ahead = sum(waiter.queued_at <= turn for waiter in order)
        # Users may pass their own ticket if that passes nobody else.
        return ahead - 1 if own and ahead and ids[ahead - 1] == own.id else ahead
