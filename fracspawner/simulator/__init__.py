"""Simulated NVIDIA cards, for tests and the demo. Standard library only.

machine = create(folder, [Card(), Card(model="NVIDIA A10", vram_mib=22528)])
subprocess.run(command, env=machine.environment(os.environ))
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

__all__ = ["SUFFIX", "Card", "Machine", "Record", "SimulatedCard", "SimulatorError", "create"]
