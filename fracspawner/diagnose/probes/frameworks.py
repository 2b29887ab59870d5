"""Real frameworks, used as a notebook would use them.

Each says what total it sees, takes pieces until its own out-of-memory error, frees them and then
computes a sum, since an error that cannot be caught and recovered from would end a kernel.
"""

from __future__ import annotations

import ctypes
import ctypes.util
import importlib
import sys
from pathlib import Path
from typing import Any

from fracspawner.diagnose.probes.memory import take_until_refused
from fracspawner.diagnose.probes.serve import Missing

_TOTAL_GLOBAL_MEM_OFFSET = 288  # In cudaDeviceProp, after the name, the UUID and the LUID.


def torch(piece: int, most: int) -> dict[str, Any]:
    module = _load("torch")
    if module.version.cuda is None and getattr(module.version, "hip", None) is None:
        raise Missing("this PyTorch is built without CUDA or ROCm")
    if not module.cuda.is_available():
        raise Missing("PyTorch finds no card")
    totals = {
        "mem_get_info": module.cuda.mem_get_info()[1],
        "get_device_properties": module.cuda.get_device_properties(0).total_memory,
    }
    filled = take_until_refused(
        lambda: module.empty(piece, dtype=module.uint8, device="cuda"),
        lambda error: isinstance(error, module.cuda.OutOfMemoryError),
        piece,
        most,
    )
    module.cuda.empty_cache()
    total = float(module.ones(1000, device="cuda").sum())
    version = f"{module.__version__} ({module.cuda.get_allocator_backend()} allocator)"
    return filled | {"version": version, "totals": totals, "sum": total}


def jax(piece: int, most: int) -> dict[str, Any]:
    module, numpy = _load("jax"), _load("jax.numpy")
    if module.default_backend() != "gpu":
        raise Missing("JAX finds no card")
    filled = take_until_refused(
        lambda: numpy.zeros(piece, dtype="uint8").block_until_ready(),
        lambda error: "RESOURCE_EXHAUSTED" in str(error),
        piece,
        most,
    )
    total = float(numpy.ones(1000).sum())
    return filled | {"version": module.__version__, "totals": {}, "sum": total}


def cupy(piece: int, most: int) -> dict[str, Any]:
    module = _load("cupy")
    if not module.cuda.is_available():
        raise Missing("CuPy finds no card")
    totals = {
        "memGetInfo": module.cuda.runtime.memGetInfo()[1],
        "getDeviceProperties": module.cuda.runtime.getDeviceProperties(0)["totalGlobalMem"],
    }
    filled = take_until_refused(
        lambda: module.empty(piece, dtype="uint8"),
        lambda error: isinstance(error, module.cuda.memory.OutOfMemoryError),
        piece,
        most,
    )
    module.get_default_memory_pool().free_all_blocks()
    total = float(module.ones(1000).get().sum())
    return filled | {"version": module.__version__, "totals": totals, "sum": total}


def tensorflow(piece: int, most: int) -> dict[str, Any]:
    module = _load("tensorflow")
    if not module.config.list_physical_devices("GPU"):
        raise Missing("TensorFlow finds no card")
    with module.device("/GPU:0"):
        filled = take_until_refused(
            lambda: module.fill([piece // 4], 1.0),
            lambda error: isinstance(error, module.errors.ResourceExhaustedError),
            piece,
            most,
        )
        total = float(module.reduce_sum(module.ones(1000)))
    return filled | {"version": module.__version__, "totals": {}, "sum": total}


def runtime(piece: int, most: int) -> dict[str, Any]:
    """NVIDIA's CUDA runtime by itself, which every framework is built on."""
    library = _runtime_library()
    free, total, version = ctypes.c_size_t(), ctypes.c_size_t(), ctypes.c_int()
    if code := library.cudaMemGetInfo(ctypes.byref(free), ctypes.byref(total)):
        raise Missing(f"the CUDA runtime does not start (error {code})")
    library.cudaRuntimeGetVersion(ctypes.byref(version))
    properties = ctypes.create_string_buffer(8192)
    read = getattr(library, "cudaGetDeviceProperties_v2", None) or library.cudaGetDeviceProperties
    if code := read(properties, 0):
        raise RuntimeError(f"cudaGetDeviceProperties gave error {code}")
    in_properties = ctypes.c_size_t.from_buffer(properties, _TOTAL_GLOBAL_MEM_OFFSET)

    def take() -> None:
        code = library.cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(piece))
        if code:
            raise MemoryError() if code == 2 else RuntimeError(f"cudaMalloc gave error {code}")

    return take_until_refused(take, lambda error: isinstance(error, MemoryError), piece, most) | {
        "version": f"{version.value // 1000}.{version.value % 1000 // 10}",
        "totals": {"cudaMemGetInfo": total.value, "cudaGetDeviceProperties": in_properties.value},
        "sum": None,
    }


def _runtime_library() -> ctypes.CDLL:
    places = [(Path(folder), "nvidia/*/lib/libcudart.so.*") for folder in sys.path]
    places += [(Path(sys.prefix), "lib/libcudart.so.*")]
    places += [(Path("/usr/local/cuda"), "lib64/libcudart.so.*")]
    found = [str(path) for folder, pattern in places for path in sorted(folder.glob(pattern))]
    if not (path := found[0] if found else ctypes.util.find_library("cudart")):
        raise Missing("libcudart is not installed")
    return ctypes.CDLL(path)


def _load(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        if error.name == name:
            raise Missing(f"{name} is not installed") from None
        raise Missing(f"{name} cannot be imported: {str(error).strip()[:200]}") from None
