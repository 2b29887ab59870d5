"""Frameworks that decide at the start how much of the card is theirs."""

import os
import sys
from ctypes import byref, c_int

from tests.clients.replays.runtime import MIB, OutOfMemory, Runtime, play, until_refused

COMPUTE_CAPABILITY_MAJOR = 75
TENSOR = 100 * MIB


def jax():
    """Three quarters of the total at once, unless it is told to grow as needed."""
    cuda = Runtime()
    limit = cuda.memory()[1] * 3 // 4
    grows = os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE") == "false"
    return {"limit": limit, "taken": _first_region(cuda, TENSOR if grows else limit)}


def tensorflow():
    """What is free, less a reserve that grows with the card's generation."""
    cuda, major = Runtime(), c_int()
    free = cuda.memory()[0]
    cuda.call("cuDeviceGetAttribute", byref(major), COMPUTE_CAPABILITY_MAJOR, 0)
    reserve_mib = 225 if free < 2048 * MIB else {6: 500, 7: 1050, 8: 1536}.get(major.value, 1800)
    limit = free - int(os.environ.get("TF_DEVICE_MIN_SYS_MEMORY_IN_MB", reserve_mib)) * MIB
    grows = os.environ.get("TF_FORCE_GPU_ALLOW_GROWTH") == "true"
    return {"limit": limit, "taken": _first_region(cuda, TENSOR if grows else limit)}


def _first_region(cuda, size):
    """XLA's allocator, which both use, asks for a tenth less after each refusal."""
    while True:
        try:
            cuda.malloc(size)
            return size
        except OutOfMemory:
            size = size * 9 // 10
            assert size >= TENSOR, "not even the first tensor fits"


def vllm(utilization):
    """It budgets a fraction of the total, profiles a batch, and gives the rest to its cache."""
    cuda = Runtime()
    free, total = cuda.memory()
    budget = int(total * float(utilization))
    if free < budget:
        return {"started": False}
    cuda.malloc(1024 * MIB)
    activations = cuda.malloc(256 * MIB)
    print("profiling", flush=True)
    sys.stdin.readline()
    free_at_peak = cuda.memory()[0]
    cuda.free(activations)
    assert cuda.memory()[0] < free, "free memory rose during profiling"
    cache = budget - (free - free_at_peak)
    cuda.malloc(cache)
    cuda.malloc(256 * MIB)
    return {"started": True, "cache": cache}


def cupy():
    """A pool of cudaMalloc blocks. After a refusal it frees what it has cached, and tries again."""
    cuda = Runtime()
    cached = until_refused(lambda: cuda.malloc(TENSOR))
    for block in cached:
        cuda.free(block)
    cuda.malloc(TENSOR * len(cached))
    return {"total": cuda.memory()[1], "taken": TENSOR * len(cached)}


if __name__ == "__main__":
    play(jax, tensorflow, vllm, cupy)
