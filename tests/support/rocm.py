"""AMD's real runtimes, Python bindings and headers, each installed on first use."""

import os

from fracspawner import simulator
from fracspawner.simulator.rocm import VERSION
from tests.library.building import CACHE, from_pip
from tests.support import needs

BINDINGS = ("rocm-bindings-hip==10.0.0.0.1.2", "rocm-bindings-core==10.0.0.0.1.2")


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
