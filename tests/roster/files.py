"""Class lists to read: the samples, and workbooks made on the spot."""

import csv
import io
import zipfile
from pathlib import Path

import openpyxl

from fracspawner.roster import Options, Roster, read

SAMPLES = Path(__file__).parent / "samples"
# Every grade in the samples holds one of these, and no other cell does.
GRADE_MARKS = (".37", ".71")
_MAIN = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
_SHARED_TYPE = (
    '<Override PartName="/xl/sharedStrings.xml" ContentType="application/'
    'vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"/></Types>'
)


def roster(data, **options):
    result = read(data, Options(**options))
    assert isinstance(result, Roster), result
    return result


def sample_rows(name):
    return list(csv.reader(io.StringIO((SAMPLES / name).read_text("utf-8"))))


def delimited(rows, separator=",", **dialect):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def workbook(edit=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if edit:
        edit(book)
    saved = io.BytesIO()
    book.save(saved)
    return saved.getvalue()


def unpack(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def pack(parts, method=zipfile.ZIP_DEFLATED):
    saved = io.BytesIO()
    with zipfile.ZipFile(saved, "w", method, compresslevel=1) as archive:
        for name, content in parts.items():
            archive.writestr(zipfile.ZipInfo(name), content, method, 1)
    return saved.getvalue()


def raw_workbook(rows_xml, *, shared=(), prologue=""):
    """A workbook whose one sheet is written out, with shared strings as Excel keeps them."""
    parts = unpack(workbook(Class=[]))
    parts["xl/worksheets/sheet1.xml"] = (
        f"{prologue}<worksheet {_MAIN}><sheetData>{rows_xml}</sheetData></worksheet>"
    )
    strings = "".join(f"<si>{item}</si>" for item in shared)
    parts["xl/sharedStrings.xml"] = f"<sst {_MAIN}>{strings}</sst>"
    types = parts["[Content_Types].xml"].decode()
    parts["[Content_Types].xml"] = types.replace("</Types>", _SHARED_TYPE)
    return pack(parts)


def text_row(text):
    return f'<row><c t="inlineStr"><is><t>{text}</t></is></c></row>'
