"""Alerts about budgets and funds that are nearly spent."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from sqlalchemy import select

from fracspawner.service.billing import balances
from fracspawner.service.runtime import alerts
from fracspawner.store.tables import Alert, Course, Entry, Fund, Lease
from fracspawner.store.transaction import Tx
from fracspawner.units import DAY_S, MICRO, format_credits

BUDGET_LOW = "budget_low"
FUND_LOW = "fund_low"
_IN_USE_FOR_S = 14 * DAY_S


@dataclass(frozen=True)
class AlertChange:
    kind: str
    subject: str
    message: str | None
    """None clears the alert."""


def changes(tx: Tx) -> list[AlertChange]:
    """A read, so that going through every course holds up no write. An alert is raised only while
    the credits are in use, or each course of an earlier term would raise one."""
    rows = tx.all(Alert, alerts.STANDING, Alert.kind.in_((BUDGET_LOW, FUND_LOW)))
    standing = {(alert.kind, alert.subject): alert.message for alert in rows}
    wanted: dict[tuple[str, str], str | None] = dict.fromkeys(standing)
    for kind, limit, courses in _limits(tx):
        key, message = (kind, limit.id), _message(tx, limit)
        if message and (key in standing or any(_is_in_use(tx, each) for each in courses)):
            wanted[key] = message
    return [AlertChange(*key, text) for key, text in wanted.items() if text != standing.get(key)]


def apply(tx: Tx, found: list[AlertChange]) -> None:
    for each in found:
        course_id = each.subject if each.kind == BUDGET_LOW else None
        if each.message is None:
            alerts.clear(tx, each.kind, each.subject)
        else:
            alerts.raise_alert(tx, each.kind, each.subject, each.message, course_id=course_id)


def _limits(tx: Tx) -> Iterator[tuple[str, Course | Fund, list[Course]]]:
    """Each budget and fund that an open course draws on, with those courses."""
    by_fund: dict[Fund, list[Course]] = {}
    for course in tx.all(Course, Course.archived_at.is_(None), order=Course.id):
        for limit in balances.limits_of(course) if course.terms.credits else ():
            if isinstance(limit, Fund):
                by_fund.setdefault(limit, []).append(course)
            else:
                yield BUDGET_LOW, course, [course]
    yield from ((FUND_LOW, fund, courses) for fund, courses in by_fund.items())


def _is_in_use(tx: Tx, course: Course) -> bool:
    paying = select(Lease.id).where(balances.PAYING, Lease.course_id == course.id)
    lately = select(Entry.id).where(
        Entry.course_id == course.id, Entry.counts_at > tx.now - _IN_USE_FOR_S
    )
    return bool(course.booked or tx.run_first(paying.limit(1)) or tx.run_first(lately.limit(1)))


def _message(tx: Tx, limit: Course | Fund) -> str | None:
    """None unless it is nearly spent."""
    amount = limit.amount if isinstance(limit, Fund) else limit.terms.budget_micro or 0
    left = balances.shared_balance(tx, limit).left
    if 100 * (amount - left) < tx.settings.notifications.nearly_spent * amount:
        return None
    what = f"The fund {limit.id}" if isinstance(limit, Fund) else f"The budget of {limit.name}"
    return (
        f"{what} has {format_credits(left / MICRO)} of its {format_credits(amount / MICRO)} "
        "credits left. The rest is spent, or booked for labs. An admin can raise it."
    )
