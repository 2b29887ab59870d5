"""Prints why CUDA finds no card in this container, or nothing if it finds one.

It runs by its path, on the user's Python, and in a process of its own so that the server never
loads the driver. The slice library hides every card but the slice's, so a wrong one counts as none.
"""

from __future__ import annotations

import ctypes


def why_no_card() -> str | None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "NVIDIA's driver, libcuda.so.1, is not on the library path"
    count, name = ctypes.c_int(), ctypes.c_char_p()
    if code := driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        driver.cuGetErrorName(code, ctypes.byref(name))
        return name.value.decode() if name.value else f"CUDA error {code}"
    return None if count.value else "CUDA counts no device"


if __name__ == "__main__":
    print(why_no_card() or "")
