"""What a heading says its column holds, whatever its case, accents, spacing or language."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

from fracspawner.roster import words
from fracspawner.roster.words import key as key

Kind = Literal["login", "email", "id", "name", "first", "last", "section", "role", "status"]
IDENTIFYING: tuple[Kind, ...] = ("login", "email", "id")

RECORD_IDS = words.keys(lambda language: language.record_id)
LOGIN_OR_ID = frozenset({"identifiant", "kennung"})
"""French and German have one word for both."""
_KEYS: dict[Kind, frozenset[str]] = {
    "id": words.keys(lambda language: f"{language.id}, {language.id_number}") | RECORD_IDS,
    "login": words.keys(lambda language: language.login) | LOGIN_OR_ID,
    "email": words.keys(lambda language: language.email),
    "name": words.keys(lambda language: f"{language.name}, {language.student}"),
    "first": words.keys(lambda language: language.first),
    "last": words.keys(lambda language: language.last),
    "section": words.keys(lambda each: f"{each.section}, {each.group}, {each.groups}"),
    "role": words.keys(lambda language: language.role),
    "status": words.keys(lambda language: language.status),
}
_KINDS = {word: kind for kind, known in _KEYS.items() for word in known}


def _unaccented(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text).casefold()
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


_GRADE_WORDS = sorted(map(_unaccented, words.spellings(lambda language: language.grade_heading)))
_GRADE_HEADING = re.compile(
    rf"(?<![a-zа-я])({'|'.join(_GRADE_WORDS)})(?![a-zа-я])|%|\(\d+\)$|\((real|reale|brut)\)"
)


def kind_of(heading: str) -> Kind | None:
    # Unsplit lines must not match: "user,name" is two headings.
    if len(heading) > 80 or re.search(r"[\d@,;|\t]", heading):
        return None
    # The second form is for "Username (required)".
    return _KINDS.get(key(heading)) or _KINDS.get(key(heading.partition("(")[0]))


def count_known(cells: Iterable[str]) -> int:
    return sum(kind_of(cell) is not None for cell in cells)


def is_grade_heading(heading: str) -> bool:
    return kind_of(heading) is None and bool(_GRADE_HEADING.search(_unaccented(heading)))
