"""Plain lists: logins or addresses that were typed or pasted, with no columns."""

from __future__ import annotations

import re
from collections.abc import Iterator

from fracspawner.roster import cells, words
from fracspawner.roster.cells import Row
from fracspawner.roster.enrol import Enrolment
from fracspawner.roster.limits import MAX_ROWS, check_rows
from fracspawner.roster.model import Options

_JOINERS = words.spellings(lambda language: language.joiner) | {"&"}
_NEVER_LOGINS = ("and", "&")
"""The other joining words, such as "et", could be someone's initials."""
_BULLET = re.compile(r"\s*([-*•]|\d{1,5}[.)])\s+")
# A run of text up to a separator; a quoted name may hold one.
_ITEM = re.compile(r'(?:"[^"]{0,255}"(?= *<)|[^,;|\t])++')


class _Joiner(str):
    """A word between two logins that is no login itself."""


def is_list(rows: list[Row]) -> bool:
    """Whether rows that have no headings are logins throughout, and not a table."""
    filled = [row.filled for row in rows]
    if all(len(found) == 1 for found in filled):
        return True
    every = [cell for found in filled for cell in found]
    if len(every) > MAX_ROWS or any(map(cells.is_grade, every)):
        return False
    if len(filled) == 1:
        # Unless it is one row of a table, with a name or a student number beside the login.
        odd = [cell for cell in every if cell.istitle() or cell.isdigit()]
        odd = [cell for cell in odd if "@" not in cell and not re.fullmatch(r"\w*[a-z]\d+", cell)]
        return len(odd) in (0, len(every)) or any("<" in cell for cell in every)
    if all(cells.is_email(cell) for cell in every):
        return len({cell.partition("@")[0] for cell in every}) * 2 > len(every)
    if all(found[-1].endswith(">") for found in filled):
        return True  # an address book's "One, Student <student1@example.edu>"
    parts = [word.lower() for cell in every for word in re.findall(r"[^,;\s]+", cell)]
    if len(set(parts)) == len(parts) > len(every) and all(map(_is_plainly_a_login, parts)):
        return True  # no table mixes its separators
    # A list that was wrapped has a shorter last line.
    ragged = len(filled[-1]) != len(filled[0])
    plain = all(cells.is_login(cell) and cell.islower() for cell in every)
    return ragged and plain and len(set(every)) == len(every)


def _is_plainly_a_login(word: str) -> bool:
    return cells.is_login(word) and cells.is_marked(word) and not word.isdigit()


def gather(lines: list[tuple[int, str]], options: Options) -> Enrolment:
    found = Enrolment(options)
    count = 0
    for line, text in lines:
        if text.lstrip().startswith("#"):
            found.skip(line, "not_student", "it is a comment")
            continue
        for item in _items(text, alone=len(lines) == 1, split_words=options.every_cell):
            count += 1
            check_rows(count)
            if isinstance(item, _Joiner):
                found.skip(line, "not_student", f'"{item}" was taken to mean "and"')
            else:
                found.add(line, item)
    return found


def _items(text: str, *, alone: bool, split_words: bool) -> Iterator[str]:
    if bullet := _BULLET.match(text):
        text = text[bullet.end() :]
    text = text.partition(" # ")[0]
    surname = ""
    for match in _ITEM.finditer(text):
        item, parts = cells.clean(match[0]), match[0].split()
        if not item:
            continue
        if "<" in item:
            yield surname + item
            surname = ""
        elif item.istitle() and re.match(r",[^,;<@]{1,80}<", text[match.end() : match.end() + 90]):
            surname = f"{item}, "  # mail programs leave "One, Student <...>" unquoted
        elif len(parts) > 1 and (split_words or _are_logins(parts, alone=alone)):
            for at, part in enumerate(parts, 1):
                if part not in _NEVER_LOGINS:
                    joins = part in _JOINERS and at < len(parts) and not split_words
                    yield _Joiner(part) if joins else cells.clean(part)
        else:
            yield item


def _are_logins(parts: list[str], *, alone: bool) -> bool:
    """Whether words between spaces are several logins, and not a name, a title or a row."""
    parts = [part for part in parts[:-1] if part not in _JOINERS] + parts[-1:]
    parts = [part for part in parts if part not in _NEVER_LOGINS]
    if any(map(cells.is_grade, parts)):
        return False
    if all(map(cells.is_marked, parts)):
        return len({part.isdigit() for part in parts}) == 1
    return alone and all(part.islower() for part in parts)
