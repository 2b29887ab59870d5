"""The machine's own cards, with agents that are children of the service and not containers."""

from fracspawner.backends.local.fleet import LocalFleet

__all__ = ["LocalFleet"]
