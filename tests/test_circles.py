"""No C or JavaScript module depends on itself through others. `lint-imports` checks the Python."""

import os
import re
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

from tests.library.building import CHECKOUT, NATIVE, compile_c, run

RUNTIME = NATIVE / "sim/runtime"
# What is linked together. The runtime's stand-ins are left out: they need a framework's headers.
PROGRAMS = {
    "library": ["children/*.c", "interpose/*.c", "core/*.c", "cuda/*.c"],
    "hip-library": ["interpose/*.c", "hip/*.c"],
    "keeper": ["keeper/*.c"],
    "simulator": ["sim/*.c", "sim/cuda/*.c"],
    "amd-simulator": ["sim/kfd/*.c"],
}


def module(path):
    """x.c and x.h are one module."""
    return os.path.relpath(Path(path).with_suffix(""), CHECKOUT)


def circle_in(uses):
    assert any(uses.values()), "no dependency was found at all"
    try:
        TopologicalSorter({user: used - {user} for user, used in uses.items()}).prepare()
    except CycleError as error:
        return " -> ".join(reversed(error.args[1]))
    return None


def includes():
    uses = defaultdict(set)
    for path in NATIVE.rglob("*.[ch]"):
        for name in re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE):
            places = (folder / name for folder in (path.parent, NATIVE, RUNTIME / "common"))
            uses[module(path)].add(module(next(filter(Path.exists, places))))
    return uses


@pytest.mark.parametrize("program", PROGRAMS)
def test_native_modules_include_and_call_in_one_direction(program, tmp_path):
    owners, needed = {}, defaultdict(set)
    for source in (path for pattern in PROGRAMS[program] for path in NATIVE.glob(pattern)):
        compile_c("-std=c11", "-D_GNU_SOURCE", f"-I{NATIVE}", "-c", source, "-o", tmp_path / "o")
        for name, kind, *_ in map(str.split, run("nm", "-gP", tmp_path / "o").splitlines()):
            if kind == "U":
                needed[module(source)].add(name)
            else:
                owners[name] = module(source)
    uses = includes()
    for user, names in needed.items():
        uses[user] |= {owners[name] for name in names if name in owners}
    assert circle_in(uses) is None


def test_the_runtimes_stand_ins_call_in_one_direction():
    """Goes by the text: a function is defined where its head begins a line."""
    texts = {module(path): path.read_text() for path in RUNTIME.rglob("*.c")}
    head = re.compile(r"^(?!static)\w[\w *]*?(\w+)\([^;{]*\{", re.MULTILINE)
    owners = {name: owner for owner, text in texts.items() for name in head.findall(text)}
    uses = includes()
    for user, text in texts.items():
        uses[user] |= {owners[name] for name in re.findall(r"(\w+)\(", text) if name in owners}
    assert circle_in(uses) is None


@pytest.mark.parametrize("folder", ["labextension/src", "fracspawner/service/console/static"])
def test_scripts_import_in_one_direction(folder):
    """Imports of types alone count too."""
    uses = defaultdict(set)
    for path in (CHECKOUT / folder).rglob("*.[jt]s*"):
        for name in re.findall(r"(?:from |import ?\(?)'(\.[^']*)'", path.read_text()):
            target = path.parent / name
            uses[module(path)].add(module(target / "index" if target.is_dir() else target))
    assert circle_in(uses) is None
