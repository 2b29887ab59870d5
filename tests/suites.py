"""Divides the test files into suites. `make test-NAME` and `pytest --suite=NAME` run one.

A file is in the suite that names it, or else the nearest folder above it. `service` names the whole
of tests/, so every file is in exactly one suite, and a new folder is run by `make test`.
"""

from pathlib import Path

TESTS = Path(__file__).parent
SUITES = {
    # `make test` runs these three.
    "service": ["."],
    "library": ["library", "simulator"],
    "path": ["hub/test_whole_path.py"],
    # The slow ones.
    "labs": ["labs"],
    "line": ["service/test_deadline_night.py", "service/test_on_demand.py"],
    "term": ["term"],
    "pools": ["pools"],
    "amd": ["amd"],
    "faults": ["faults"],
    "sharing": ["agent", "clients", "diagnose"],
    "hub": ["hub"],
    "api": [
        "service/test_api.py",
        "server",
        "labs/test_on_a_hub.py",
        "faults/test_processes.py",
        "releases/test_running.py",
        "releases/test_data_on_postgresql.py",
    ],
    "pages": ["lab", "console", "spawner/test_page.py"],
    "installs": ["packaging", "binder", "library/test_build.py"],
    "frameworks": ["frameworks"],
    "kubernetes": ["kubernetes"],
    "docker": ["docker"],
}
NAMED = {TESTS / place: suite for suite, places in SUITES.items() for place in places}


def suite_of(path):
    return next((NAMED[place] for place in (path, *path.parents) if place in NAMED), None)


def has_tests_in(suite, path):
    """Whether pytest must look at this file or folder to find all of the suite."""
    named_below = (name for place, name in NAMED.items() if place.is_relative_to(path))
    return suite_of(path) == suite or suite in named_below
