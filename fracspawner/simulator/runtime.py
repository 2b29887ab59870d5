"""Stand-ins for NVIDIA's CUDA runtime, cuBLAS and cuDNN, with which frameworks run unchanged.

NVIDIA's own need undocumented parts of the driver, which the simulator lacks. The stand-ins are
compiled against the headers that pip installed with the framework, so their versions match it.
"""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from fracspawner.simulator.machine import BUILT, SimulatorError

SOURCES = BUILT / "runtime"
_REDIRECT = "libsimredirect.so"
_JAX_PLUGIN = "simulated_card_for_jax"
# Each library, and its status for "not supported".
_LIBRARIES = {"cudart": 801, "cublas": 15, "cublasLt": 15, "cudnn": 3000, "cupti": 27}
_FLAGS = [
    *("-std=gnu11", "-D_GNU_SOURCE", "-O1", "-fPIC", "-shared", "-pthread"),
    *("-Wall", "-Wno-deprecated-declarations", "-Wl,-Bsymbolic", "-Wl,-z,nodelete"),
]


class NoFramework(SimulatorError):
    """That Python has no CUDA build of a framework."""


@dataclass(frozen=True)
class Runtime:
    """A folder that `build_runtime` has filled. It serves any simulated machine."""

    folder: Path

    def environment(self, base: Mapping[str, str] | None = None) -> dict[str, str]:
        """`base`, with the LD_AUDIT that makes a process load these in place of the real ones.

        For JAX it adds to PYTHONPATH too.
        """
        variables = dict(base or {})
        for name, entry in {"LD_AUDIT": _REDIRECT, "PYTHONPATH": _JAX_PLUGIN}.items():
            if (self.folder / entry).exists():
                given = filter(None, variables.get(name, "").split(":"))
                others = [path for path in given if Path(path).name != entry]
                variables[name] = ":".join([str(self.folder / entry), *others])
        return variables


def build_runtime(python: str | PathLike[str], folder: str | PathLike[str]) -> Runtime:
    """Compile the stand-ins for the frameworks that `python` has, in a folder within `folder`.

    It takes a few seconds, and needs `cc` and `nm`. A build that is already there is used again.
    """
    parent = Path(folder).absolute()
    if set(str(parent)) & set(":$"):
        raise SimulatorError(f"the loader cannot use {parent}: it has : or $ in it")
    if not SOURCES.is_dir():
        raise SimulatorError(f"{SOURCES} is missing: reinstall fracspawner, or `make -C native`")
    places = _search_path(python)
    originals = _nvidias_libraries(places)
    if "cudart" not in originals:
        raise NoFramework(f"{python} has no CUDA build of PyTorch, JAX or TensorFlow from pip")
    has_jax = any((place / "jax_plugins").is_dir() for place in places)
    try:
        runtime = Runtime(parent / _fingerprint(originals, has_jax))
        parent.mkdir(parents=True, exist_ok=True)
        with (parent / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            # The redirecting library is built last, so it marks a complete build.
            if not (runtime.folder / _REDIRECT).exists():
                if has_jax:
                    plugin = runtime.folder / _JAX_PLUGIN
                    shutil.copytree(SOURCES / "python", plugin, dirs_exist_ok=True)
                _build(originals, runtime.folder)
    except OSError as error:
        raise SimulatorError(f"cannot build the stand-in runtime in {parent}: {error}") from None
    return runtime


def _search_path(python: str | PathLike[str]) -> list[Path]:
    printed = _run(python, "-c", "import json, sys; print(json.dumps(sys.path))")
    try:
        return [Path(place) for place in json.loads(printed) if place]
    except ValueError:
        raise SimulatorError(f"{python} is not a Python") from None


def _nvidias_libraries(places: list[Path]) -> dict[str, Path]:
    """The files that the stand-ins replace. Of two versions of CUDA, the newer."""
    found = {}
    for name in _LIBRARIES:
        pattern = f"nvidia/*/lib/lib{name}.so.*"
        if files := [file for place in places for file in place.glob(pattern)]:
            found[name] = max(files, key=lambda file: file.name)
    return found


def _fingerprint(originals: dict[str, Path], has_jax: bool) -> str:
    digest = hashlib.sha256(Path(__file__).read_bytes() + bytes([has_jax]))
    for source in sorted(filter(Path.is_file, SOURCES.rglob("*"))):
        digest.update(source.read_bytes())
    for original in originals.values():
        digest.update(f"{original.name} {original.stat().st_size}".encode())
    return digest.hexdigest()[:16]


def _build(originals: dict[str, Path], folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    compiler = [*shlex.split(os.environ.get("CC", "cc")), *_FLAGS, f"-I{SOURCES}/common"]
    headers = [f"-isystem{original.parent.parent / 'include'}" for original in originals.values()]
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        stubs, exports = Path(scratch, "unsupported.c"), Path(scratch, "exports.map")
        for name, original in originals.items():
            # Programs and NVIDIA's other libraries start only if every name can be found.
            symbols = _exported_functions(original)
            lines = [f"UNSUPPORTED({symbol}, {_LIBRARIES[name]})\n" for symbol in symbols]
            stubs.write_text('#include "unsupported.h"\n' + "".join(lines))
            exports.write_text(f"{original.name} {{ global: {'; '.join(symbols)}; local: *; }};\n")
            sources = [*SOURCES.glob(f"{name}/*.c"), *SOURCES.glob("common/*.c"), stubs]
            link = [f"-Wl,-soname,{original.name}", "-Xlinker", f"--version-script={exports}"]
            _run(*compiler, *headers, *sources, *link, "-ldl", "-o", folder / original.name)
        _run(*compiler, SOURCES / "redirect.c", "-ldl", "-o", Path(scratch, _REDIRECT))
        Path(scratch, _REDIRECT).replace(folder / _REDIRECT)


def _exported_functions(library: Path) -> list[str]:
    rows = map(str.split, _run("nm", "--dynamic", "--defined-only", library).splitlines())
    return sorted({name.partition("@")[0] for _, kind, name in rows if kind == "T"})


def _run(*command: str | PathLike[str]) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    except OSError as error:
        raise SimulatorError(f"cannot run {command[0]}: {error.strerror}") from None
    if done.returncode:
        raise SimulatorError(
            f"cannot build the stand-in runtime, since {command[0]} failed:\n{done.stderr[:3000]}"
        )
    return done.stdout
