"""The variables that put a command in a slice. None of them carries a limit."""

from __future__ import annotations

import re
from collections.abc import Mapping
from os import PathLike
from pathlib import PurePath

from fracspawner.slice.folder import LIBRARY_NAME
from fracspawner.slice.limits import ANY_CARD, Limits

LEAVE_SLICE_VARIABLE = "FRACSPAWNER_LEAVE_SLICE"
"""The library puts itself back into a child's LD_PRELOAD, unless the child has this set to 1."""

# AddressSanitizer otherwise refuses to start in a program that has a library preloaded.
_ASAN_ORDER_OPTION = "verify_asan_link_order="

FRAMEWORK_VARIABLES = {
    # Loading every kernel at once more than doubles what a context costs.
    "CUDA_MODULE_LOADING": "LAZY",
    # JAX would take 75% of the slice and TensorFlow all of it, leaving none for a second notebook.
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    # TensorFlow otherwise sets aside up to 1.8 GiB, which is most of a small slice.
    "TF_DEVICE_MIN_SYS_MEMORY_IN_MB": "128",
    # Their usual allocator stops at a limit of its own, which for JAX is 75% of the slice, so the
    # slice never sees the request. With the driver's pool they are refused as PyTorch is.
    "XLA_PYTHON_CLIENT_ALLOCATOR": "cuda_async",
    "TF_GPU_ALLOCATOR": "cuda_malloc_async",
}


def environment(
    folder: str | PathLike[str], limits: Limits, base: Mapping[str, str] | None = None
) -> dict[str, str]:
    """The variables to set on top of `base`, for a slice whose processes see it at `folder`.

    What `base` already preloads, or sets for a framework, is kept.
    """
    base = base or {}
    library = str(PurePath(folder) / LIBRARY_NAME)
    entries = [e for e in re.split(r"[:\s]+", base.get("LD_PRELOAD", "")) if e and e != library]
    # The library calls the driver itself, so other interposers go first. A slice that this one
    # is inside goes last, and both ceilings hold.
    outer = [entry for entry in entries if PurePath(entry).name == LIBRARY_NAME]
    others = [entry for entry in entries if entry not in outer]
    variables = {"LD_PRELOAD": ":".join([*others, library, *outer])}
    asan_options = base.get("ASAN_OPTIONS", "")
    if _ASAN_ORDER_OPTION not in asan_options:
        variables["ASAN_OPTIONS"] = f"{_ASAN_ORDER_OPTION}0:{asan_options}".removesuffix(":")
    # Having left one slice is no reason for the command's children to leave this one.
    if LEAVE_SLICE_VARIABLE in base:
        variables[LEAVE_SLICE_VARIABLE] = "0"
    # As in a container with one card. The library gives the driver the card's UUID instead.
    if limits.card_uuid != ANY_CARD:
        variables["CUDA_VISIBLE_DEVICES"] = "0" if limits.card_uuid else ""
    if limits.card_uuid:
        variables |= {name: base.get(name, value) for name, value in FRAMEWORK_VARIABLES.items()}
    return variables
