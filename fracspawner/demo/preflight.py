"""Says what this machine lacks for the demo, before anything is installed.

`make demo` runs this file by its path with the system's Python, which may be old. It therefore
imports nothing of fracspawner's, and uses no syntax newer than Python 3.6.
"""

import importlib.util
import os
import platform
import re
import shutil
import subprocess
import sys

LOWEST_PYTHON = (3, 11)
LOWEST_NODE = (20, 19)


def system_problems() -> "list[str]":
    if sys.platform != "linux":
        name = platform.system()
        return [f"Linux: this is {name}. A Linux virtual machine, container or WSL 2 will do."]
    if platform.libc_ver()[0] == "musl" or os.path.exists("/etc/alpine-release"):
        return ["A Linux with glibc, as NVIDIA's driver needs: this one has musl."]
    return []


def python_problems() -> "list[str]":
    if tuple(sys.version_info) < LOWEST_PYTHON:
        wanted, found = dotted(LOWEST_PYTHON), platform.python_version()
        return [f"Python {wanted} or newer: {sys.executable} is {found}."]
    if importlib.util.find_spec("ensurepip") is None:
        return ["Python's venv module. On Debian and Ubuntu, install python3-venv."]
    return []


def compiler_problems() -> "list[str]":
    advice = "On Debian and Ubuntu, install build-essential."
    compiler = os.environ.get("CC", "").split() or ["cc"]
    problems = [] if shutil.which("make") else [f"make. {advice}"]
    if not shutil.which(compiler[0]):
        return [*problems, f"A C compiler: there is no {compiler[0]} on PATH. {advice}"]
    if output_of([*compiler, "-fsyntax-only", "-xc", "-"], "#include <stdio.h>\n") is None:
        problems.append(f"The C library's headers: {compiler[0]} cannot find them. {advice}")
    return problems


def node_problems() -> "list[str]":
    wanted = f"Node {dotted(LOWEST_NODE)} or newer"
    found = output_of(["node", "--version"])
    if found is None:
        return [f"{wanted}, with npm: there is no working node on PATH."]
    if tuple(map(int, re.findall(r"\d+", found))) < LOWEST_NODE:
        return [f"{wanted}: this is {found.strip()}."]
    return [] if shutil.which("npm") else ["npm: there is none on PATH."]


def dotted(version: "tuple[int, int]") -> str:
    return ".".join(map(str, version))


def output_of(command: "list[str]", given: str = "") -> "str | None":
    try:
        return subprocess.check_output(
            command, input=given.encode(), stderr=subprocess.DEVNULL
        ).decode(errors="replace")
    except (OSError, subprocess.CalledProcessError):
        return None


def sentence(problems: "list[str]") -> str:
    return "This machine lacks what the demo needs:" + "".join(f"\n  - {p}" for p in problems)


def main() -> int:
    problems = system_problems() or [*python_problems(), *compiler_problems(), *node_problems()]
    if problems:
        print(sentence(problems) + "\nNothing was installed.", file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
