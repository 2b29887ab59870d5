"""Brightspace writes # before ids and logins, and ends each row with a cell that holds only #."""

from __future__ import annotations

from dataclasses import replace

from fracspawner.roster import cells
from fracspawner.roster.cells import Row
from fracspawner.roster.headings import IDENTIFYING
from fracspawner.roster.table import Table


def is_export(table: Table) -> bool:
    if {"orgdefinedid", "endoflineindicator"} & set(table.keys):
        return True
    return all(row.filled[-1] == "#" and len(row.filled) > 1 for row in table.body)


def without_marks(table: Table) -> Table:
    """In any other table a # comments a row out, unless a whole column of ids has it."""
    everywhere = is_export(table)
    marked = {
        index
        for index, kind in enumerate(table.kinds)
        if everywhere or (kind in IDENTIFYING and all(map(_has_mark, table.values(index) or [""])))
    }
    if not marked:
        return table
    return replace(table, body=[_unmarked(row, marked, table) for row in table.body])


def _has_mark(cell: str) -> bool:
    return cell.startswith("#") and cells.is_login(cell[1:]) and not cells.is_placeholder(cell)


def _unmarked(row: Row, marked: set[int], table: Table) -> Row:
    def plain(index: int, cell: str) -> str:
        if index not in marked or table.kinds[index] == "section":
            return cell
        return cell[1:] if _has_mark(cell) else cell

    return Row(row.line, [plain(index, cell) for index, cell in enumerate(row.cells)])
