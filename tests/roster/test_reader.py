"""Pasted names, questions, options, skipped rows and refusals."""

import pytest

from fracspawner.errors import UserError
from fracspawner.roster import Options, Question, Student, read
from tests.roster.files import GRADE_MARKS, SAMPLES, pack, raw_workbook, roster, workbook

TWO_WAYS = (
    "Name,Email,Kerberos,Midterm\n"
    "Student One,one@example.edu,student1,93.71\n"
    "Student Two,two@example.edu,student2,83.71\n"
)


@pytest.mark.parametrize(
    ("text", "logins"),
    [
        ("student1", "student1"),
        ("student1\r\n\r\n  Student2  \r\n", "student1 student2"),
        ("student1, student2; student3", "student1 student2 student3"),
        ("student1 student2\nstudent3", "student1 student2 student3"),
        ("student1,\nstudent2,\n", "student1 student2"),
        ("student1, student2, and student3", "student1 student2 student3"),
        ("student1 and student2", "student1 student2"),
        ("- student1\n- student2", "student1 student2"),
        ("1. student1\n2) student2", "student1 student2"),
        ("@student1\n@student2", "student1 student2"),
        ("# Lab A\nstudent1 # joined late", "student1"),
        ("'student1', 'student2'", "student1 student2"),
        ("Students\nstudent1\nstudent2", "student1 student2"),
        ("Username\nstudent1, student2\nstudent3", "student1 student2 student3"),
        ("student1\nuser\nstudent2", "student1 user student2"),
        ("ed,al,b1,cr", "ed al b1 cr"),
        ("00411\n00412", "00411 00412"),
        ("20270001.0\n20270002.0", "20270001 20270002"),
        ("ｓｔｕｄｅｎｔ１", "student1"),
        ("छात्र1\n学生2", "छात्र1 学生2"),
        (
            'One, Student <s1@example.edu>; "Two, S" <s2@example.edu>',
            "s1@example.edu s2@example.edu",
        ),
        ("Student One,student1,93\nStudent Two,student2,88", "student1 student2"),
        ("student1\t93", "student1"),
        ("| Name | Username |\n|---|---|\n| Student One | student1 |", "student1"),
        (
            "student1, student2; Student5\nstudent6 student7",
            "student1 student2 student5 student6 student7",
        ),
    ],
)
def test_pasted_text(text, logins):
    assert roster(text).logins == logins.split()


@pytest.mark.parametrize(
    ("text", "headings"),
    [
        (TWO_WAYS, ["Email", "Kerberos"]),
        ("Username,Login\nstudent1,s1\nstudent2,s2", ["Username", "Login"]),
        ("Username,Email\n,one@example.edu\n,two@example.edu", ["Email"]),
        ("student1,one@example.edu\nstudent2,two@example.edu", ["", ""]),
    ],
)
def test_an_unclear_login_column_is_asked_for(text, headings):
    question = read(text)
    assert isinstance(question, Question)
    assert [column.heading for column in question.candidates] == headings
    assert not any(mark in repr(question) for mark in GRADE_MARKS)
    for column in question.candidates:
        assert roster(text, login_column=column.number).logins == list(column.samples)


@pytest.mark.parametrize(
    ("text", "options", "students"),
    [
        ("alias,seat\nx1,y1", {"login_column": " Seat "}, [Student("y1")]),
        (
            "Who,Room\nx1,y1",
            {"login_column": "1", "section_column": 2},
            [Student("x1", None, ("y1",))],
        ),
        ("Username,Section\nx1,A", {"ignore_sections": True}, [Student("x1")]),
        ("Student1@Example.edu", {"drop_domain": True}, [Student("student1")]),
        ("Student1", {"lowercase": False}, [Student("Student1")]),
        ("w1,x1\ny1,z1", {"every_cell": True}, [Student(f"{c}1") for c in "wxyz"]),
        ("user\nx1", {"heading_line": 0}, [Student("user"), Student("x1")]),
        ("old1\nwho\nx1", {"heading_line": 2}, [Student("x1")]),
    ],
)
def test_options(text, options, students):
    assert list(roster(text, **options).students) == students


@pytest.mark.parametrize(
    ("row", "reason", "message"),
    [
        ("Student Two,,Student,Active", "no_login", "no login"),
        ("Student Two,#N/A,Student,Active", "no_login", "no login"),
        ("Student Two,two words,Student,Active", "bad_login", "no spaces"),
        ("Student Two,=cmd(),Student,Active", "bad_login", "a character"),
        ("Student Two,../x,Student,Active", "bad_login", "a character"),
        ("Student Two,1.23E+11,Student,Active", "bad_login", "rounded"),
        ("Student Two,9.37,Student,Active", "bad_login", "a number"),
        (f"Student Two,{'x' * 256},Student,Active", "bad_login", "longer than 255"),
        ("Student One,STUDENT1,Student,Active", "duplicate", "repeats line 2"),
        ("Instructor,instructor,Teacher,Active", "staff", "Teacher"),
        ("Student Two,student2,Student,Dropped", "inactive", "dropped"),
        ("Two, Student,student2,Student,Active", "shifted", "more cells"),
        ("Name,Username,Role,Status", "heading", "repeats the headings"),
        ("Average,,,", "not_student", "summary"),
    ],
)
def test_a_row_is_skipped_with_its_line_and_reason(row, reason, message):
    found = roster(f"Name,Username,Role,Status\nStudent One,student1,Student,Active\n\n{row}\n")
    assert found.logins == ["student1"]
    (skip,) = found.skipped
    assert (skip.line, skip.reason) == (4, reason)
    assert message in skip.message
    assert "9.37" not in repr(found)


def test_dropping_the_domain_does_not_merge_two_people():
    found = roster("s1@example.edu\ns1@example.org", drop_domain=True)
    assert (found.logins, found.skipped[0].reason) == (["s1"], "clash")


def test_a_student_on_two_rows_is_in_both_sections():
    assert roster("Username,Section\ns1,B\ns1,A").students == (Student("s1", None, ("A", "B")),)


def test_a_grade_that_slid_under_the_name_is_not_kept():
    assert roster("Username,Name,Lab 1\nstudent1,9.37").students == (Student("student1"),)


def test_shared_and_formatted_strings_as_excel_writes_them():
    rows = "".join(f'<row><c t="s"><v>{n}</v></c></row>' for n in range(3))
    shared = ["<t>Username</t>", "<t>student1</t>", "<r><t>stu</t></r><r><t>dent2</t></r>"]
    assert roster(raw_workbook(rows, shared=shared)).logins == ["student1", "student2"]


@pytest.mark.parametrize(
    ("data", "notice"),
    [
        ("Username,Name\ns1,Twö".encode("cp1252"), "read as Windows-1252"),
        ("s1@example.edu", "drop the domain"),
        ("00411\n412", "leading zeros"),
        ("SIS Login ID,Section\ns1,Art and Design", "one section or two"),
        ((SAMPLES / "moodle.csv").read_bytes(), "Check the list for staff"),
        ((SAMPLES / "github.csv").read_bytes(), "GitHub names"),
    ],
)
def test_a_guess_comes_with_a_notice(data, notice):
    assert notice in " ".join(roster(data).notices)


REFUSALS = [
    (b"", {}, "is empty"),
    (" \n,,\n", {}, "is empty"),
    ("Username,Name\n", {}, "headings and no students"),
    ("Student One\nStudent Two", {}, "Line 1: a login has no spaces"),
    ("Name,Midterm\nStudent One,93.71", {}, "No column holds logins"),
    ('Username,Name\ns1,"One\ns2,Two\n', {}, "Line 2 has a quotation mark"),
    ('Username,Name\ns1,"One\ns2,Two\ns3,"Three"\n', {}, "Line 2 has a quotation mark"),
    (b"student1\nstu\x00dent2", {}, "Line 2 holds binary data"),
    ("student1".encode("utf-16")[:-1], {}, "cut short"),
    (b"\xd0\xcf\x11\xe0\xa1\xb1", {}, "old Excel workbook"),
    (b"%PDF-1.7", {}, "a PDF"),
    ("<!DOCTYPE html><title>Log in</title>", {}, "a web page"),
    (pack({"content.xml": "<a/>"}), {}, "not an .xlsx workbook"),
    (workbook(Class=[["student1"]])[:-40], {}, "damaged or cut short"),
    (workbook(Class=[]), {}, "is empty"),
    (workbook(Class=[["student1"]]), {"sheet": "Spring"}, 'There are: "Class"'),
    ("student1", {"sheet": "Class"}, "this is text"),
    (TWO_WAYS, {"login_column": "Login"}, 'The columns are: "Name", "Email", "Kerberos".'),
    (TWO_WAYS, {"login_column": 0}, 'no column "0"'),
    (TWO_WAYS, {"section_column": "Midterm"}, "holds grades"),
    (TWO_WAYS, {"heading_line": 9}, "No row starts on line 9"),
    (TWO_WAYS, {"login_column": 2, "every_cell": True}, "not both"),
    ("Email,Email\na@example.edu,b@example.edu", {"login_column": "Email"}, "Give a number"),
]


@pytest.mark.parametrize(("data", "options", "message"), REFUSALS, ids=[r[2] for r in REFUSALS])
def test_a_refusal_names_its_cause(data, options, message):
    with pytest.raises(UserError) as refusal:
        read(data, Options(**options))
    assert message in str(refusal.value)
    assert not any(mark in str(refusal.value) for mark in GRADE_MARKS)
