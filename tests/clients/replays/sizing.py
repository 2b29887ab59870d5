"""Frameworks that decide at the start how much of the card is theirs."""

import sys

from tests.clients.replays.runtime import MIB, Runtime, play, until_refused

TENSOR = 100 * MIB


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
    play(vllm, cupy)
