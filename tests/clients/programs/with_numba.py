"""The argument says whose `numba.cuda` to use: Numba's own, or the one from `numba-cuda`."""

import importlib
import json
import sys

import numpy

if sys.argv[1] == "numba":
    sys.meta_path[:] = [each for each in sys.meta_path if type(each).__name__ != "NumbaCudaFinder"]
cuda = importlib.import_module("numba.cuda")
assert ("numba_cuda" in cuda.__file__) == (sys.argv[1] == "numba-cuda"), cuda.__file__

PIECE = 64 * 2**20

seen = {"memory": list(cuda.current_context().get_memory_info()), "code": None}
held = []
try:
    while len(held) < 64:
        held.append(cuda.device_array(PIECE, numpy.uint8))
except cuda.cudadrv.driver.CudaAPIError as error:
    seen["code"] = int(error.code)
seen["taken"] = PIECE * len(held)
held.clear()
seen["copied"] = cuda.to_device(numpy.arange(5)).copy_to_host().tolist()
print(json.dumps(seen))
