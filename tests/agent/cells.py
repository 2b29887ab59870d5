"""Stands for a notebook's kernel: `python cells.py`, then one expression a line on its input.

Each is answered with a line of JSON. It first touches the GPU in `use`.
"""

import json
import os
import sys
import time

from fracspawner.gpu.cuda import Driver, DriverError

MIB = 1 << 20
BUFFER_BYTES = 16384
gpu = buffer = contents = None


def use(ballast_mib=0):
    """Whether the buffer is as the last call left it. It is then filled anew."""
    global gpu, buffer, contents
    if gpu is None:
        gpu = Driver().open()
        buffer, contents = gpu.allocate(BUFFER_BYTES), None
        if ballast_mib:
            gpu.allocate(ballast_mib * MIB)
    intact = contents is None or gpu.read(buffer, BUFFER_BYTES) == contents
    gpu.write(buffer, fresh := os.urandom(BUFFER_BYTES))
    contents = fresh
    gpu.launch(1_000_000)
    gpu.synchronize()
    return intact


def seconds_to_open():
    began = time.perf_counter()
    Driver().open()
    return time.perf_counter() - began


def close():
    global gpu
    gpu.free(buffer)
    gpu.close()
    gpu = None


print(os.getpid(), flush=True)
for line in sys.stdin:
    try:
        answer = eval(line)
    except DriverError as error:
        answer = error.name
    print(json.dumps(answer), flush=True)
