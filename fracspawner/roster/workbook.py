"""An .xlsx workbook's sheets as rows of text, in bounded time and memory.

openpyxl does the reading. It trusts what it is given, so every part of the archive is first
streamed through a parser that keeps nothing and counts.
"""

from __future__ import annotations

import io
import re
import warnings
import zipfile
from contextlib import closing, suppress
from typing import Any
from xml.parsers import expat

from fracspawner.errors import UserError
from fracspawner.roster.cells import Row, clean
from fracspawner.roster.limits import MAX_COLUMNS, check_rows
from fracspawner.roster.text import SAVE_AS

MAX_UNPACKED_BYTES = 64 * 1024 * 1024
MAX_PARTS = 1000
MAX_SHEETS = 50
MAX_ELEMENTS = 2_000_000
MAX_CELLS = 600_000
# openpyxl drops each row and shared string once read, and builds a tree of all the rest.
MAX_KEPT_ELEMENTS = 200_000
_LAST_ROW = 1_048_576
_TOO_BIG = (
    "The workbook unpacks to far more than a class list needs. "
    "Copy the columns with logins, names and sections to a new one, or save it as CSV."
)


def is_archive(data: bytes) -> bool:
    return data.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def read_sheets(data: bytes) -> dict[str, list[Row]]:
    """The visible sheets that are not empty, by name."""
    try:
        _inspect(data)
        with warnings.catch_warnings():
            # They are about styles and extensions, and can quote a cell's value.
            warnings.filterwarnings("ignore", module="openpyxl")
            return _load(data)
    except (UserError, ImportError):
        raise
    except Exception:
        # zipfile, zlib and openpyxl raise nearly every built-in error on a damaged file.
        raise UserError(f"The workbook is damaged or cut short. {SAVE_AS}") from None


def _inspect(data: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = archive.infolist()
        # zipfile reads no more of a part than its declared size, so a false one gains nothing.
        if len(parts) > MAX_PARTS or sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES:
            raise UserError(_TOO_BIG)
        if "xl/workbook.xml" not in archive.namelist():
            raise UserError(
                "This is a zip archive or a document of another kind (.ods, .numbers, .docx), "
                f"not an .xlsx workbook. {SAVE_AS}"
            )
        census = _Census()
        for part in parts:
            # zipfile does not bound what one step of the other methods unpacks.
            if part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise zipfile.BadZipFile
            with archive.open(part) as stream:
                content = stream.read(part.file_size + 1)
            # Pictures and printer settings are not XML; openpyxl reports a broken part it needs.
            with suppress(expat.ExpatError):
                census.count(content)


class _Census:
    """Counts the XML elements of a workbook, and refuses it as soon as there are too many."""

    def __init__(self) -> None:
        self.elements = 0
        self.cells = 0
        self.kept = 0
        self.sheets = 0

    def count(self, content: bytes) -> None:
        self.rows = 0
        self.root = ""
        self.in_item: int | None = None  # the elements so far in the open row or shared string
        self.has_value = False
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.StartDoctypeDeclHandler = self._doctype
        parser.Parse(content, True)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        self.root = self.root or tag
        self.elements += 1
        self.sheets += tag == "sheet" and self.root == "workbook"
        if self.in_item is not None:
            self.in_item += 1
            self.cells += tag == "c"
            self.has_value |= tag in ("v", "t")
        elif (self.root, tag) in (("worksheet", "row"), ("sst", "si")):
            self.in_item, self.has_value = 0, False
        elif self.root != "calcChain":  # which lists every formula, and is not read
            self.kept += 1
        held = self.kept + (self.in_item or 0)
        if self.elements > MAX_ELEMENTS or held > MAX_KEPT_ELEMENTS or self.sheets > MAX_SHEETS:
            raise UserError(_TOO_BIG)
        if self.cells > MAX_CELLS:
            raise UserError(_TOO_BIG)

    def _end(self, tag: str) -> None:
        tag = tag.rpartition(":")[2]
        if tag in ("row", "si"):
            self.rows += tag == "row" and self.has_value
            self.in_item = None
            check_rows(self.rows, with_head=True)

    def _doctype(self, *_: object) -> None:
        raise UserError(f"The workbook declares XML entities, as no spreadsheet does. {SAVE_AS}")


def _load(data: bytes) -> dict[str, list[Row]]:
    import openpyxl  # slow to import, and most class lists are text

    book = openpyxl.load_workbook(
        io.BytesIO(data), read_only=True, data_only=True, keep_links=False
    )
    sheets = {}
    total = 0
    with closing(book):
        # Each part was counted once, so none may be read as several sheets.
        if len({sheet._worksheet_path for sheet in book.worksheets}) < len(book.worksheets):
            raise UserError(_TOO_BIG)
        for sheet in book.worksheets:
            if sheet.sheet_state == "visible" and (rows := _rows(sheet)):
                sheets[clean(sheet.title)] = rows
                total += len(rows)
                check_rows(total, with_head=True)
    return sheets


def _rows(sheet: Any) -> list[Row]:
    sheet.reset_dimensions()  # some exporters declare one cell, whatever they write
    rows = []
    blank = None
    for line, cells in enumerate(sheet.iter_rows(max_row=_LAST_ROW, max_col=MAX_COLUMNS), start=1):
        if cells is blank:  # one object stands for every row that the file leaves out
            continue
        texts = {at: _text(cell) for at, cell in enumerate(cells) if cell.value is not None}
        if any(texts.values()):
            rows.append(Row(line, [texts.get(at, "") for at in range(max(texts) + 1)]))
        else:
            blank = cells
    return rows


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)
    if type(value) is int:
        if abs(value) >= 10**15:  # a spreadsheet keeps 15 digits, so the rest are already lost
            return f"{value:.5E}"
        if re.fullmatch("0{2,64}", cell.number_format or ""):  # 412 shown as 00412
            return str(value).zfill(len(cell.number_format))
    return clean(str(value))
