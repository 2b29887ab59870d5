"""The public import path of `FracSystemdSpawner`."""

from fracspawner.backends.local.systemd import FracSystemdSpawner

__all__ = ["FracSystemdSpawner"]
