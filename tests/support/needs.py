"""What a test does when the machine lacks something that it needs."""

import os
import shutil

import pytest


def missing(what):
    """Skip, naming what is missing. In CI nothing may be missing, so there it is a failure."""
    if os.environ.get("CI"):
        pytest.fail(f"needs {what}", pytrace=False)
    pytest.skip(f"needs {what}")


def program(*names):
    """The path of the first of these programs that is on PATH."""
    for name in names:
        if path := shutil.which(name):
            return path
    return missing(f"{names[0]} on PATH")


def root():
    if os.geteuid() != 0:
        missing("root")
