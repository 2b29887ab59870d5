"""Sets a slice up and reads its use. Standard library only."""

from fracspawner.slice.counters import Refusal, Usage
from fracspawner.slice.environment import FRAMEWORK_VARIABLES, LEAVE_SLICE_VARIABLE, environment
from fracspawner.slice.folder import LIBRARY_NAME, Slice, built_library, current, prepare
from fracspawner.slice.limits import Limits, SliceError

__all__ = [
    "FRAMEWORK_VARIABLES",
    "LEAVE_SLICE_VARIABLE",
    "LIBRARY_NAME",
    "Limits",
    "Refusal",
    "Slice",
    "SliceError",
    "Usage",
    "built_library",
    "current",
    "environment",
    "prepare",
]
