"""A course's ledger as CSV."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from zoneinfo import ZoneInfo

from sqlalchemy import select

from fracspawner.messages.console import Days
from fracspawner.rules.quota import day_end, day_start
from fracspawner.service.reporting import spreadsheet
from fracspawner.store.tables import Course, Entry, EntryKind, Team
from fracspawner.store.transaction import Tx
from fracspawner.units import MICRO

_HEADINGS = (
    *("id", "at", "user", "kind", "spent", "granted", "payer", "team", "start", "end"),
    *("lease", "corrects", "expires", "by", "why"),
)


def to_csv(tx: Tx, course_id: str, days: Days) -> bytes:
    """The entries that were written on these days, oldest first. Spending and grants have a column
    each, so that either can be summed."""
    zone = days.time_zone or tx.need(Course, course_id).terms.time_zone
    entries = select(*Entry.__table__.c, Entry.user).where(Entry.course_id == course_id)
    if days.start:
        entries = entries.where(Entry.written_at >= day_start(days.start, zone))
    if days.end:
        entries = entries.where(Entry.written_at < day_end(days.end, zone))

    teams = {team.id: team.name for team in tx.all(Team, Team.course_id == course_id)}

    def time(at: int | None) -> datetime | None:
        return None if at is None else datetime.fromtimestamp(at, ZoneInfo(zone))

    def rows() -> Iterator[list[spreadsheet.Cell]]:
        for x in tx.db.execute(entries.order_by(Entry.id).execution_options(yield_per=2000)):
            amount = x.amount / MICRO
            amounts = (None, amount) if x.kind == EntryKind.GRANT else (amount, None)
            yield [
                *(x.id, time(x.written_at), x.user, x.kind, *amounts, x.payer),
                teams.get(x.team_id),
                *(time(x.start_at), time(x.end_at), x.lease_id, x.corrects_id),
                *(time(x.expires_at), x.by, x.why),
            ]

    return spreadsheet.to_csv(_HEADINGS, rows())
