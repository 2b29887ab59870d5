"""What one cell's text is: a login, an address, a grade, or a spreadsheet's leftovers."""

from __future__ import annotations

import re
import unicodedata
from typing import NamedTuple

from fracspawner.roster import words

MAX_CELL_CHARS = 2000
MAX_NAME_CHARS = 255  # the width of the hub's column of user names

_INVISIBLE = re.compile(
    "[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069"
    "\ufeff\ud800-\udfff]"
)
_LOGIN = re.compile(r"\w[\w.+'\\-]*(@\w[\w.-]*)?")
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_ADDRESS = re.compile(r"([^<>]*)<([^<>]+)>")
_NUMBER = r"[-+]?(\d{1,4}|\d*[.,]\d+)"
_GRADE = re.compile(
    rf"{_NUMBER} ?(%|pts?|points|/ ?{_NUMBER})?|[a-fipsuw][+*-]?|"
    r"(?-i:[A-F][1-9A-F]|EX|CR|N[CP]|HD)",  # in lower case, "ed" and "a1" are logins
    re.IGNORECASE,
)
_GRADE_WORDS = words.spellings(lambda language: language.grade)
_PLACEHOLDERS = {"", "#", "-", "--", "–", "—", "?"} | words.spellings(
    lambda language: language.nothing
)
_PARTICIPANT = words.keys(lambda language: language.participant)


class Row(NamedTuple):
    line: int
    cells: list[str]

    def get(self, index: int | None) -> str:
        return self.cells[index] if index is not None and index < len(self.cells) else ""

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


def clean(cell: str) -> str:
    """The text that a person sees in the cell, on one line."""
    if not cell or (cell.isascii() and cell.isalnum()):
        return cell[:MAX_CELL_CHARS]
    if cell.isprintable() and " " not in cell and cell[0] not in "='":
        return unicodedata.normalize("NFC", cell[:MAX_CELL_CHARS])
    cell = " ".join(_INVISIBLE.sub("", cell.strip()[:MAX_CELL_CHARS]).split())
    # Two ways of making a spreadsheet keep text as text.
    if cell.startswith('="') and cell.endswith('"'):
        cell = cell[2:-1].replace('""', '"').strip()
    elif re.match(r"'[\d=+@-][^']*$", cell):
        cell = cell[1:]
    return unicodedata.normalize("NFC", cell)


def split_address(cell: str) -> tuple[str, str]:
    """The login in a cell and the name beside it, as in `Student One <student1@example.edu>`."""
    name = ""
    cell = cell.rstrip(",; ")
    if match := _ADDRESS.fullmatch(cell):
        name, cell = match[1].strip("\"' "), match[2].strip()
    if len(cell) > 2 and cell[0] in "'\"“‘" and cell[-1] in "'\"”’":
        cell = cell[1:-1]
    if re.fullmatch(r"\d{5,}[.,]0+", cell):  # an id that went through a float
        cell = cell.rstrip("0")[:-1]
    if not cell.isascii():
        cell = cell.translate(_FULL_WIDTH).replace("’", "'")
    if cell.startswith("@") and "." not in cell:  # a mention, and not a bare domain
        cell = cell[1:]
    return cell.removeprefix("mailto:"), name


def is_login(text: str) -> bool:
    if len(text) > MAX_NAME_CHARS or is_rounded(text) or re.fullmatch(r"\d{1,3}\.\d+", text):
        return False
    if not text.isascii():  # \w leaves out the vowel signs of Indic scripts
        text = "".join(char for char in text if unicodedata.category(char)[0] != "M")
    return bool(_LOGIN.fullmatch(text))


def is_email(cell: str) -> bool:
    return "@" in cell and is_login(split_address(cell)[0])


def is_rounded(text: str) -> bool:
    """Whether a spreadsheet has turned a long id into something like 1.23E+11."""
    return bool(re.fullmatch(r"\d([.,]\d+[eE]\+?|[eE]\+)\d+", text))


def is_grade(text: str) -> bool:
    return text.lower() in _GRADE_WORDS or bool(_GRADE.fullmatch(text))


def is_placeholder(text: str) -> bool:
    return text.lower() in _PLACEHOLDERS


def is_participant_number(text: str) -> bool:
    """Whether it is like "Participant 4101", which Moodle makes up for one assignment."""
    word = text.rstrip("0123456789")
    return word != text and not word.islower() and words.key(word) in _PARTICIPANT


def is_marked(text: str) -> bool:
    """Whether text has a digit or an @, which many logins have and names and labels lack."""
    return bool(re.search(r"[\d@]", text))
