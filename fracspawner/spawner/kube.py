"""The public import path of `FracKubeSpawner`."""

from fracspawner.backends.kubernetes.spawner import FracKubeSpawner
from fracspawner.backends.kubernetes.wiring import wire

__all__ = ["FracKubeSpawner", "wire"]
