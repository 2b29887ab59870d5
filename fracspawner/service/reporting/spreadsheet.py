"""Writes CSV in which a spreadsheet finds numbers and text, and never a formula."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable
from datetime import date, datetime
from decimal import Decimal

Cell = str | float | Decimal | date | datetime | None

CONTENT_TYPE = "text/csv; charset=utf-8"
_FORMULA_MARKS = "=+-@＝＋－＠"
_ANY_MARK = re.compile(f"[{re.escape(_FORMULA_MARKS)}]")


def to_csv(headings: Iterable[str], rows: Iterable[Iterable[Cell]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(headings)
    writer.writerows(map(_written, row) for row in rows)
    whole = text.getvalue()
    # Without a byte order mark Excel garbles all but ASCII; with one, simple readers trip.
    return whole.encode("utf-8" if whole.isascii() else "utf-8-sig")


def _written(cell: Cell) -> str:
    if isinstance(cell, str):
        return as_text(cell)
    if isinstance(cell, float):
        return f"{cell:.6f}".rstrip("0").rstrip(".")
    if isinstance(cell, date):
        return cell.isoformat()
    return "" if cell is None else str(cell)


def as_text(name: str) -> str:
    """No spreadsheet must find a formula in it, even one that splits at semicolons or tabs."""
    if not _ANY_MARK.search(name):
        return name
    marked, opens_cell = [], True
    for char in name:
        marked.append(f"'{char}" if opens_cell and char in _FORMULA_MARKS else char)
        opens_cell = char in ";\t\r\n" or (opens_cell and (char.isspace() or char == '"'))
    return "".join(marked)
