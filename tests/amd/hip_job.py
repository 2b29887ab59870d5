"""hip_job.py MIB [CARD]: holds that much of an AMD card until its input ends.

It prints one line of JSON: the error code, and what HIP and CUDA show of the cards.
"""

import ctypes
import json
import sys

MULTIPROCESSOR_COUNT = 63


def cuda_cards():
    count = ctypes.c_int()
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    return 0 if cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count)) else count.value


hip = ctypes.CDLL("libamdhip64.so")
size_mib, card = int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0
count, units, total = ctypes.c_int(), ctypes.c_int(), ctypes.c_size_t()
if not (error := hip.hipGetDeviceCount(ctypes.byref(count))):
    hip.hipSetDevice(card)
    hip.hipDeviceTotalMem(ctypes.byref(total), card)
    hip.hipDeviceGetAttribute(ctypes.byref(units), MULTIPROCESSOR_COUNT, card)
    error = hip.hipMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(size_mib * 2**20))
seen = {"amd": count.value, "nvidia": cuda_cards(), "mib": total.value // 2**20}
print(json.dumps({**seen, "units": units.value, "error": error}), flush=True)
sys.stdin.read()
