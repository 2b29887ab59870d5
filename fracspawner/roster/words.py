"""Looks words up in all languages at once, whatever their case, accents or spacing."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable

from fracspawner.roster.languages import LANGUAGES, Language


def key(text: str) -> str:
    """Its letters and digits, with no case or accents."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text[:200]).casefold()))


def spellings(field: Callable[[Language], str]) -> frozenset[str]:
    """One field's words, from every language, as they are written there."""
    return frozenset(word.strip() for each in LANGUAGES for word in field(each).split(","))


def keys(field: Callable[[Language], str]) -> frozenset[str]:
    return frozenset(map(key, spellings(field)))
