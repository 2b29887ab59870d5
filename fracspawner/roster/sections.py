"""A cell of sections as separate names. A cell is split only where that is known to be right."""

from __future__ import annotations

import re
from collections.abc import Collection
from itertools import islice

from fracspawner.roster.cells import MAX_NAME_CHARS, is_placeholder
from fracspawner.roster.languages import CHINESE, JAPANESE, LANGUAGES

_MAX_PIECES = 100
_JOINERS = [
    re.compile(f" ?{each.joiner} ?" if each in (CHINESE, JAPANESE) else f" {each.joiner} ")
    for each in LANGUAGES
]


def split_all(
    texts: Collection[str], *, joined: bool, commas: bool, notices: list[str]
) -> dict[str, tuple[str, ...]]:
    """The sections in each of a column's distinct cells."""
    if joined:
        found = _split_joined(texts, notices)
    else:
        found = {text: re.split("[,;、，]", text) if commas else [text] for text in texts}
    return {text: _names(parts) for text, parts in found.items()}


def _names(parts: list[str]) -> tuple[str, ...]:
    names = {part.strip()[:MAX_NAME_CHARS] for part in parts}
    return tuple(sorted(name for name in names if not is_placeholder(name)))


def _split_joined(texts: Collection[str], notices: list[str]) -> dict[str, list[str]]:
    """Canvas writes "A and B" or "A, B, and C", in the teacher's language, and a section may
    itself be "Art and Design".

    The rest of the column tells which is meant, above all the test student, who is in them all.
    """
    joiner = _joiner_of(texts)
    alone = {text for text in texts if not joiner.search(text)}
    found = {}
    for text in texts:
        start, serial_comma, last = text.rpartition(", and ")
        if serial_comma:
            found[text] = [*_split_commas(start, alone), last]
    known = alone.union(*found.values())
    unsure = []
    for text in sorted(set(texts) - found.keys()):
        found[text] = [text] if text in known else _split_by_known(text, joiner, known)
        if text not in known and len(found[text]) == 1:
            unsure.append(text)
    if unsure:
        more = f" (and {len(unsure) - 1} like it)" if len(unsure) > 1 else ""
        notices.append(
            f'"{unsure[0][:100]}"{more} may name one section or two, and was kept as one.'
        )
    return found


def _joiner_of(texts: Collection[str]) -> re.Pattern[str]:
    """A file is in one language: that whose joining word is in the most cells."""
    return max(_JOINERS, key=lambda joiner: sum(bool(joiner.search(text)) for text in texts))


def _split_commas(text: str, known: set[str]) -> list[str]:
    pieces = text.replace("、", ", ").split(", ", _MAX_PIECES)
    names = []
    while pieces:
        # A name with a comma of its own is put together again if someone has only that section.
        size = next((n for n in (4, 3, 2) if ", ".join(pieces[:n]) in known), 1)
        names.append(", ".join(pieces[:size]))
        pieces = pieces[size:]
    return names


def _split_by_known(text: str, joiner: re.Pattern[str], known: set[str]) -> list[str]:
    """The way of splitting it that gives the most known sections, if any gives one."""
    ways = []
    for at in islice(joiner.finditer(text), _MAX_PIECES):
        start, last = text[: at.start()], text[at.end() :]
        ways += [[start, last], [*_split_commas(start, known), last]]
    best = max(ways, key=lambda way: len(known.intersection(way)))
    return best if known.intersection(best) else [text]
