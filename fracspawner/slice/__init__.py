"""Sets a slice up and reads its use. Standard library only."""

from fracspawner.slice.counters import Refusal, Usage
from fracspawner.slice.environment import (
    FRAMEWORK_VARIABLES,
    LEAVE_SLICE_VARIABLE,
    card_variables,
    environment,
    framework_variables,
    whole_card_variables,
)
from fracspawner.slice.folder import (
    LIBRARY_NAME,
    LIBRARY_NAMES,
    Slice,
    built_library,
    current,
    prepare,
)
from fracspawner.slice.limits import Limits, SliceError

__all__ = [
    "FRAMEWORK_VARIABLES",
    "LEAVE_SLICE_VARIABLE",
    "LIBRARY_NAME",
    "LIBRARY_NAMES",
    "Limits",
    "Refusal",
    "Slice",
    "SliceError",
    "Usage",
    "built_library",
    "card_variables",
    "current",
    "environment",
    "framework_variables",
    "prepare",
    "whole_card_variables",
]
