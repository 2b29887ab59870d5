"""What goes into the reader and what comes out. `dataclasses.asdict` makes JSON of each."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Format = Literal[
    "canvas",
    "moodle",
    "blackboard",
    "brightspace",
    "nbgrader",
    "google",
    "github",
    "table",
    "list",
    "group",
    "platform",
]
FORMAT_NAMES: dict[Format, str] = {
    "canvas": "Canvas gradebook",
    "moodle": "Moodle export",
    "blackboard": "Blackboard gradebook",
    "brightspace": "Brightspace gradebook",
    "nbgrader": "nbgrader export",
    "google": "Google Classroom grades",
    "github": "GitHub Classroom roster",
    "table": "table",
    "list": "list of names",
    "group": "hub group",
    "platform": "learning platform's list",
}
SkipReason = Literal[
    "heading",
    "not_student",
    "test_student",
    "staff",
    "inactive",
    "no_login",
    "bad_login",
    "shifted",
    "duplicate",
    "clash",
]


@dataclass(frozen=True)
class Options:
    """Overrides of what is detected. A column is its heading, or its number from 1."""

    login_column: str | int | None = None
    section_column: str | int | None = None
    ignore_sections: bool = False
    drop_domain: bool = False
    lowercase: bool = True  # as JupyterHub's authenticators do by default
    every_cell: bool = False  # the input is logins and nothing else, however they are laid out
    heading_line: int | None = None  # 0: there are no headings
    sheet: str | None = None


@dataclass(frozen=True)
class Student:
    login: str
    name: str | None = None
    sections: tuple[str, ...] = ()


@dataclass(frozen=True)
class Skipped:
    line: int
    reason: SkipReason
    message: str
    who: str = ""  # the row's login or name, where it has one


@dataclass(frozen=True)
class Column:
    number: int
    heading: str  # empty where there is none
    samples: tuple[str, ...] = ()  # only for a column that could hold logins

    @property
    def label(self) -> str:
        return f'"{self.heading}"' if self.heading else f"column {self.number}"


@dataclass(frozen=True)
class Roster:
    """A class list: each login once, in the order given."""

    format: Format
    students: tuple[Student, ...]
    skipped: tuple[Skipped, ...] = ()
    notices: tuple[str, ...] = ()
    login_column: Column | None = None
    section_column: Column | None = None  # None: the list says nothing about sections
    columns: tuple[Column, ...] = ()  # all that may be chosen instead
    sheets: tuple[str, ...] = ()

    @property
    def logins(self) -> list[str]:
        return [student.login for student in self.students]

    def gives_sections_of(self, login: str) -> bool:
        """If not, the student keeps the sections that they have."""
        return self.section_column is not None

    @classmethod
    def from_group(cls, logins: Iterable[str]) -> Roster:
        """The members of a hub group, whose names the hub has already normalised."""
        return cls("group", tuple(Student(login) for login in dict.fromkeys(logins)))


@dataclass(frozen=True)
class Question:
    """The login column is unclear. Read again with `Options.login_column` set to the answer."""

    format: Format
    message: str
    candidates: tuple[Column, ...]
    columns: tuple[Column, ...]
    notices: tuple[str, ...] = ()
    sheets: tuple[str, ...] = ()
