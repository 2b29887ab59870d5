"""Reads a class list from its content alone: a file's name says little about what is in it."""

from __future__ import annotations

from dataclasses import dataclass, field

from fracspawner.errors import UserError
from fracspawner.roster import brightspace, cells, layouts, names, text, workbook
from fracspawner.roster.cells import Row
from fracspawner.roster.enrol import Enrolment
from fracspawner.roster.headings import IDENTIFYING, count_known, key
from fracspawner.roster.limits import HEAD_ROWS, check_rows, check_size
from fracspawner.roster.model import Format, Options, Question, Roster, Skipped
from fracspawner.roster.records import Records
from fracspawner.roster.table import Table, find_table


@dataclass
class _Source:
    rows: list[Row] = field(default_factory=list)
    text: str | None = None  # None for a workbook
    sheets: tuple[str, ...] = ()
    notices: list[str] = field(default_factory=list)


def read(data: bytes | str, options: Options | None = None) -> Roster | Question:
    """Read a file's bytes, or pasted text. A `Roster` has at least one student.

    A large workbook takes seconds, so a server should call this in a thread.
    """
    options = options or Options()
    if options.every_cell and options.login_column is not None:
        raise UserError("Choose a login column or take every cell, not both.")
    source = _load(data, options)
    if not source.rows:
        raise UserError("The class list is empty.")
    table = find_table(source.rows, options.heading_line)
    if table.heading is None and options.heading_line is None:
        # A column that is chosen by its heading shows where the headings are.
        wanted = key(str(options.login_column or ""))
        if wanted and not wanted.isdecimal() and wanted in map(key, table.body[0].cells):
            table = find_table(source.rows, table.body[0].line)
    check_rows(len(table.body))
    if not table.body:
        raise UserError("The class list has headings and no students.")
    if options.every_cell or _is_list(table, options):
        return _read_list(source, table, options)
    return _read_table(source, brightspace.without_marks(table), options)


def _load(data: bytes | str, options: Options) -> _Source:
    check_size(len(data))
    source = _Source()
    if isinstance(data, str):
        check_size(len(data.encode(errors="replace")))
    elif workbook.is_archive(data):
        _choose_sheet(workbook.read_sheets(data), options.sheet, source)
        return _unwrap(source)
    else:
        data = text.decode(data, source.notices)
    if options.sheet is not None:
        raise UserError("Only an .xlsx workbook has sheets, and this is text.")
    source.text = text.tidy(data)
    source.rows = text.split(source.text)
    return _unwrap(source)


def _choose_sheet(sheets: dict[str, list[Row]], wanted: str | None, source: _Source) -> None:
    if not sheets:
        return
    source.sheets = tuple(sheets)
    listed = ", ".join(f'"{name}"' for name in sheets)
    if wanted is None:
        chosen = max(sheets, key=lambda name: _promise(sheets[name]))
        if len(sheets) > 1:
            source.notices.append(f'Of the sheets {listed}, only "{chosen}" was read.')
    else:
        matches = [name for name in sheets if name.casefold() == wanted.strip().casefold()]
        if not matches:
            raise UserError(f'There is no sheet "{cells.clean(wanted)}". There are: {listed}.')
        chosen = matches[0]
    source.rows = sheets[chosen]


def _promise(rows: list[Row]) -> tuple[bool, bool]:
    table = find_table(rows[:HEAD_ROWS])
    return any(kind in IDENTIFYING for kind in table.kinds), bool(table.candidates)


def _unwrap(source: _Source) -> _Source:
    """Split again a CSV file that a spreadsheet opened with each line whole in column A."""
    if not source.rows or any(any(row.cells[1:]) for row in source.rows):
        return source
    head = [row.cells[0] for row in source.rows[:HEAD_ROWS]]
    if any(count_known(cell.split(mark)) > 1 for cell in head for mark in text.SEPARATORS):
        by_line = {row.line: row.cells[0] for row in source.rows}
        check_size(sum(map(len, by_line.values())))
        source.text = "\n".join(by_line.get(line, "") for line in range(1, max(by_line) + 1))
        source.rows = text.split(source.text)
    return source


def _is_list(table: Table, options: Options) -> bool:
    if options.login_column is not None or options.section_column is not None:
        return False
    if table.heading is None:
        return names.is_list(table.body) and not brightspace.is_export(table)
    if len(table.heading.filled) > 1:
        return False
    if all(len(row.filled) == 1 for row in table.body):
        return not any(kind in IDENTIFYING for kind in table.kinds)
    return names.is_list(table.body)  # several to a line, under one heading


def _read_list(source: _Source, table: Table, options: Options) -> Roster:
    if source.text is None:
        lines = [(row.line, "\t".join(row.cells)) for row in table.body]
    else:
        # A line of many names is cut anew: it may mix separators, and be wider than any table.
        written = source.text.split("\n")
        lines = []
        for row in table.body:
            raw = written[row.line - 1]
            whole = len(row.filled) == 1 and '"' in raw and len(raw) < cells.MAX_CELL_CHARS
            lines.append((row.line, row.filled[0] if whole else raw))
    found = names.gather(lines, options)
    _require_students(found)
    return Roster(
        "list",
        found.students,
        (*_skipped_above(table), *found.skipped),
        (*source.notices, *found.notices()),
        sheets=source.sheets,
    )


def _read_table(source: _Source, table: Table, options: Options) -> Roster | Question:
    format = layouts.detect(table)
    section = None
    if options.section_column is not None and not options.ignore_sections:
        section = table.find(options.section_column)
    elif not options.ignore_sections:
        section = layouts.section_column(table)
    if options.login_column is not None:
        login = table.find(options.login_column)
    elif (detected := layouts.login_column(table, format)) is not None:
        login = detected
        source.notices.extend(_doubts(table, format, login))
    else:
        return _ask(source, table, format)
    records = Records(table, format, login, section, delimited=source.text is not None)
    found = records.gather(options, source.notices)
    _require_students(found)
    if section is not None and table.keys[section] == "childcourseid":
        outside = sum(not student.sections for student in found.students)
        if outside:
            source.notices.append(f"People in no child course are often staff: {outside} here.")
    return Roster(
        format,
        found.students,
        (*_skipped_above(table), *found.skipped),
        (*source.notices, *found.notices()),
        login_column=table.column(login),
        section_column=None if section is None else table.column(section),
        columns=table.columns,
        sheets=source.sheets,
    )


def _doubts(table: Table, format: Format, login: int) -> list[str]:
    if format == "github":
        return ['The logins are GitHub names. If the hub has its own, choose "identifier".']
    if format == "moodle" and not table.of_kind("role") and not table.is_moodle_worksheet:
        return ["Moodle lists teachers like students. Check the list for staff."]
    if table.kinds[login] not in IDENTIFYING:
        return [f"No heading names the logins, and only {table.column(login).label} fits."]
    return []


def _ask(source: _Source, table: Table, format: Format) -> Question:
    if not table.candidates and table.is_moodle_worksheet:
        raise UserError(
            "This Moodle worksheet has only participants' numbers, which are not logins. "
            "Download the course's participants instead."
        )
    if not table.candidates:
        raise UserError(
            "No column holds logins or email addresses. Add one with the heading Username."
        )
    return Question(
        format,
        "Which column holds the names that students log in to the hub with?",
        tuple(table.column(index) for index in table.candidates),
        table.columns,
        tuple(source.notices),
        source.sheets,
    )


def _skipped_above(table: Table) -> list[Skipped]:
    skipped = [Skipped(row.line, "heading", "it is above the table") for row in table.titles]
    if table.heading and table.guessed:
        skipped.append(Skipped(table.heading.line, "heading", "it was taken for the headings"))
    return skipped


def _require_students(found: Enrolment) -> None:
    # An empty list would be previewed as removing the whole class.
    if not found.students:
        why = "".join(f" Line {skip.line}: {skip.message}." for skip in found.skipped[:3])
        raise UserError(f"The class list has no students with a login.{why}")
