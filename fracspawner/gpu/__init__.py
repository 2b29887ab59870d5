"""Bindings to NVIDIA's driver, for the agent and the commands. Standard library only."""

SIMULATED_SUFFIX = " (simulated)"
"""Ends the name of every card of the simulator's."""
