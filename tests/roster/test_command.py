"""`fracspawner roster`, run as a user runs it."""

import json
import os
import subprocess
import sys

import pytest

from tests.roster.files import SAMPLES, workbook

UNCLEAR = b"Email,Kerberos\none@example.edu,student1\ntwo@example.edu,student2\n"


def run(*words, stdin=b"", **environment):
    done = subprocess.run(
        [sys.executable, "-m", "fracspawner", "roster", *map(str, words)],
        input=stdin,
        capture_output=True,
        env={**os.environ, **environment},
        timeout=120,
    )
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def test_only_logins_go_to_standard_output():
    status, output, report = run(SAMPLES / "canvas.csv")
    assert (status, output) == (0, "student1\nstudent2\nstudent3\n")
    assert "Skipped line 7 (Four, Student): it has no login." in report
    assert '3 students, 4 skipped (Canvas gradebook, logins from "SIS Login ID").' in report


@pytest.mark.parametrize(
    ("words", "stdin", "output"),
    [
        (["--login-column", "kerberos"], UNCLEAR, "student1\nstudent2\n"),
        (["--login-column", "1", "--drop-domain"], UNCLEAR, "one\ntwo\n"),
        (["--keep-case", "--heading-line", "0"], b"User\nStudent1", "User\nStudent1\n"),
        (["--every-cell"], b"s1,s2\ns3,s4", "s1\ns2\ns3\ns4\n"),
        (["--sheet", "B"], workbook(A=[["student1"]], B=[["student2"]]), "student2\n"),
    ],
    ids=["column", "domain", "case", "every cell", "sheet"],
)
def test_options(words, stdin, output):
    assert run("-", *words, stdin=stdin)[:2] == (0, output)


def test_json():
    _, output, _ = run(SAMPLES / "spreadsheet.csv", "--json")
    second = {"login": "student2", "name": "Student Twö", "sections": ["Lab B"]}
    assert json.loads(output)["students"][1] == second


def test_logins_are_utf8_in_any_locale():
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert run("-", stdin="étudiant1".encode(), **ascii_only)[:2] == (0, "étudiant1\n")


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("-", "2  Kerberos: student1, student2\nChoose one with --login-column"),
        (SAMPLES / "absent.csv", "No such file"),
        (SAMPLES, "Is a directory"),
        ("/dev/zero", "larger than 10 MB"),
    ],
)
def test_a_failure_prints_its_cause_and_no_logins(file, message):
    status, output, report = run(file, stdin=UNCLEAR)
    assert (status, output) == (1, "")
    assert message in report
    assert "Traceback" not in report
