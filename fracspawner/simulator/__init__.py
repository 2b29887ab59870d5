"""Simulated NVIDIA cards, for tests and the demo. Standard library only.

machine = create(folder, [Card(), Card(model="NVIDIA A10", vram_mib=22528)])
subprocess.run(command, env=machine.environment(os.environ))

A framework also needs `build_runtime(python, folder).environment(...)`.
"""

from fracspawner.simulator.machine import (
    SUFFIX,
    Card,
    Machine,
    Record,
    SimulatedCard,
    SimulatorError,
    create,
)
from fracspawner.simulator.runtime import NoFramework, Runtime, build_runtime

__all__ = [
    "SUFFIX",
    "Card",
    "Machine",
    "NoFramework",
    "Record",
    "Runtime",
    "SimulatedCard",
    "SimulatorError",
    "build_runtime",
    "create",
]
