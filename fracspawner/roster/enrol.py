"""Gathers students one at a time, so that each login is valid, normalised and there once."""

from __future__ import annotations

from fracspawner.roster import cells
from fracspawner.roster.model import Options, Skipped, SkipReason, Student


class Enrolment:
    def __init__(self, options: Options, *, repeats_expected: bool = False) -> None:
        self.options = options
        self.repeats_expected = repeats_expected
        self._names: dict[str, str] = {}
        self._sections: dict[str, set[str]] = {}
        self.skipped: list[Skipped] = []
        self._first_seen: dict[str, tuple[int, str]] = {}  # login: line, and login with domain

    @property
    def students(self) -> tuple[Student, ...]:
        return tuple(
            Student(login, name or None, tuple(sorted(self._sections[login])))
            for login, name in self._names.items()
        )

    def skip(self, line: int, reason: SkipReason, message: str, who: str = "") -> None:
        # In a row that is out of step with its headings, any cell may be a grade.
        self.skipped.append(Skipped(line, reason, message, "" if cells.is_grade(who) else who[:80]))

    def add(self, line: int, cell: str, name: str = "", sections: tuple[str, ...] = ()) -> None:
        given, beside = cells.split_address(cell)
        name = (name or beside)[: cells.MAX_NAME_CHARS]
        if cells.is_placeholder(given):
            self.skip(line, "no_login", "it has no login", name)
        elif not cells.is_login(given):
            self.skip(line, "bad_login", _fault(given), name or _quotable(given))
        else:
            self._add(line, given.lower() if self.options.lowercase else given, name, sections)

    def _add(self, line: int, whole: str, name: str, sections: tuple[str, ...]) -> None:
        login = whole.partition("@")[0] if self.options.drop_domain else whole
        if login not in self._names:
            self._names[login], self._sections[login] = name, set(sections)
            self._first_seen[login] = (line, whole)
            return
        first_line, first = self._first_seen[login]
        if "@" in whole and "@" in first and whole.lower() != first.lower():
            message = f"without its domain it is the same login as {first} on line {first_line}"
            self.skip(line, "clash", message, whole)
            return
        also = "" if self._sections[login].issuperset(sections) else "; its sections were added"
        self._names[login] = self._names[login] or name
        self._sections[login].update(sections)
        if not self.repeats_expected:
            self.skip(line, "duplicate", f"it repeats line {first_line}{also}", login)

    def notices(self) -> list[str]:
        found = []
        addresses = sum("@" in login for login in self._names)
        if addresses:
            share = "The logins" if addresses == len(self._names) else "Some logins"
            found.append(
                f"{share} are email addresses. If the hub knows people by the part before "
                "the @, drop the domain."
            )
        lengths = {len(login) for login in self._names if login.isdigit()}
        if len(lengths) > 1:
            found.append(
                "The logins are numbers of different lengths. "
                "Check that a spreadsheet has not removed leading zeros."
            )
        return found


def _fault(text: str) -> str:
    if cells.is_rounded(text):
        return "a spreadsheet has rounded the login; export again, or format the column as text"
    if len(text) > cells.MAX_NAME_CHARS:
        return f"the login is longer than {cells.MAX_NAME_CHARS} characters"
    if cells.is_grade(text):
        return "a number stands where the login should be"
    if " " in text:
        return "a login has no spaces"
    return "the login has a character that logins do not have"


def _quotable(text: str) -> str:
    """A bad login, unless it may be a whole row that was not split, grades and all."""
    words = text.split()
    unsplit = any(mark in text for mark in ",;|:") or any(map(cells.is_grade, words))
    return "" if unsplit else text
