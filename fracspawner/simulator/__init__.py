"""Simulated NVIDIA and AMD cards, for tests and the demo. Standard library only.

machine = create(folder, [Card(), Card(model="NVIDIA A10", vram_mib=22528)])
subprocess.run(command, env=machine.environment(os.environ))

A framework also needs `build_runtime(python, folder).environment(...)`. An `AmdCard` needs
`create(folder, cards, rocm=install_rocm(another_folder))`.
"""

from fracspawner.simulator.amd import AmdCard, AmdRecord, SimulatedAmdCard
from fracspawner.simulator.machine import (
    SUFFIX,
    Card,
    Machine,
    Record,
    SimulatedCard,
    SimulatorError,
    create,
)
from fracspawner.simulator.rocm import install_rocm
from fracspawner.simulator.runtime import NoFramework, Runtime, build_runtime

__all__ = [
    "SUFFIX",
    "AmdCard",
    "AmdRecord",
    "Card",
    "Machine",
    "NoFramework",
    "Record",
    "Runtime",
    "SimulatedAmdCard",
    "SimulatedCard",
    "SimulatorError",
    "build_runtime",
    "create",
    "install_rocm",
]
