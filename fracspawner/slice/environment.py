"""The variables that put a command in a slice. None of them carries its ceiling."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import PurePath

from fracspawner.slice.folder import LIBRARY_NAMES
from fracspawner.slice.limits import ANY_CARD, Limits

LEAVE_SLICE_VARIABLE = "FRACSPAWNER_LEAVE_SLICE"
"""The library puts itself back into a child's LD_PRELOAD, unless the child has this set to 1."""

# AddressSanitizer otherwise refuses to start in a program that has a library preloaded.
_ASAN_ORDER_OPTION = "verify_asan_link_order="

_SELECTS_CARDS = {"nvidia": "CUDA_VISIBLE_DEVICES", "amd": "ROCR_VISIBLE_DEVICES"}

_ON_ANY_CARD = {
    # JAX would take 75% of the slice and TensorFlow all of it, leaving none for a second notebook.
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    # TensorFlow otherwise sets aside up to 1.8 GiB, which is most of a small slice.
    "TF_DEVICE_MIN_SYS_MEMORY_IN_MB": "128",
}
FRAMEWORK_VARIABLES = {
    # Loading every kernel at once more than doubles what a context costs.
    "CUDA_MODULE_LOADING": "LAZY",
    **_ON_ANY_CARD,
    # Their usual allocator stops at a limit of its own, which for JAX is 75% of the slice, so the
    # slice never sees the request. With the driver's pool they are refused as PyTorch is.
    "XLA_PYTHON_CLIENT_ALLOCATOR": "cuda_async",
    "TF_GPU_ALLOCATOR": "cuda_malloc_async",
}


def framework_variables(vendor: str) -> dict[str, str]:
    """The defaults with which frameworks fit into a slice of this vendor's card."""
    return dict(FRAMEWORK_VARIABLES if vendor == "nvidia" else _ON_ANY_CARD)


def card_variables(limits: Limits) -> dict[str, str]:
    """The variables that show the slice's card and compute units, and hide every other card."""
    if limits.card_uuid is None:
        return {"CUDA_VISIBLE_DEVICES": "", "ROCR_VISIBLE_DEVICES": ""}
    # As in a container with one card. The CUDA library gives the driver the card's UUID instead.
    card = "0" if limits.vendor == "nvidia" else limits.card_uuid
    variables = whole_card_variables(limits.vendor, [card])
    if limits.card_uuid == ANY_CARD:
        del variables[_SELECTS_CARDS[limits.vendor]]
    if limits.compute_units:
        variables["HSA_CU_MASK"] = f"0:{limits.compute_units}"
    return variables


def whole_card_variables(vendor: str, cards: Sequence[str]) -> dict[str, str]:
    """The variables that show these cards, given by UUID or by number, and hide every other."""
    variables = dict.fromkeys(_SELECTS_CARDS.values(), "")
    variables[_SELECTS_CARDS[vendor]] = ",".join(cards)
    if vendor == "amd":
        # Without this, HIP would obey the empty CUDA_VISIBLE_DEVICES.
        variables["HIP_VISIBLE_DEVICES"] = ",".join(map(str, range(len(cards))))
    return variables


def environment(
    folder: str | PathLike[str], limits: Limits, base: Mapping[str, str] | None = None
) -> dict[str, str]:
    """The variables to set on top of `base`, for a slice whose processes see it at `folder`.

    What `base` already preloads, or sets for a framework, is kept.
    """
    base = base or {}
    library = str(PurePath(folder) / LIBRARY_NAMES[limits.vendor])
    entries = [e for e in re.split(r"[:\s]+", base.get("LD_PRELOAD", "")) if e and e != library]
    # The library calls the driver itself, so other interposers go first. A slice that this one
    # is inside goes last, and both ceilings hold.
    outer = [entry for entry in entries if PurePath(entry).name in LIBRARY_NAMES.values()]
    others = [entry for entry in entries if entry not in outer]
    variables = {"LD_PRELOAD": ":".join([*others, library, *outer])}
    asan_options = base.get("ASAN_OPTIONS", "")
    if _ASAN_ORDER_OPTION not in asan_options:
        variables["ASAN_OPTIONS"] = f"{_ASAN_ORDER_OPTION}0:{asan_options}".removesuffix(":")
    # Having left one slice is no reason for the command's children to leave this one.
    if LEAVE_SLICE_VARIABLE in base:
        variables[LEAVE_SLICE_VARIABLE] = "0"
    variables |= card_variables(limits)
    if limits.card_uuid:
        defaults = framework_variables(limits.vendor)
        variables |= {name: base.get(name, value) for name, value in defaults.items()}
    return variables
