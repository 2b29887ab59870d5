"""What `make demo` says before it installs anything."""

import ast
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fracspawner.demo import preflight


def check(tools, **scripts):
    """Run it alone, with a PATH that holds only these shell scripts."""
    scripts = {"make": "", "cc": "", "npm": "", "node": "echo v22.12.0"} | scripts
    for name, script in scripts.items():
        if script is not None:
            (tools / name).write_text(f"#!/bin/sh\n{script}\n")
            (tools / name).chmod(0o755)
    alone = shutil.copy(preflight.__file__, tools)
    command = [sys.executable, "-IS", alone]
    return subprocess.run(command, env={"PATH": str(tools)}, capture_output=True, text=True)


def test_a_machine_with_everything_passes_in_silence(tmp_path):
    done = check(tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.parametrize(
    ("scripts", "told"),
    [
        ({"cc": None, "node": None}, ["A C compiler", "no working node"]),
        ({"cc": "exit 1"}, ["headers"]),
        ({"node": "echo v18.19.1"}, ["Node 20.19 or newer: this is v18.19.1"]),
        ({"npm": None, "make": None}, ["- npm", "- make"]),
    ],
)
def test_all_that_is_missing_is_named_at_once(tmp_path, scripts, told):
    done = check(tmp_path, **scripts)
    assert done.returncode == 1
    assert all(words in done.stderr for words in told)


@pytest.mark.parametrize(
    ("name", "value", "told"),
    [("platform", "darwin", "- Linux"), ("version_info", (3, 9, 2), "Python 3.11 or newer")],
)
def test_another_system_or_an_old_python_is_named(monkeypatch, capsys, name, value, told):
    with monkeypatch.context() as patch:
        patch.setattr(sys, name, value)
        assert preflight.main() == 1
    assert told in capsys.readouterr().err


def test_an_old_python_can_read_it():
    assert ast.parse(Path(preflight.__file__).read_text(), feature_version=(3, 6)).body
