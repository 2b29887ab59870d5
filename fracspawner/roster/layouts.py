"""Which program wrote a table, and so which column holds the logins.

A column is chosen only where the format, its heading or its being the only possible one says so.
"""

from __future__ import annotations

from fracspawner.roster import brightspace, cells, words
from fracspawner.roster.headings import LOGIN_OR_ID
from fracspawner.roster.model import Format
from fracspawner.roster.table import Table

_NBGRADER_IMPORT = {"id", "first_name", "last_name", "email", "lms_user_id"}
_NATIVE_LOGIN: dict[Format, tuple[str, ...]] = {
    "canvas": ("sisloginid",),
    "github": ("githubusername",),
    "nbgrader": ("studentid", "id"),
}
_MOODLE_ONLY = words.keys(lambda language: language.id_number) | {"institution"}
_BLACKBOARD = words.keys(lambda language: language.last_access) | {"childcourseid", "availability"}
_SECTIONS = words.keys(lambda language: language.section)
GROUP_LISTS = words.keys(lambda language: language.groups)


def detect(table: Table) -> Format:
    keys = set(table.keys)
    kinds = [kind for kind in table.kinds if kind]
    if "sisloginid" in keys or {"student", "id", "sisuserid"} <= keys:
        return "canvas"
    if {"identifier", "githubusername"} <= keys:
        return "github"
    if is_nbgrader_grades(table) or _is_nbgrader_import(table):
        return "nbgrader"
    if brightspace.is_export(table):
        return "brightspace"
    if table.is_moodle_worksheet:
        return "moodle"
    if "login" in kinds and keys & _BLACKBOARD:
        return "blackboard"
    if {"first", "last"} <= set(kinds) and keys & (_MOODLE_ONLY | GROUP_LISTS):
        return "moodle"
    if kinds[:3] == ["last", "first", "email"] and table.body:
        dates = table.body[0]  # the row under the headings has no address
        if not any(map(cells.is_email, dates.cells)):
            return "google"
    return "table"


def is_nbgrader_grades(table: Table) -> bool:
    return {"assignment", "studentid", "rawscore"} <= set(table.keys)


def _is_nbgrader_import(table: Table) -> bool:
    # By exact spelling: in a spreadsheet headed "ID, First name, Email", the ID is rarely a login.
    written = {heading.lower() for heading in table.headings if heading}
    own = written & _NBGRADER_IMPORT
    if "id" not in own or not any("_" in name for name in own) or table.of_kind("login"):
        return False
    # A database's export has the same headings, with row numbers under "id".
    ids = table.values(table.keys.index("id"))
    return not all(value.isdigit() and len(value) < 4 for value in ids)


def login_column(table: Table, format: Format) -> int | None:
    """The column of logins, or None where the user must be asked."""
    for name in _NATIVE_LOGIN.get(format, ()):
        if table.keys.count(name) == 1 and not table.is_empty(table.keys.index(name)):
            return table.keys.index(name)
    if format in _NATIVE_LOGIN:
        return None
    logins, emails, ids = (
        [index for index in table.of_kind(kind) if not table.is_empty(index)]
        for kind in ("login", "email", "id")
    )
    if emails and any(
        table.keys[i] in LOGIN_OR_ID and table.mostly(i, str.isdigit) for i in logins
    ):
        # Numbers under such a heading are as likely to be students' numbers as their logins.
        return _only([index for index in logins if table.keys[index] not in LOGIN_OR_ID])
    if logins:
        return _only(logins)
    if table.of_kind("login"):
        return None  # the column meant for logins is empty, and another may be something else
    if emails:
        rivals = [i for i in table.candidates if i not in emails and _reads_as_logins(table, i)]
        return _only(emails) if format != "table" or not rivals else None
    only = _only(table.candidates)
    if only is not None and (only in ids or _reads_as_logins(table, only)):
        return only
    return None


def _reads_as_logins(table: Table, index: int) -> bool:
    """Whether a column is plainly not of surnames or student numbers."""
    values = table.values(index)
    plain = [v for v in values if v.islower() or (cells.is_marked(v) and not v.isdigit())]
    return len(plain) * 2 > len(values)


def section_column(table: Table) -> int | None:
    found = [index for index in table.of_kind("section") if not table.is_empty(index)]
    # A group is often a project team, so a column that says "section" comes first.
    return min(found, key=lambda index: not _says_section(table.keys[index]), default=None)


def _says_section(heading_key: str) -> bool:
    return heading_key.startswith(tuple(_SECTIONS))


def _only(indexes: list[int]) -> int | None:
    return indexes[0] if len(indexes) == 1 else None
