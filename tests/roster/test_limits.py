"""What is at a limit is read, and what is past it is refused before the costly work."""

import zipfile

import openpyxl
import pytest

from fracspawner.errors import UserError
from fracspawner.roster import MAX_BYTES, MAX_ROWS, read
from tests.roster.files import pack, raw_workbook, roster, text_row, unpack, workbook

SHEET = "xl/worksheets/sheet1.xml"


def test_the_limits_are_the_documented_ones():
    assert (MAX_BYTES, MAX_ROWS) == (10 * 2**20, 50_000)


def test_size():
    full = (b"student1\n" + (b" " * 1023 + b"\n") * 10_240)[:MAX_BYTES]
    assert roster(full).logins == ["student1"]
    for larger in (full + b" ", "é" * (MAX_BYTES // 2 + 1)):
        with pytest.raises(UserError, match="larger than 10 MB"):
            read(larger)


@pytest.mark.parametrize(
    ("head", "item"),
    [("Autumn term\nUsername,Section\n", "s{},A\n\n"), ("", "s{}\n"), ("", "s{},")],
)
def test_rows(head, item):
    full = head + "".join(map(item.format, range(MAX_ROWS)))
    assert len(roster(full).students) == MAX_ROWS
    with pytest.raises(UserError, match="more than 50,000 rows"):
        read(full + item.format(MAX_ROWS))


def test_rows_of_a_workbook():
    rows = text_row("Username") + "".join(text_row(f"s{n}") for n in range(MAX_ROWS))
    assert len(roster(raw_workbook(rows)).students) == MAX_ROWS


def test_a_cell_in_the_far_corner_of_a_sheet_is_harmless():
    corner = '<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>'
    assert roster(raw_workbook(text_row("student1") + corner)).logins == ["student1"]


def with_parts(extra):
    return pack({**unpack(workbook(Class=[["student1"]])), **extra})


def with_false_size():
    data = bytearray(raw_workbook(text_row("student1") + " " * 70_000_000))
    entry = data.rindex(SHEET.encode()) - 46  # its record in the archive's directory
    data[entry + 24 : entry + 28] = (1000).to_bytes(4, "little")
    return bytes(data)


HUGE = "unpacks to far more"
WORKBOOKS = {
    "rows": (lambda: raw_workbook(text_row("s") * 60_000), "more than 50,000 rows"),
    "bytes": (lambda: raw_workbook(" " * 70_000_000), HUGE),
    "a false size": (with_false_size, "damaged"),
    "cells": (lambda: raw_workbook(f"<row>{'<c/>' * 1000}</row>" * 601), HUGE),
    "one wide row": (lambda: raw_workbook(f"<row>{'<c/>' * 250_000}</row>"), HUGE),
    "styles": (lambda: with_parts({"xl/styles.xml": f"<a>{'<xf/>' * 250_000}</a>"}), HUGE),
    "parts": (lambda: with_parts({f"part{n}": "" for n in range(1001)}), HUGE),
    "sheets": (lambda: workbook(**{f"Sheet{n}": [] for n in range(51)}), HUGE),
    "entities": (
        lambda: raw_workbook(text_row("&a;"), prologue='<!DOCTYPE w [<!ENTITY a "student1">]>'),
        "XML entities",
    ),
    "bzip2": (lambda: pack(unpack(workbook(Class=[["s1"]])), zipfile.ZIP_BZIP2), "damaged"),
}


@pytest.mark.parametrize("case", WORKBOOKS)
def test_a_huge_workbook_is_refused_without_being_loaded(case, monkeypatch):
    make, message = WORKBOOKS[case]
    monkeypatch.setattr(openpyxl, "load_workbook", lambda *_, **__: pytest.fail("it was loaded"))
    with pytest.raises(UserError, match=message):
        read(make())


def test_one_part_cannot_be_read_as_many_sheets():
    parts = unpack(workbook(A=[["student1"]], B=[["student2"]]))
    links = "xl/_rels/workbook.xml.rels"
    parts[links] = parts[links].replace(b"sheet2.xml", b"sheet1.xml")
    with pytest.raises(UserError, match=HUGE):
        read(pack(parts))
