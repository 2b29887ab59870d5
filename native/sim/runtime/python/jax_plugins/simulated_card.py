"""JAX tries CUDA only if /dev has a file of NVIDIA's, and a simulated card has none.

JAX runs every module of the `jax_plugins` namespace before it chooses its devices.
"""

from jax._src import hardware_utils


def initialize() -> None:
    hardware_utils.has_visible_nvidia_gpu = lambda: True
