import json

import numpy
from numba import cuda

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
