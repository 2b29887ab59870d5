"""Says which roles and statuses were not understood, since their rows were taken for students."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from fracspawner.roster import cells, standing
from fracspawner.roster.cells import Row
from fracspawner.roster.table import Table

_WORDS_SHOWN = 3
_LONGEST_YES_OR_NO = 5


class _Topic(NamedTuple):
    heading: str
    skips: Callable[[str], bool | None]
    skipped: str


_ROLE = _Topic("Role", standing.is_staff, "staff")
_STATUS = _Topic("Status", standing.has_left, "people who have left")


def about_standing(
    table: Table, students: list[Row], role: int | None, status: int | None
) -> list[str]:
    notices = []
    for topic, index in ((_ROLE, role), (_STATUS, status)):
        if index is None:
            notices += _unknown_headings(table, topic)
        else:
            notices += _unknown_cells(table, students, index, topic)
    return notices


def _unknown_cells(table: Table, students: list[Row], index: int, topic: _Topic) -> list[str]:
    found = dict.fromkeys(row.get(index) for row in students)
    unknown = [cell for cell in found if topic.skips(cell) is None]
    if not unknown:
        return []
    quoted = [f'"{cell[:40]}"' for cell in unknown if not _may_be_grade(cell)]
    shown = ", ".join(quoted[:_WORDS_SHOWN]) or "some cells"
    more = " and others" if len(quoted) > _WORDS_SHOWN else ""
    return [
        f"Under {table.column(index).label}, {shown}{more} could not be understood, so those rows "
        f"were taken for students. Check the list for {topic.skipped}."
    ]


def _may_be_grade(cell: str) -> bool:
    return cells.is_grade(cell) or cells.is_marked(cell)


def _unknown_headings(table: Table, topic: _Topic) -> list[str]:
    return [
        f"The heading of {table.column(index).label} was not understood, and its cells seem to "
        f"name {topic.skipped}. Head it {topic.heading} to have them skipped."
        for index, kind in enumerate(table.kinds)
        if kind is None and not table.holds_grades(index) and _is_about(table, index, topic)
    ]


def _is_about(table: Table, index: int, topic: _Topic) -> bool:
    # A column of Yes and No may be about anything.
    values = {cell for cell in table.values(index) if len(cell.encode()) > _LONGEST_YES_OR_NO}
    return {True, False} <= set(map(topic.skips, values))
