"""Keeps servers that start together on different ports.

A spawner picks a port that is free, and its server takes it seconds later. In a class that starts
at once, two may pick the same, and the second would be taken for ready when the first is.
"""

from __future__ import annotations

from jupyterhub.utils import random_port

_promised: dict[str, int] = {}


def promise(lease_id: str, picked: int) -> int:
    """The port that was picked, or another if another lease has it."""
    while any(port == picked and other != lease_id for other, port in _promised.items()):
        picked = random_port()
    _promised[lease_id] = picked
    return picked


def forget(lease_id: str) -> None:
    _promised.pop(lease_id, None)
