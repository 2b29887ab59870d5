"""A cell of sections as separate names. A cell is split only where that is known to be right."""

from __future__ import annotations

import re
from collections.abc import Collection

from fracspawner.roster.cells import MAX_NAME_CHARS, is_placeholder

_MAX_PIECES = 100


def split_all(
    texts: Collection[str], *, english: bool, commas: bool, notices: list[str]
) -> dict[str, tuple[str, ...]]:
    """The sections in each of a column's distinct cells."""
    if english:
        found = _split_english(texts, notices)
    else:
        found = {text: re.split("[,;]", text) if commas else [text] for text in texts}
    return {text: _names(parts) for text, parts in found.items()}


def _names(parts: list[str]) -> tuple[str, ...]:
    names = {part.strip()[:MAX_NAME_CHARS] for part in parts}
    return tuple(sorted(name for name in names if not is_placeholder(name)))


def _split_english(texts: Collection[str], notices: list[str]) -> dict[str, list[str]]:
    """Canvas writes "A and B" or "A, B, and C", and a section may itself be "Art and Design".

    The rest of the column tells which is meant, above all the test student, who is in them all.
    """
    alone = {text for text in texts if " and " not in text}
    found = {text: _split_series(text, alone) for text in texts if ", and " in text}
    known = alone.union(*found.values())
    unsure = []
    for text in sorted(set(texts) - found.keys()):
        found[text] = [text] if text in known else _split_pair(text, known)
        if text not in known and len(found[text]) == 1:
            unsure.append(text)
    if unsure:
        more = f" (and {len(unsure) - 1} like it)" if len(unsure) > 1 else ""
        notices.append(
            f'"{unsure[0][:100]}"{more} may name one section or two, and was kept as one.'
        )
    return found


def _split_series(text: str, alone: set[str]) -> list[str]:
    start, _, last = text.rpartition(", and ")
    pieces = start.split(", ", _MAX_PIECES)
    names = []
    while pieces:
        # A name with a comma of its own is put together again if someone has only that section.
        size = next((n for n in (4, 3, 2) if ", ".join(pieces[:n]) in alone), 1)
        names.append(", ".join(pieces[:size]))
        pieces = pieces[size:]
    return [*names, last]


def _split_pair(text: str, known: set[str]) -> list[str]:
    pairs = [[text[: at.start()], text[at.end() :]] for at in re.finditer(" and ", text)]
    best = max(pairs, key=lambda pair: len(known.intersection(pair)))
    return best if known.intersection(best) else [text]
