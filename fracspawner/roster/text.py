"""Bytes to text, and text to rows. No row is lost to a wrong guess or a stray quote in silence."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

import chardet
import ftfy

from fracspawner.errors import UserError
from fracspawner.roster import headings
from fracspawner.roster.cells import Row, clean
from fracspawner.roster.limits import HEAD_ROWS, MAX_COLUMNS, check_rows

SAVE_AS = "Save it as .xlsx or as CSV, or copy its cells and paste them."
SEPARATORS = "\t;,|"
_SAMPLE_CHARS = 200_000
_MAX_LINES = 1_100_000  # a spreadsheet may save every one of its 1,048,576 rows
_WIDE = ("utf-16", "utf-16-le", "utf-16-be", "utf-32")
_CODE_PAGES = {"sloppy-windows-1252": "Windows-1252", "macroman": "Mac Roman"}
_OTHER_FILES = {
    b"\xd0\xcf\x11\xe0": "an old Excel workbook (.xls), or one with a password",
    b"%PDF": "a PDF",
    b"{\\rtf": "a rich text document",
    b"\x1f\x8b": "a compressed file",
    b"\x89PNG": "a picture",
    b"\xff\xd8\xff": "a picture",
}


def decode(data: bytes, notices: list[str]) -> str:
    for start, kind in _OTHER_FILES.items():
        if data.startswith(start):
            raise UserError(f"This is {kind}, which cannot be read. {SAVE_AS}")
    _check_lines(data.count(b"\n"))
    wide = chardet.detect(
        data, include_encodings=_WIDE, no_match_encoding=None, empty_input_encoding=None
    )["encoding"]
    try:
        # chardet's statistics misread a list that has few accented letters, and ftfy's rules do
        # not. Line by line, since a file that was added to in a second program has two encodings.
        read = [(data.decode(wide), wide)] if wide else [*map(ftfy.guess_bytes, io.BytesIO(data))]
    except UnicodeDecodeError:
        raise UserError("The file is damaged or cut short. Export it again.") from None
    notices += [
        f"The file is not UTF-8, so it was read as {_CODE_PAGES[encoding]}. "
        'If any letters look wrong, save it as "CSV UTF-8".'
        for encoding in sorted(_CODE_PAGES.keys() & {encoding for _, encoding in read})
    ]
    return "".join(text for text, _ in read)


def _check_lines(count: int) -> None:
    if count > _MAX_LINES:
        check_rows(_MAX_LINES)


def tidy(text: str) -> str:
    """Text with plain line ends, or a refusal if it is not a list or a table at all."""
    text = text.removeprefix("\ufeff").removeprefix("ï»¿").rstrip("\x00\x1a")
    if re.match(r"\s*(<(\?xml|!doctype|html|table|meta)\b|[\[{]\s*[\"{\[])", text, re.IGNORECASE):
        raise UserError(f"This is a web page, XML or JSON, which cannot be read. {SAVE_AS}")
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n")
    for end in "\r\u2028\u2029":
        text = text.replace(end, "\n")
    if binary := re.search("[\x00-\x08]", text):
        line = text.count("\n", 0, binary.start()) + 1
        raise UserError(
            f"Line {line} holds binary data: this is not text, or it is damaged. {SAVE_AS}"
        )
    text = re.sub(r"\x1b\[[\d;]{0,20}m", "", text)  # a terminal's colours
    _check_lines(text.count("\n"))
    return text


def split(text: str) -> list[Row]:
    """The rows that are not blank, each with the line on which it starts."""
    if hint := re.match(r'"?sep=([^\w"\s]|\t)"?[,;\t]*(?=\n)', text, re.IGNORECASE):
        text, separator = text[hint.end() :], hint[1]
    else:
        sample = text[:_SAMPLE_CHARS]
        separator = max(SEPARATORS, key=lambda candidate: _fit(sample, candidate))
    records = []
    for record in _records(text, separator):
        records.append(record)
        check_rows(len(records), with_head=True)
    rows = (Row(line, [clean(cell) for cell in cells]) for line, cells in records)
    return [row for row in rows if any(row.cells)]


def _fit(sample: str, separator: str) -> tuple[int, int]:
    """How well a separator does: by the headings it uncovers, then by rows of equal width."""
    rows: list[list[str]] = []
    try:
        for cells in islice(csv.reader(io.StringIO(sample), delimiter=separator), HEAD_ROWS * 2):
            rows.append(cells[:MAX_COLUMNS])
    except csv.Error:
        pass  # it is judged by the rows before the fault
    known = max((headings.count_known(cells) for cells in rows if len(cells) > 1), default=0)
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    return known, max(widths.values(), default=0)


def _records(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    # The extra line makes a quote that is left open on the last line span two, like any other.
    lines = [*io.StringIO(text), "\n"]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if reader.line_num > line:
                # A cell may hold line breaks, but a stray quote swallows the rows below it.
                spanned = lines[line - 1 : reader.line_num]
                list(csv.reader(spanned, delimiter=separator, skipinitialspace=True, strict=True))
            if "".join(cells).strip():
                yield line, cells[:MAX_COLUMNS]
            line = reader.line_num + 1
    except csv.Error:
        raise UserError(
            f'Line {line} has a quotation mark (") that is not closed, or a cell that is far '
            "too long. Correct that line."
        ) from None
