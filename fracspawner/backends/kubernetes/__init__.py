"""Servers in pods, on cards that holder pods request. Objects are dicts, as in the API."""

from typing import Any

Manifest = dict[str, Any]

HUB_LABEL = "fracspawner/hub"
"""On holders: whose they are, since two hubs may share a namespace."""
POOL_LABEL = "fracspawner/pool"
CARD_LABEL = "fracspawner/card"
"""On holders: the id of the card."""
HOLDER_LABEL = "fracspawner/holder"
"""On a slice's pod: the name of the holder of its card."""
LEASE_LABEL = "fracspawner/lease"
HOLDER_COMPONENT = "fracspawner-holder"

NOBODY_UID = 65534


def further_holder_label(holder_name: str) -> str:
    """On a pod with several cards, `true` for each holder but the one in `HOLDER_LABEL`."""
    return f"holder.fracspawner/{holder_name}"
