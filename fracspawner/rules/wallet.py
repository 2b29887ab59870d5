"""What a student or a team can spend: an allowance, and grants."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from fracspawner.rules.causes import Cause
from fracspawner.rules.prices import seconds_to_spend
from fracspawner.rules.quota import NEVER, Schedule
from fracspawner.units import HOUR_S

ALLOWANCE = 0
"""Stands for the allowance among the ids of grants."""


@dataclass(frozen=True)
class CreditGrant:
    """What is left of a grant."""

    id: int
    left: int
    expires: int


@dataclass
class Wallet:
    schedule: Schedule
    now: int
    spent: int = 0
    """Of the quota, since the last reset."""
    grants: list[CreditGrant] = field(default_factory=list)

    @property
    def left(self) -> int:
        return sum(left for _, _, left in self._sources())

    @property
    def parts(self) -> list[tuple[int, int]]:
        """(when it lapses, what is left), in the order in which they are spent."""
        return [(lapses, left) for lapses, _, left in self._sources()]

    def _sources(self) -> list[tuple[int, int, int]]:
        """(when it lapses, the grant's id or `ALLOWANCE`, what is left), soonest first."""
        sources = [(grant.expires, grant.id, grant.left) for grant in self.grants]
        if period := self.schedule.at(self.now):
            sources.append((period.lapses, ALLOWANCE, period.amount - self.spent))
        return sorted(source for source in sources if source[0] > self.now and source[2] > 0)

    def draw(self, amount: int) -> list[tuple[int | None, int]]:
        """Spend what lapses soonest first, and no more than there is. Gives (grant id, part)."""
        parts: dict[int, int] = {}
        for _, source, left in self._sources():
            if amount > 0:
                parts[source] = min(left, amount)
                amount -= parts[source]
        self.spent += parts.get(ALLOWANCE, 0)
        self.grants = [
            replace(grant, left=grant.left - parts.get(grant.id, 0)) for grant in self.grants
        ]
        return [(source or None, part) for source, part in parts.items()]

    def next_change(self) -> int:
        period = self.schedule.at(self.now)
        expiries = (grant.expires for grant in self.grants if grant.expires > self.now)
        return min([period.end if period else NEVER, *expiries])

    def runs_out(self, rate: int, through_reset: bool) -> tuple[int, Cause]:
        """When spending at this rate must stop, and why."""
        wallet = replace(self)
        while True:
            change, period = wallet.next_change(), self.schedule.at(wallet.now)
            empty = wallet.now + seconds_to_spend(wallet.left, rate)
            if empty < change:
                return empty, Cause.CREDITS
            wallet.draw(rate * (change - wallet.now) // HOUR_S)
            wallet.now = change
            if period and period.end == change and period.reset:
                wallet.spent = 0
                if not (through_reset and wallet.left):
                    return change, Cause.QUOTA_RESET
