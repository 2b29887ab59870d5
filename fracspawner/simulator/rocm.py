"""AMD's own HIP and HSA runtimes, which run unchanged on the simulated kernel driver."""

from __future__ import annotations

import fcntl
import os
import re
import shutil
import subprocess
from os import PathLike
from pathlib import Path

from fracspawner.simulator.errors import SimulatorError

VERSION = "6.3.3"
PACKAGES = (f"hip-runtime-amd={VERSION}", f"rocr-runtime={VERSION}")
DRIVER = "libdrm_amdgpu.so.1"
"""The simulated driver takes the place of this library, which HSA loads."""
_HIP = "libamdhip64.so.6"
_OPENED_BY_NAME = (_HIP, "libhsa-runtime64.so.1")
_LISTING = "rocm.list"


def install_rocm(folder: str | PathLike[str]) -> Path:
    """Install the runtimes from conda-forge into `folder`, unless they are there. About 450 MB."""
    prefix = Path(folder).absolute()
    complete = prefix / f".complete-{VERSION}"
    if complete.exists():
        return prefix
    if not (micromamba := shutil.which("micromamba")):
        raise SimulatorError(
            "a simulated AMD card runs AMD's own runtime, and installing that needs `micromamba` "
            "on PATH"
        )
    # micromamba would replace an environment that is there, such as the user's own.
    started = prefix.with_name(f"{prefix.name}.lock")
    if not started.exists() and prefix.exists() and any(prefix.iterdir()):
        raise SimulatorError(f"cannot install AMD's runtime in {prefix}: it holds other files")
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with started.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            channel = ["--override-channels", "--channel", "conda-forge"]
            command = [micromamba, "create", "--quiet", "--yes", *channel, "--prefix", str(prefix)]
            done = subprocess.run([*command, *PACKAGES], capture_output=True, text=True)
            if done.returncode:
                raise SimulatorError(
                    f"cannot install AMD's runtime in {prefix}: {done.stderr.strip()[-500:]}"
                )
            complete.touch()
    return prefix


def put_runtime(prefix: Path, folder: Path) -> None:
    """Put HIP and all that it needs from `prefix` in a machine's folder, beside the driver.

    They are hard links where that is possible, so the folder can be mounted anywhere.
    """
    libraries = _libraries(prefix)
    (folder / _LISTING).write_text("".join(f"{name}\n" for name in libraries))
    for name, source in libraries.items():
        try:
            os.link(source, folder / name)
        except OSError:
            shutil.copy(source, folder / name)
    for name in _OPENED_BY_NAME:
        (folder / _unversioned(name)).symlink_to(name)


def remove_runtime(folder: Path) -> None:
    listing = folder / _LISTING
    names = listing.read_text().split() if listing.exists() else []
    for name in (*names, *map(_unversioned, _OPENED_BY_NAME), DRIVER, _LISTING):
        (folder / name).unlink(missing_ok=True)


def _unversioned(name: str) -> str:
    return name.rpartition(".")[0]


def _libraries(prefix: Path) -> dict[str, Path]:
    hip = prefix.resolve() / "lib" / _HIP
    if not hip.exists():
        raise SimulatorError(f"{prefix} does not hold AMD's runtime: it has no lib/{_HIP}")
    alone = {name: value for name, value in os.environ.items() if not name.startswith("LD_")}
    listed = subprocess.run(["ldd", hip], capture_output=True, text=True, env=alone).stdout
    needed = {_HIP: str(hip), **dict(re.findall(r"(\S+) => (/.*) \(0x", listed))}
    return {
        name: Path(path).resolve()
        for name, path in needed.items()
        if name != DRIVER and Path(path).resolve().is_relative_to(prefix.resolve())
    }
