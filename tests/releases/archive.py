"""An earlier release's own code, from the repository's history."""

import subprocess
import sys
from pathlib import Path

import pytest

RELEASE = "7532341"
ROOT = Path(__file__).parents[2]


def unpack(folder):
    """Skips the test if there is no such commit here, even in CI, whose clone may be shallow."""
    try:
        archive = subprocess.run(
            ["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=True
        )
    except (FileNotFoundError, subprocess.CalledProcessError):
        pytest.skip(f"needs a git clone that has the commit {RELEASE}")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    where = run_python(folder, "-c", "import fracspawner; print(fracspawner.__file__)")
    assert Path(where.strip()).is_relative_to(folder.resolve()), where
    return folder


def run_python(folder, *arguments):
    """In an unpacked release, whose packages then hide the installed ones. Gives its output."""
    return subprocess.check_output([sys.executable, *arguments], cwd=folder, text=True)
