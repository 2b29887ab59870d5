"""The public import path of `FracKubeSpawner`."""

from fracspawner.backends.kubernetes.spawner import FracKubeSpawner, wire

__all__ = ["FracKubeSpawner", "wire"]
