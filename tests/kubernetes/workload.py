"""A user's CUDA program. It takes one command a line, and answers each with a line of JSON."""

import json
import sys
import time

sys.path.insert(0, "/opt/fracspawner/python")
from fracspawner.agent.driver import Driver, DriverError

MIB = 2**20
KERNEL_S = 0.005
gpu = Driver().open()


def card():
    return {"uuid": gpu.device.uuid, "total_mib": gpu.memory()[1] // MIB}


def allocate(size_mib):
    try:
        gpu.allocate(size_mib * MIB)
    except DriverError as error:
        return {"error": error.name}
    return {"error": None}


def work(seconds, rest_s=0):
    """Rounds of 50 ms, for so long. On a simulated card an iteration is a nanosecond."""
    start, kernels = time.monotonic(), 0
    while time.monotonic() - start < seconds:
        for _ in range(10):
            gpu.launch(round(KERNEL_S * 1e9))
        gpu.synchronize()
        kernels += 10
        time.sleep(rest_s)
    return {"percent": 100 * kernels * KERNEL_S / (time.monotonic() - start)}


for line in sys.stdin:
    name, *arguments = json.loads(line)
    print(json.dumps({"card": card, "allocate": allocate, "work": work}[name](*arguments)))
