"""What a class list would change. Once that is applied, the same list changes nothing."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from fracspawner.roster.model import Roster, Student


@dataclass(frozen=True)
class SectionChange:
    login: str
    before: tuple[str, ...]
    after: tuple[str, ...]


@dataclass(frozen=True)
class Changes:
    """Everyone in the class or on the list is in exactly one of the first four fields."""

    added: tuple[Student, ...]
    removed: tuple[str, ...]
    unchanged: tuple[str, ...]
    section_changed: tuple[SectionChange, ...]
    warnings: tuple[str, ...] = ()

    @property
    def empty(self) -> bool:
        return not (self.added or self.removed or self.section_changed)


def compare(
    current: Mapping[str, Collection[str]], roster: Roster, *, add_only: bool = False
) -> Changes:
    """Compare the class, as each login's sections, with a list.

    With `add_only` the list is a part of the class: nobody leaves the course or a section.
    """
    added, unchanged, moved = [], [], []
    for student in roster.students:
        if student.login not in current:
            added.append(student)
            continue
        before = set(current[student.login])
        after = set(student.sections)
        if add_only or not roster.gives_sections_of(student.login):
            after |= before
        if after == before:
            unchanged.append(student.login)
        else:
            moved.append(SectionChange(student.login, tuple(sorted(before)), tuple(sorted(after))))
    absent = sorted(current.keys() - set(roster.logins))
    if add_only:
        return Changes(tuple(added), (), (*unchanged, *absent), tuple(moved))
    warnings = _warnings(current, absent, added)
    return Changes(tuple(added), tuple(absent), tuple(unchanged), tuple(moved), warnings)


def _warnings(
    current: Mapping[str, Collection[str]], removed: list[str], added: list[Student]
) -> tuple[str, ...]:
    """Signs that the removals come from a filtered export or from the wrong options."""
    warnings = []
    respelled = {_stem(login) for login in removed} & {_stem(student.login) for student in added}
    if respelled:
        warnings.append(
            f"{len(respelled)} of the logins to be removed would be added again with another "
            "email domain, letter case or number of leading zeros. The hub takes those for "
            "different people."
        )
    if len(removed) * 2 >= len(current) > 0:
        warnings.append(
            f"This removes {len(removed)} of {len(current)} students. Check that the list is "
            "the whole class and that the login column is the right one."
        )
    gone = set(removed)
    staying = {name for login in current.keys() - gone for name in current[login]}
    staying.update(name for student in added for name in student.sections)
    emptied = sorted({name for login in gone for name in current[login]} - staying)
    if emptied:
        warnings.append(
            f"This removes everyone in {', '.join(emptied)}. The export may have been filtered."
        )
    return tuple(warnings)


def _stem(login: str) -> str:
    return login.partition("@")[0].lower().lstrip("0")
