"""NVIDIA's and AMD's drivers, as the agent and the commands reach them. Standard library only."""

SIMULATED_SUFFIX = " (simulated)"
"""Ends the name of every card of the simulator's."""
