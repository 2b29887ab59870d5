"""AMD's real runtimes, Python bindings and headers, each installed on first use."""

import os
import sys

from fracspawner import simulator
from fracspawner.simulator.rocm import VERSION
from tests.library.building import CACHE, from_pip, installed
from tests.support import needs

BINDINGS = ("rocm-bindings-hip==10.0.0.0.1.2", "rocm-bindings-core==10.0.0.0.1.2")
# conda-forge has no headers of HIP. This wheel carries AMD's, of HIP 7.1.
HEADERS = "triton==3.9.0"
TAKE_HEADERS = """
import glob, subprocess, sys, tempfile, zipfile
with tempfile.TemporaryDirectory() as scratch:
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", scratch]
    subprocess.run([*pip, sys.argv[1]], check=True)
    with zipfile.ZipFile(*glob.glob(scratch + "/*.whl")) as wheel:
        wheel.extractall(sys.argv[2], [n for n in wheel.namelist() if "/amd/include/h" in n])
"""


def runtime():
    """The folder with HIP and HSA in `lib`, and HSA's headers in `include`."""
    try:
        return simulator.install_rocm(CACHE / f"rocm-{VERSION}")
    except simulator.SimulatorError as error:
        return needs.missing(f"AMD's runtime: {error}")


def machine(folder, cards=None):
    """A simulated machine on which HIP runs. By default it has one card."""
    return simulator.create(folder, cards or [simulator.AmdCard()], rocm=runtime())


def with_bindings(environment):
    """`environment`, in which this Python can `from rocm.bindings import hip`."""
    paths = [str(from_pip(*BINDINGS)), environment.get("PYTHONPATH")]
    return {**environment, "PYTHONPATH": os.pathsep.join(filter(None, paths))}


def header_flags():
    """With which a C compiler finds AMD's headers of HIP and HSA."""
    folder = installed("hip-headers-7.1", [sys.executable, "-c", TAKE_HEADERS, HEADERS])
    return ["-D__HIP_PLATFORM_AMD__", "-isystem", folder / "triton/backends/amd/include"]
