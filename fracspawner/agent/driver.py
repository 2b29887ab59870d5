"""The path by which the manual and the demo's tour import `fracspawner.gpu.cuda`."""

from fracspawner.gpu.cuda import *  # noqa: F403
