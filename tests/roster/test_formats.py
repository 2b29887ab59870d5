"""Each program's export gives the same class, however it was saved."""

import codecs
import csv

import pytest

from fracspawner.roster import Student
from tests.roster.files import GRADE_MARKS, SAMPLES, delimited, roster, sample_rows, workbook

LOGINS = ["student1", "student2", "student3"]
EMAILS = [f"{login}@example.edu" for login in LOGINS]
NAMES = ["Student One", "Student Twö", "Student Three"]
NONE = [(), (), ()]

# file: format, logins, names, sections, and the lines skipped with their reasons
EXPORTS = {
    "canvas.csv": (
        "canvas",
        LOGINS,
        ["One, Student", "Twö, Student", "Three, Student"],
        [("Lab A", "Lecture"), ("Lab B", "Lecture"), ("Art and Design",)],
        {2: "not_student", 3: "not_student", 7: "no_login", 8: "test_student"},
    ),
    "moodle.csv": ("moodle", EMAILS, NAMES, [("Lab A", "Team 3"), ("Lab B",), ()], {}),
    "blackboard.csv": (
        "blackboard",
        LOGINS,
        NAMES,
        [("DL101-A",), ("DL101-B",), ("DL101-B",)],
        {5: "inactive", 6: "test_student"},
    ),
    "brightspace.csv": ("brightspace", LOGINS, NAMES, [("Lab A",), ("Lab B",), ()], {}),
    "nbgrader.csv": ("nbgrader", LOGINS, NAMES, NONE, {}),
    "nbgrader-grades.csv": ("nbgrader", LOGINS, NAMES, NONE, {}),
    "google.csv": ("google", EMAILS, NAMES, NONE, {2: "not_student", 3: "not_student"}),
    "github.csv": (
        "github",
        LOGINS,
        NAMES,
        [("Team 1",), ("Team 1",), ("Team 2",)],
        {5: "no_login"},
    ),
    "spreadsheet.csv": ("table", LOGINS, NAMES, [("Lab A",), ("Lab B",), ("Lab B",)], {}),
}


def each_cell(change):
    return lambda rows: delimited([[change(cell) for cell in row] for row in rows])


SAVINGS = {
    "utf-8 with a BOM": lambda rows: delimited(rows).encode("utf-8-sig"),
    "windows-1252": lambda rows: delimited(rows, lineterminator="\r\n").encode("cp1252"),
    "macintosh": lambda rows: delimited(rows, lineterminator="\r").encode("mac-roman"),
    "utf-16 and tabs": lambda rows: delimited(rows, "\t").encode("utf-16"),
    "utf-16 big-endian": lambda rows: codecs.BOM_UTF16_BE + delimited(rows).encode("utf-16-be"),
    "utf-16 with no BOM": lambda rows: delimited(rows).encode("utf-16-le"),
    "utf-32": lambda rows: delimited(rows).encode("utf-32"),
    "semicolons": lambda rows: delimited(rows, ";"),
    "bars": lambda rows: delimited(rows, "|"),
    "a sep= line": lambda rows: "sep=;\n" + delimited(rows, ";"),
    "all quoted": lambda rows: delimited(rows, quoting=csv.QUOTE_ALL),
    "doubled line ends": lambda rows: delimited(rows, lineterminator="\r\r\n"),
    "no last line end": lambda rows: delimited(rows).rstrip("\n"),
    "upper-case headings": lambda rows: delimited([[c.upper() for c in rows[0]], *rows[1:]]),
    "lower-case headings": lambda rows: delimited([[c.lower() for c in rows[0]], *rows[1:]]),
    "title rows": lambda rows: delimited([["Deep Learning, autumn"], ["Term", "1"], [], *rows]),
    "blank rows": lambda rows: delimited([r for row in rows for r in (row, [], [""] * len(row))]),
    "a margin column": lambda rows: delimited([["", *row] for row in rows]),
    "trailing separators": lambda rows: delimited([[*row, "", ""] for row in rows]),
    "padded cells": each_cell(lambda cell: f" {cell}\xa0"),
    "zero-width spaces": each_cell(lambda cell: f"{cell}\u200b"),
    "decomposed accents": each_cell(lambda cell: cell.replace("ö", "o\u0308")),
    "cells kept as text": each_cell(lambda cell: f'="{cell}"'),
    "xlsx": lambda rows: workbook(Class=rows),
    "xlsx after a cover sheet": lambda rows: workbook(Cover=[["Deep Learning 101"]], Class=rows),
    "xlsx with whole lines in column A": lambda rows: workbook(
        Class=[[line] for line in delimited(rows).splitlines()]
    ),
}


def students_of(name):
    _, logins, names, sections, _ = EXPORTS[name]
    return tuple(map(Student, logins, names, sections))


@pytest.mark.parametrize("name", EXPORTS)
def test_export(name):
    found = roster((SAMPLES / name).read_bytes())
    assert found.format == EXPORTS[name][0]
    assert found.students == students_of(name)
    assert {skip.line: skip.reason for skip in found.skipped} == EXPORTS[name][4]


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("name", EXPORTS)
def test_any_way_of_saving_gives_the_same_class_and_no_grades(name, saving):
    found = roster(SAVINGS[saving](sample_rows(name)))
    assert found.format == EXPORTS[name][0]
    assert found.students == students_of(name)
    assert not any(mark in repr(found) for mark in GRADE_MARKS)


@pytest.mark.parametrize(
    "headings",
    [
        "Apellidos,Nombre,Dirección de correo electrónico",
        "Nachname,Vorname,E-Mail-Adresse",
        "Nom,Prénom,Adresse de courriel",
        "Surname,Given name,E-mail (required)",
    ],
)
def test_translated_headings(headings):
    found = roster(f"{headings}\nOne,Student,student1@example.edu")
    assert found.students == (Student("student1@example.edu", "Student One"),)


@pytest.mark.parametrize(
    ("text", "logins"),
    [
        ("OrgDefinedId,Username,End-of-Line Indicator\n#0071,#aone,#", ["aone"]),
        ("OrgDefinedId,End-of-Line Indicator\n#0071,#", ["0071"]),
        ("OrgDefinedId,Username\n#0071,#aone\n0072,btwo\n#0073,#\n#0074,#N/A", ["aone", "btwo"]),
        ("Username\n#aone\n#btwo", ["aone", "btwo"]),
        ("#aone,#\n#btwo,#", ["aone", "btwo"]),
        ("Username,Section\naone,A\n#btwo,A", ["aone"]),
    ],
)
def test_brightspaces_mark_is_no_part_of_a_login_and_a_comment_is_no_login(text, logins):
    assert roster(text).logins == logins


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "mac-roman", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("name", ["José", "Nuñez", "Çelik", "O’Neil", "Bœuf", "Éloïse", "Weiß"])
def test_one_accented_letter_is_enough_to_read_a_file_rightly(name, encoding):
    end = "\r" if encoding == "mac-roman" else "\r\n"
    found = roster(f"Username,Name{end}s1,{name}{end}".encode(encoding))
    assert found.students == (Student("s1", name),)
    assert bool(found.notices) == (not encoding.startswith("utf"))


@pytest.mark.parametrize(
    ("data", "logins"),
    [
        ("åsa\n".encode() + "müller\n".encode("cp1252"), ["åsa", "müller"]),
        (b"s1\ns2\n\x1a", ["s1", "s2"]),
        (b"s1\n\x1b[31ms2\x1b[0m\n", ["s1", "s2"]),
        (b"a+AGE-@example.edu", ["a+age-@example.edu"]),
        ("Username,Name\ns1,Łucja Ťok\n".encode("cp1250"), ["s1"]),
        (b"s1\n" + b"\n" * 300_000 + "josé\n".encode(), ["s1", "josé"]),
    ],
    ids=["two encodings", "an end mark", "colours", "like UTF-7", "cp1250", "a late accent"],
)
def test_odd_bytes(data, logins):
    assert roster(data).logins == logins


@pytest.mark.parametrize(
    ("cells", "sections"),
    [
        (["A", "A and B"], [("A",), ("A", "B")]),
        (["A", "A et B"], [("A",), ("A", "B")]),
        (["B", "A, B und C"], [("B",), ("A", "B", "C")]),
        (["B", "A, B and C"], [("B",), ("A", "B", "C")]),
        (["1組", "1組と2組"], [("1組",), ("1組", "2組")]),
        (["Arte y Diseño"], [("Arte y Diseño",)]),
        (["A, B, and C"], [("A", "B", "C")]),
        (["Art and Design"], [("Art and Design",)]),
        (["Lab", "Art and Design and Lab"], [("Lab",), ("Art and Design", "Lab")]),
        (["Mon, 9", "A, Mon, 9, and Z"], [("Mon, 9",), ("A", "Mon, 9", "Z")]),
    ],
)
def test_canvas_joins_sections_as_a_list_in_words(cells, sections):
    rows = [["SIS Login ID", "Section"], *([f"student{n}", c] for n, c in enumerate(cells))]
    assert [student.sections for student in roster(delimited(rows)).students] == sections


@pytest.mark.parametrize(
    ("name", "login", "kept"),
    [
        ("Student, Test", "ab" * 20, False),
        ("Estudiante de prueba", "ab" * 20, False),
        ("Student, Test", "tstudent", True),
    ],
)
def test_canvas_test_student(name, login, kept):
    rows = [["Student", "SIS Login ID"], ["One, Student", "student1"], [name, login]]
    assert roster(delimited(rows)).logins == ["student1", login][: 1 + kept]


def test_an_unquoted_comma_in_an_nbgrader_name_keeps_the_student():
    text = (SAMPLES / "nbgrader-grades.csv").read_text("utf-8").replace("Three,", "Three, Jr.,")
    found = roster(text)
    assert found.logins == LOGINS
    assert "Line 4 has more cells" in found.notices[0]


def test_numbers_in_a_workbook_read_as_they_are_shown():
    def pad(book):
        book["Class"]["A2"].number_format = "00000"

    found = roster(workbook(pad, Class=[["Username"], [412], [20270001.0], [1234567890123456789]]))
    assert found.logins == ["00412", "20270001"]
    assert "rounded" in found.skipped[0].message


def test_sheets():
    def hide(book):
        book["Old"].sheet_state = "hidden"

    sheets = {name: [["Username"], [f"{name}1"]] for name in ("Autumn", "Spring", "Old")}
    data = workbook(hide, **sheets)
    found = roster(data)
    assert (found.logins, found.sheets) == (["autumn1"], ("Autumn", "Spring"))
    assert 'only "Autumn" was read' in found.notices[0]
    assert roster(data, sheet="spring").logins == ["spring1"]
