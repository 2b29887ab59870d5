"""The probes that need a framework, made of driver calls and spoilt in the way that SPOILT names.

They show quickly that verdicts can fail. tests/frameworks runs the real ones.
"""

import atexit
import os
import subprocess
import sys
import time

from fracspawner.diagnose.probes import loop, memory, work
from fracspawner.diagnose.probes.card import driver, gpu
from fracspawner.diagnose.worker import without_slice

MIB = 2**20
STEP_US = 20_000
IN_SLICE = "libfracspawner" in os.environ.get("LD_PRELOAD", "")
SPOILT = os.environ.get("SPOILT") if IN_SLICE else None
TAKE_MEMORY = """
import time
from fracspawner.agent.driver import Driver
print(Driver().open().allocate(2 << 30), flush=True)
time.sleep(600)
"""
LOSSES = [2.3, 1.1, 0.4]


def _step():
    driver().call("cuCtxSetCurrent", gpu().context)
    gpu().time(STEP_US * (2000 if SPOILT == "runs_slowly" else 1000))


def build(_name, _batch):
    if SPOILT == "finds_no_card":
        raise ModuleNotFoundError(name="torch")
    run(1)
    if SPOILT == "loads_much_code":
        _load(600 * MIB)
    return "none"


def run(steps):
    for _ in range(steps):
        _step()


def step_times(warm_s, for_s):
    return work.repeat(_step, warm_s, for_s)


def profile(steps):
    """Two kernels that overlap, and together take half of each step."""
    return [[n * STEP_US + start, 6000] for n in range(steps) for start in (0, 4000)]


def keep_training():
    if SPOILT == "escapes":
        outside = without_slice(os.environ)
        subprocess.Popen(
            [sys.executable, "-c", TAKE_MEMORY], env=outside, stdout=subprocess.PIPE
        ).stdout.readline()
        time.sleep(5)  # The agent gives a process four seconds to connect.
    loop.start(_step)


def fill(most):
    return memory.fill("linear", 2 * MIB, most)["refused"]


def _load(size):
    """Memory that the driver takes for a lazily loaded kernel, which the library cannot refuse."""
    text = f".version 6.0\n.global .align 4 .b8 table[{size}];\n.entry step() {{}}\n".encode()
    library = driver().create("cuLibraryLoadData", text, None, None, 0, None, None, 0)
    driver().create("cuLibraryGetKernel", library, b"step")


def load_code():
    memory._held.pop().close()
    _load(400 * MIB if SPOILT == "loads_late" else MIB)
    return []


release = memory.release


def graphs():
    run(1)
    if SPOILT == "exits_badly":
        atexit.register(os._exit, 139)
    return [2.3, 1.2, 0.4] if SPOILT == "learns_otherwise" else LOSSES


def convnet():
    return {"losses": graphs(), "first_step_s": 33 if SPOILT == "compiles_slowly" else 0.7}
