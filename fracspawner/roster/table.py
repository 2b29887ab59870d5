"""Rows as a table: where its headings are, and which columns may be shown or chosen."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from fracspawner.errors import UserError
from fracspawner.roster import cells
from fracspawner.roster.cells import Row
from fracspawner.roster.headings import (
    IDENTIFYING,
    RECORD_IDS,
    Kind,
    is_grade_heading,
    key,
    kind_of,
)
from fracspawner.roster.limits import HEAD_ROWS
from fracspawner.roster.model import Column
from fracspawner.roster.standing import STUDENT_WORDS

_SAMPLE_ROWS = 200
_SAMPLES_SHOWN = 3
# Headings that could as well be somebody's login in a plain list.
_ALSO_LOGINS = {"user", "student", "name", "id", "mail", "first", "last", "account", "group"}
# Alone in a row and in lower case, these are likelier to be logins than headings.
_SURNAMES = {"roll", "roller", "rollen", "papel", "stato", "estado", "elev", "grupp"}


@dataclass
class Table:
    titles: list[Row]
    heading: Row | None
    body: list[Row]
    guessed: bool = False  # no heading was a known one

    @cached_property
    def headings(self) -> list[str]:
        given = self.heading.cells if self.heading else []
        width = max(len(given), max((len(row.cells) for row in self.body), default=0))
        return given + [""] * (width - len(given))

    @cached_property
    def kinds(self) -> list[Kind | None]:
        return [self._kind(index) for index in range(len(self.headings))]

    def _kind(self, index: int) -> Kind | None:
        kind = kind_of(self.headings[index])
        if kind in IDENTIFYING and self.holds_participant_numbers(index):
            return None
        # "Roll" is Swedish for a role, and in English heads students' numbers.
        return None if kind == "role" and self.mostly(index, cells.is_marked) else kind

    @cached_property
    def keys(self) -> list[str]:
        return [key(heading) for heading in self.headings]

    def of_kind(self, kind: Kind) -> list[int]:
        return [index for index, found in enumerate(self.kinds) if found == kind]

    def first_of(self, kind: Kind) -> int | None:
        return next(iter(self.of_kind(kind)), None)

    def values(self, index: int) -> list[str]:
        """A sample of a column's cells that are not empty."""
        found = (row.get(index) for row in self.body[:_SAMPLE_ROWS])
        return [cell for cell in found if not cells.is_placeholder(cell)]

    def is_empty(self, index: int) -> bool:
        return not any(row.get(index) for row in self.body)

    def mostly(self, index: int, test: Callable[[str], bool]) -> bool:
        values = self.values(index)
        return sum(map(test, values)) * 2 > len(values)

    def holds_emails(self, index: int) -> bool:
        return self.mostly(index, cells.is_email)

    def holds_participant_numbers(self, index: int) -> bool:
        """Whether it is the first column of a Moodle grading worksheet, which names nobody."""
        return self.keys[index] in RECORD_IDS and self.mostly(index, cells.is_participant_number)

    @cached_property
    def is_moodle_worksheet(self) -> bool:
        return any(map(self.holds_participant_numbers, range(len(self.headings))))

    def holds_grades(self, index: int) -> bool:
        if self.kinds[index] is not None:
            return False
        values = self.values(index)
        mostly = sum(map(cells.is_grade, values)) * 2 >= len(values) > 0
        return mostly or is_grade_heading(self.headings[index])

    @cached_property
    def candidates(self) -> list[int]:
        """The columns whose cells could be logins."""
        return [index for index in range(len(self.headings)) if self._could_be_logins(index)]

    def _could_be_logins(self, index: int) -> bool:
        kind = self.kinds[index]
        if kind in ("section", "role", "status") or self.holds_grades(index):
            return False
        if self.holds_participant_numbers(index):
            return False
        values = [cells.split_address(cell)[0] for cell in self.values(index)]
        logins = [value for value in values if cells.is_login(value)]
        if kind in IDENTIFYING:
            return bool(logins)
        if kind is not None and not any(v.islower() or cells.is_marked(v) for v in logins):
            return False  # people's names
        return len(set(logins)) * 2 > len(values)

    def column(self, index: int) -> Column:
        samples: list[str] = []
        if index in self.candidates:
            logins = dict.fromkeys(cells.split_address(cell)[0] for cell in self.values(index))
            known = self.kinds[index] in IDENTIFYING
            samples = [v for v in logins if cells.is_login(v) and (known or not cells.is_grade(v))]
        # What was taken for headings may be a student's row.
        heading = "" if cells.is_grade(self.headings[index]) else self.headings[index][:100]
        return Column(index + 1, heading, tuple(samples[:_SAMPLES_SHOWN]))

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return tuple(
            self.column(index)
            for index, heading in enumerate(self.headings)
            if (heading or self.values(index)) and not is_grade_heading(heading)
        )

    def find(self, wanted: str | int) -> int:
        """The index of the column that the user named or numbered."""
        text = cells.clean(str(wanted))
        found = [i for i, name in enumerate(self.keys) if name and name == key(text)]
        if text.isdecimal() and len(text) < 5:
            found = [int(text) - 1] if 1 <= int(text) <= len(self.headings) else []
        if len(found) > 1:
            numbers = " and ".join(str(index + 1) for index in found)
            raise UserError(f'Columns {numbers} are each headed "{text}". Give a number.')
        if not found:
            there = ", ".join(column.label for column in self.columns[:20])
            raise UserError(f'There is no column "{text}". The columns are: {there}.')
        if is_grade_heading(self.headings[found[0]]):
            raise UserError(f'Column "{text}" holds grades, which are never read. Choose another.')
        return found[0]


def find_table(rows: list[Row], heading_line: int | None = None) -> Table:
    if heading_line == 0:
        return Table([], None, rows)
    if heading_line is not None:
        at = next((i for i, row in enumerate(rows) if row.line == heading_line), None)
        if at is None:
            raise UserError(f"No row starts on line {heading_line}, so it has no headings.")
    else:
        at = _known_heading(rows[:HEAD_ROWS])
    if at is not None:
        return Table(rows[:at], rows[at], rows[at + 1 :])
    start = _count_titles(rows[:HEAD_ROWS])
    if _stands_out(rows[start], rows[start + 1 : start + _SAMPLE_ROWS]):
        return Table(rows[:start], rows[start], rows[start + 1 :], guessed=True)
    return Table(rows[:start], None, rows[start:])


def _known_heading(rows: list[Row]) -> int | None:
    """The row with the most known headings; of equals, the first."""
    best, best_score = None, 0
    logins_above = 0
    for at, row in enumerate(rows):
        known = [i for i, cell in enumerate(row.cells) if kind_of(cell)]
        known = [i for i in known if not _is_value(row, i, rows)]
        score = sum(2 if kind_of(row.cells[i]) in IDENTIFYING else 1 for i in known)
        is_surname = len(known) == 1 and row.cells[known[0]] in _SURNAMES
        if is_surname or any(map(cells.is_email, row.cells)):
            score = 0
        elif len(known) == 1:
            # One word among logins is one more login, though a title can look like a login too.
            doubtful = score == 1 or row.cells[known[0]] in _ALSO_LOGINS
            if logins_above > (0 if doubtful else 2):
                score = 0
        if score > best_score:
            best, best_score = at, score
        logins_above += cells.is_login(row.filled[0])
    return best


def _is_value(row: Row, index: int, rows: list[Row]) -> bool:
    """Whether a word such as "Student" recurs down its column, as in a column of roles."""
    word = row.cells[index]
    return (key(word) in _ALSO_LOGINS or key(word) in STUDENT_WORDS) and any(
        other.get(index) == word and other.filled != row.filled for other in rows
    )


def _count_titles(rows: list[Row]) -> int:
    """How many rows at the top have a single cell, above a table that has more."""
    usual = Counter(len(row.filled) for row in reversed(rows)).most_common(1)[0][0]
    for at, row in enumerate(rows):
        first = cells.split_address(row.filled[0])[0]
        if usual == 1 or len(row.filled) > 1 or (cells.is_login(first) and first.islower()):
            return at
    return 0


def _stands_out(first: Row, below: list[Row]) -> bool:
    """Whether the first row has a label above a column of addresses, numbers or the like."""
    if any("@" in cell or cell.replace(".", "").isdigit() for cell in first.cells):
        return False
    wide = len(first.filled) > 1
    if wide and any(is_grade_heading(cell) and " " not in cell for cell in first.cells):
        return True
    for index, label in enumerate(first.cells):
        values = [row.get(index) for row in below if row.get(index)]
        if not label or not values or cells.is_marked(label) or cells.is_grade(label):
            continue
        if cells.is_placeholder(label) or (label.islower() and not wide):
            continue
        if all(map(cells.is_marked, values)) and not label.islower():
            return True
        if wide and not label.islower() and all(value.islower() for value in values):
            return True
        if wide and all(cells.is_email(value) or value.isdigit() for value in values):
            return True
    return False
