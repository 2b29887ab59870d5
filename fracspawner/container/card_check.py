"""card_check.py [VENDOR] prints why this container lacks its cards, or nothing if it has them.

It runs by its path, on the user's Python, and in a process of its own so that the server never
loads the driver. The slice library hides every card but the slice's, so a wrong one counts as none.
"""

from __future__ import annotations

import ctypes
import os
import sys
from pathlib import Path

# Its Python is isolated, so nothing else puts this copy of the package on its path.
sys.path.append(str(Path(__file__).parents[2]))

from fracspawner.gpu import kfd


def why_no_card() -> str | None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "NVIDIA's driver, libcuda.so.1, is not on the library path"
    count, name = ctypes.c_int(), ctypes.c_char_p()
    if code := driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        driver.cuGetErrorName(code, ctypes.byref(name))
        return name.value.decode() if name.value else f"CUDA error {code}"
    if not count.value:
        return "CUDA counts no device"
    wanted = len(_listed("CUDA_VISIBLE_DEVICES"))
    return f"CUDA counts {count.value} of {wanted} devices" if count.value < wanted else None


def why_no_amd_card() -> str | None:
    """By the kernel's files, since AMD's runtime may be in an environment that is not made yet."""
    if problem := _why_unusable(kfd.KFD_DEVICE):
        return problem
    try:
        given = [card for card in kfd.cards() if card.has_render_node]
    except kfd.KfdError as error:
        return str(error)
    for uuid in _listed("ROCR_VISIBLE_DEVICES"):
        if uuid.startswith("GPU-") and uuid not in {card.uuid for card in given}:
            return f"/dev/dri has no device of {uuid}"
    if not given:
        return "/dev/dri has no device of an AMD card"
    return next(filter(None, (_why_unusable(card.render_node) for card in given)), None)


def _why_unusable(device: str) -> str | None:
    path = kfd.on_machine(device)
    if not path.exists():
        return f"{device} is missing"
    if not os.access(path, os.R_OK | os.W_OK):
        return f"its user may not open {device}, which is in the group {path.stat().st_gid}"
    return None


def _listed(variable: str) -> list[str]:
    return [entry for entry in os.environ.get(variable, "").split(",") if entry]


if __name__ == "__main__":
    print((why_no_amd_card() if sys.argv[1:] == ["amd"] else why_no_card()) or "")
