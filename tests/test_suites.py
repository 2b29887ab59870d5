"""No test falls between the targets, and .ci/run runs them all."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.suites import NAMED, SUITES, TESTS, has_tests_in

ROOT = TESTS.parent


def suites_run_by(target):
    command = ["make", "--just-print", "--old-file=.venv/has-test", target, "ARGS="]
    printed = subprocess.check_output(command, cwd=ROOT, text=True)
    return re.findall(r"--suite=(\w+)", printed)


def test_each_file_is_in_exactly_one_suite():
    for file in [*TESTS.rglob("test_*.py"), TESTS / "new/test_new.py"]:
        way = [file, *(folder for folder in file.parents if folder.is_relative_to(TESTS))]
        found = [suite for suite in SUITES if all(has_tests_in(suite, step) for step in way)]
        assert len(found) == 1, file


def test_the_suites_name_only_what_exists():
    assert [place for place in NAMED if not place.exists()] == []


@pytest.mark.parametrize("suite", SUITES)
def test_each_suite_has_a_target(suite):
    assert suites_run_by(f"test-{suite}") == [suite]


def test_make_test_runs_the_quick_ones():
    assert sorted(suites_run_by("test")) == ["library", "path", "service"]


@pytest.mark.parametrize("failing", [None, "lint", "test-kubernetes", "test-hub"])
def test_ci_runs_every_suite_once_and_fails_at_the_end_if_one_did(tmp_path, failing):
    """With a `make` that only notes what it is asked for."""
    script = tmp_path / "clone/.ci/run"
    script.parent.mkdir(parents=True)
    shutil.copy(ROOT / ".ci/run", script)
    programs = {
        "apt-get": "",
        "sudo": 'shift; exec "$@"',
        "make": f'echo "$*" >>asked; case " $* " in *" {failing} "*) exit 2; esac',
    }
    for name, body in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}

    done = subprocess.run(["bash", script], env=environment, capture_output=True, text=True)

    wanted = sorted(["lint", *(f"test-{suite}" for suite in SUITES)])
    asked = Path(tmp_path, "clone/asked").read_text()
    assert sorted(re.findall(r" (lint|test-\w+)", asked)) == wanted
    summary = re.findall(r"^(\S+) +(passed|FAILED) +\d+ min \d+ s$", done.stdout, re.MULTILINE)
    assert sorted(summary) == [(name, "FAILED" if name == failing else "passed") for name in wanted]
    assert done.returncode == (1 if failing else 0), done.stderr
