"""What a cell under Role or Status says of a person. None means that it was not understood."""

from __future__ import annotations

import re
from functools import lru_cache

from fracspawner.roster import words
from fracspawner.roster.cells import is_placeholder

STUDENT_WORDS = words.keys(lambda language: language.student)
_STUDENT = STUDENT_WORDS | words.keys(lambda language: language.participant)
_STAFF = words.keys(lambda language: language.staff)
_ACTIVE = words.keys(lambda language: f"{language.active}, {language.yes}")
_INACTIVE = words.keys(lambda language: f"{language.inactive}, {language.no}")
# As in Profesor/a, Étudiant·e, Tutor*in and Inscrit(e).
_SECOND_ENDING = re.compile(r"[/*:·.(_-][a-z]{1,5}\)?$")


def _is_among(text: str, known: frozenset[str]) -> bool:
    return words.key(text) in known or words.key(_SECOND_ENDING.sub("", text.strip())) in known


@lru_cache(maxsize=256)
def is_staff(cell: str) -> bool | None:
    """Someone who is a student among other roles counts as a student."""
    roles = re.split("[,;、，]", cell)
    if is_placeholder(cell) or any(_is_among(role, _STUDENT) for role in roles):
        return False
    return True if all(_is_among(role, _STAFF) for role in roles) else None


@lru_cache(maxsize=256)
def has_left(cell: str) -> bool | None:
    if _is_among(cell, _INACTIVE):
        return True
    return False if is_placeholder(cell) or _is_among(cell, _ACTIVE) else None
