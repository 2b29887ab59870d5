"""A GPU job that takes orders: `python job.py`, then one Python expression a line on its input.

Each is answered with a line of JSON. `work(...)` goes on in the background of that conversation
until the next line arrives.
"""

import json
import random
import select
import sys
import time
from pathlib import Path

from fracspawner.agent.driver import Driver, DriverError

MIB = 1 << 20
gpu = Driver().open()
rounds = 0


def allocate(size_mib):
    return gpu.allocate(size_mib * MIB)


def free_mib():
    return gpu.memory()[0] // MIB


def load_module(size_mib):
    """Memory that the driver takes with no allocating call."""
    text = f".version 6.0\n.global .align 4 .b8 table[{size_mib * MIB}];\n"
    return gpu.driver.create("cuModuleLoadData", text.encode()).value


def load_library(size_mib):
    """The same, but taken when a kernel is first asked for, which the library cannot refuse."""
    text = f".version 6.0\n.global .align 4 .b8 table[{size_mib * MIB}];\n.entry step() {{}}\n"
    library = gpu.driver.create("cuLibraryLoadData", text.encode(), None, None, 0, None, None, 0)
    gpu.driver.create("cuLibraryGetKernel", library, b"step")


def rename(name):
    Path("/proc/self/comm").write_text(name)


def interrupted(wait_s=0):
    return bool(select.select([sys.stdin], [], [], wait_s)[0])


def work(kernel_ms=5, kernels=10, gap_ms=0, on_s=None, off_s=0, seed=0):
    """Rounds of kernels, a wait and a CPU gap. With `on_s`, in bursts of about that length."""
    global rounds
    answer(None)
    choose = random.Random(seed).uniform
    while not interrupted():
        until = time.monotonic() + (on_s or 1e9) * choose(0.5, 1.5)
        while time.monotonic() < until and not interrupted():
            for _ in range(kernels):
                gpu.launch(round(kernel_ms * 1e6))
            gpu.synchronize()
            rounds += 1
            if gap_ms:
                time.sleep(gap_ms / 1000)
        interrupted(off_s * choose(0.5, 1.5))
    return ...


def answer(value):
    print(json.dumps({"value": value}), flush=True)


answer(None)
while line := sys.stdin.buffer.raw.readline():
    try:
        if (value := eval(line)) is not ...:
            answer(value)
    except DriverError as error:
        print(json.dumps({"error": error.name}), flush=True)
