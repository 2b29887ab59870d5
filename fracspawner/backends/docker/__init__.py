"""Servers in containers of a Docker engine on the hub's own machine.

The cards, their agents and the keeper are those of the `local` backend.
"""
