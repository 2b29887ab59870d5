"""The public import path of `FracSpawner`."""

from fracspawner.backends.local.spawner import FracSpawner

__all__ = ["FracSpawner"]
