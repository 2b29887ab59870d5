"""The stand-in runtime, built from NVIDIA's small runtime package with no framework."""

import sysconfig
import venv
from pathlib import Path

from fracspawner import simulator
from tests.library.building import toolkit


def empty_python(folder):
    venv.create(folder, symlinks=True)
    return folder / "bin" / "python"


def python_with_toolkit(folder, major=13):
    python = empty_python(folder)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    (packages / "nvidia").symlink_to(toolkit(major).parent)
    return python


def with_runtime(host):
    """The host's environment, in which any Python finds NVIDIA's runtime and gets the stand-in."""
    runtime = simulator.build_runtime(python_with_toolkit(host.folder / "python"), host.folder)
    return runtime.environment(host.outside | {"PYTHONPATH": str(toolkit().parents[1])})
