"""A table's rows as students. Each row gives a student or is skipped with a reason."""

from __future__ import annotations

import re
from collections import Counter

from fracspawner.roster import cells, layouts, sections
from fracspawner.roster.cells import Row
from fracspawner.roster.enrol import Enrolment
from fracspawner.roster.headings import key
from fracspawner.roster.model import Format, Options, SkipReason
from fracspawner.roster.table import Table

_SUMMARIES = {"total", "totals", "average", "classaverage", "mean", "median", "pointspossible"}
_AVAILABLE = {"", "yes", "y", "true", "1", "si", "oui", "ja", "sim", "available"}
_LEFT = {"dropped", "withdrawn", "inactive", "suspended", "deleted", "waitlisted", "waitlist"}
_STAFF = {"teacher", "noneditingteacher", "instructor", "ta", "teachingassistant", "assistant"}
_STAFF |= {"designer", "observer", "manager", "grader", "staff"}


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
        self.status = table.first_of("status")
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
            english=self.format == "canvas",
            commas=self.section is not None
            and self.table.keys[self.section] in layouts.GROUP_LISTS,
            notices=notices,
        )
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
        if self.overfull:
            more = f" (and {len(self.overfull) - 1} more)" if len(self.overfull) > 1 else ""
            notices.append(
                f"Line {self.overfull[0]}{more} has more cells than there are headings, "
                "so only its login was read."
            )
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
        if label.startswith("# ") or (key(label) in _SUMMARIES and not label.islower()):
            return "not_student", "it is a summary or a comment"
        if self.format == "canvas" and not cell and not any(row.cells[:2]):
            return "not_student", "it describes the assignments"
        if self.format == "google" and not cell and not all(map(row.get, self.name_columns)):
            return "not_student", "it describes the assignments"
        if self.emails and "@" not in cell and not cells.is_placeholder(cell):
            return "bad_login", "its login is not an email address like the others"
        return None

    def _not_in_class(self, row: Row, name: str) -> tuple[SkipReason, str] | None:
        cell = row.get(self.login)
        if self.format == "canvas" and self._is_test_student(row, name):
            return "test_student", "it is Canvas's test student"
        if "_previewuser" in f"{cell} {name}".lower():
            return "test_student", "it is a preview account"
        roles = {key(role) for role in row.get(self.role).split(",")}
        if roles <= _STAFF:
            return "staff", f"its role is {row.get(self.role)[:40]}"
        status = key(row.get(self.status))
        if self.format == "blackboard" and status not in _AVAILABLE and status != "active":
            return "inactive", "the student is marked as not available"
        if status in _LEFT:
            return "inactive", f"its status is {status}"
        return None

    def _is_test_student(self, row: Row, name: str) -> bool:
        keys = self.table.keys
        login = row.get(keys.index("sisloginid")) if "sisloginid" in keys else ""
        named = sorted(re.findall(r"\w+", name.lower())) == ["student", "test"]
        digest = bool(re.fullmatch("[0-9a-fA-F]{40}", login))
        if digest and not named and row is self.table.body[-1]:
            # The name is translated. Where real logins are digests, this one is not alone.
            others = self.table.values(keys.index("sisloginid"))
            return sum(len(other) == 40 for other in others) * 2 <= len(others)
        return named and (digest or not login)
