"""A table's rows as students. Each row gives a student or is skipped with a reason."""

from __future__ import annotations

import re
from collections import Counter
from functools import cached_property

from fracspawner.roster import cells, doubts, layouts, sections, standing, words
from fracspawner.roster.cells import Row
from fracspawner.roster.enrol import Enrolment
from fracspawner.roster.headings import key
from fracspawner.roster.model import Format, Options, SkipReason
from fracspawner.roster.table import Table

_SUMMARIES = words.keys(lambda language: language.summary)
_DIGEST = re.compile("[0-9a-fA-F]{40}")


class Records:
    def __init__(
        self, table: Table, format: Format, login: int, section: int | None, *, delimited: bool
    ) -> None:
        self.table = table
        self.format = format
        self.login = login
        self.section = section
        self.delimited = delimited
        self.emails = table.kinds[login] == "email" and table.holds_emails(login)
        self.overfull: list[int] = []
        self.role = table.first_of("role")
        # A grading worksheet's status is that of the submission.
        self.status = None if table.is_moodle_worksheet else table.first_of("status")
        first, last, name = (table.first_of(kind) for kind in ("first", "last", "name"))
        if first is not None and last is None:
            last = name  # as in "Name, Vorname"
        parts = [first, last] if name is None or first is not None else [name]
        self.name_columns = [index for index in parts if index not in (None, login)]
        self.usual_width = Counter(len(row.cells) for row in table.body).most_common(1)[0][0]

    def gather(self, options: Options, notices: list[str]) -> Enrolment:
        found = Enrolment(options, repeats_expected=layouts.is_nbgrader_grades(self.table))
        split = sections.split_all(
            {row.get(self.section) for row in self.table.body if not self._is_shifted(row)},
            joined=self.format == "canvas",
            commas=self.section is not None
            and self.table.keys[self.section] in layouts.GROUP_LISTS,
            notices=notices,
        )
        people = []
        for row in self.table.body:
            cell = row.get(self.login)
            if self._is_shifted(row):
                self._add_shifted(row, found)
                continue
            name = self._name(row)
            if verdict := self._not_a_person(row) or self._not_in_class(row, name):
                found.skip(row.line, *verdict, name or (cell if cells.is_login(cell) else ""))
            else:
                found.add(row.line, cell, name, split[row.get(self.section)])
                people.append(row)
        if self.overfull:
            more = f" (and {len(self.overfull) - 1} more)" if len(self.overfull) > 1 else ""
            notices.append(
                f"Line {self.overfull[0]}{more} has more cells than there are headings, "
                "so only its login was read."
            )
        notices += doubts.about_standing(self.table, people, self.role, self.status)
        return found

    def _name(self, row: Row) -> str:
        # A row that lacks a cell has its grades further left.
        parts = map(row.get, self.name_columns)
        return " ".join(p for p in parts if p and not (cells.is_marked(p) and cells.is_grade(p)))

    def _is_shifted(self, row: Row) -> bool:
        if not self.delimited or self.table.heading is None:
            return False
        width = len(self.table.heading.cells)
        return any(row.cells[width:]) or len(row.cells) > max(width, self.usual_width)

    def _add_shifted(self, row: Row, found: Enrolment) -> None:
        """An unquoted comma moves the cells after it, so only what is still sure is kept."""
        cell = row.get(self.login)
        before_names = self.login == 0 or self.table.keys[self.login] == "studentid"
        sure = cells.is_email(cell) if self.emails else before_names
        if sure and self.section is None and self.role is None and self.status is None:
            found.add(row.line, cell)
            self.overfull.append(row.line)
        else:
            message = "it has more cells than there are headings; put quotes around names"
            found.skip(row.line, "shifted", message, cell if sure and cells.is_login(cell) else "")

    def _not_a_person(self, row: Row) -> tuple[SkipReason, str] | None:
        cell = row.get(self.login)
        if cell and key(cell) == self.table.keys[self.login]:
            return "heading", "it repeats the headings"
        label = row.filled[0]
        if label.startswith("# ") or self._is_summary(label, cell):
            return "not_student", "it is a summary or a comment"
        if self.format == "canvas" and not cell and not any(row.cells[:2]):
            return "not_student", "it describes the assignments"
        if self.format == "google" and not cell and not all(map(row.get, self.name_columns)):
            return "not_student", "it describes the assignments"
        if self.emails and "@" not in cell and not cells.is_placeholder(cell):
            return "bad_login", "its login is not an email address like the others"
        return None

    @staticmethod
    def _is_summary(label: str, login: str) -> bool:
        """Mean and Medel are surnames too, so a row with a login of its own is a person's."""
        has_login = login != label and cells.is_login(login) and not cells.is_grade(login)
        return key(label) in _SUMMARIES and not label.islower() and not has_login

    def _not_in_class(self, row: Row, name: str) -> tuple[SkipReason, str] | None:
        cell = row.get(self.login)
        if self.format == "canvas" and self._is_test_student(row, name):
            return "test_student", "it is Canvas's test student"
        if "_previewuser" in f"{cell} {name}".lower():
            return "test_student", "it is a preview account"
        if standing.is_staff(row.get(self.role)):
            return "staff", f"its role is {row.get(self.role)[:40]}"
        if standing.has_left(status := row.get(self.status)):
            if self.format == "blackboard":
                return "inactive", "the student is marked as not available"
            return "inactive", f"its status is {status[:40].lower()}"
        return None

    def _is_test_student(self, row: Row, name: str) -> bool:
        login = row.get(self.canvas_login)
        named = sorted(re.findall(r"\w+", name.lower())) == ["student", "test"]
        digest = bool(_DIGEST.fullmatch(login))
        if digest and not named:
            # The name is translated. Where real logins are digests, this one is not alone.
            is_last = row is self.table.body[-1]
            return self.digests * 2 <= len(self.table.body) and (is_last or self.digests == 1)
        return named and (digest or not login)

    @cached_property
    def canvas_login(self) -> int | None:
        keys = self.table.keys
        return keys.index("sisloginid") if "sisloginid" in keys else None

    @cached_property
    def digests(self) -> int:
        return sum(bool(_DIGEST.fullmatch(row.get(self.canvas_login))) for row in self.table.body)
