"""One line of a statement."""

from __future__ import annotations

from dataclasses import dataclass

from fracspawner.store.tables import Entry, EntryKind

LAPSED = "Those credits had lapsed"


@dataclass(frozen=True)
class Line:
    at: int | None
    """None for the opening allowance."""
    kind: str
    """An entry's kind, or `allowance`, `lapse` or `running`."""
    amount: int
    """What it added to the balance."""
    text: str
    lease_id: str | None = None
    by: str | None = None
    why: str | None = None


def time_of(entry: Entry) -> int:
    """Where a statement puts it."""
    return entry.counts_at if entry.kind == EntryKind.CHARGE else entry.written_at
