"""Just enough of AMD's HIP runtime to take memory and to run a job of a known size.

Needs only the standard library and whichever HIP is installed. HIP numbers its errors as CUDA does,
so they are raised as the same classes.
"""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from functools import cached_property
from pathlib import Path

from fracspawner.gpu.cuda import NO_DEVICE, SPIN_KERNEL, Device, DriverError, NoDriver

HIP_LIBRARY = "libamdhip64.so"
HSA_LIBRARY = "libhsa-runtime64.so"
NOT_SUPPORTED = 801
_INVALID_DEVICE = 101
_SUFFIXES = ("", ".7", ".6", ".5")
_FOLDERS_IN_WHEELS = ("torch/lib", "_rocm_sdk_core/lib")

# The same chain of steps as `cuda.SPIN_PTX`. AMD's cards share no binary form, so it is compiled.
_SPIN_SOURCE = f"""
__device__ unsigned sink;
extern "C" __global__ void {SPIN_KERNEL}(unsigned long long iterations) {{
    unsigned x = __builtin_amdgcn_workitem_id_x();
    while (iterations--) x = x * x + 1013904223u;
    if (x == 1) sink = x;
}}
"""


def loaded_path(name: str) -> str | None:
    """The file of the library of this name that the process has loaded, of whatever version."""
    for line in os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines():
        path = line.split(maxsplit=5)[-1]
        if Path(path).name.startswith(name):
            return path
    return None


def _candidates() -> Iterator[str]:
    """A framework's own copy comes before the system's, since programs here will use that one."""
    if loaded := loaded_path(HIP_LIBRARY):
        yield loaded
    in_wheels = [Path(place, folder) for place in sys.path for folder in _FOLDERS_IN_WHEELS]
    yield from _copies_in(*in_wheels, Path(sys.prefix, "lib"))
    yield from (HIP_LIBRARY + suffix for suffix in _SUFFIXES)
    yield from _copies_in(Path(os.environ.get("ROCM_PATH") or "/opt/rocm", "lib"))


def _copies_in(*folders: Path) -> list[str]:
    return [str(path) for folder in folders for path in sorted(folder.glob(f"{HIP_LIBRARY}*"))[:1]]


def load(mode: int = 0) -> ctypes.CDLL:
    """`mode` has flags for dlopen. Raises NoDriver."""
    problem = f"no HIP runtime is installed ({HIP_LIBRARY} was not found)"
    for name in _candidates():
        try:
            return ctypes.CDLL(name, mode)
        except OSError as error:
            if not str(error).startswith(f"{name}: cannot open"):
                problem = f"the HIP runtime does not load: {error}"
    raise NoDriver("dlopen", NO_DEVICE, problem)


class Runtime:
    """The initialised runtime, whose calls go to the first card that it shows."""

    def __init__(self) -> None:
        self.library = load()
        self.library.hipGetErrorName.restype = c_char_p
        try:
            self.call("hipInit", 0)
        except DriverError as error:
            if error.code in (NO_DEVICE, _INVALID_DEVICE):
                raise NoDriver(error.call, error.code, error.name) from None
            raise

    def call(self, name: str, *arguments: object) -> None:
        """Calls an exported entry point, and raises unless it succeeds."""
        if code := getattr(self.library, name)(*arguments):
            raise DriverError(name, code, self.library.hipGetErrorName(code).decode())

    def create(self, name: str, *arguments: object) -> c_void_p:
        """Calls an entry point whose first argument receives a handle."""
        handle = c_void_p()
        self.call(name, byref(handle), *arguments)
        return handle

    def integer(self, name: str) -> int:
        value = c_int()
        self.call(name, byref(value))
        return value.value

    def devices(self) -> list[Device]:
        return [self._device(index) for index in range(self.integer("hipGetDeviceCount"))]

    def _device(self, index: int) -> Device:
        name, total = ctypes.create_string_buffer(256), c_size_t()
        digits = ctypes.create_string_buffer(17)  # Its UUID is the unique id, written in ASCII.
        self.call("hipDeviceGetName", name, len(name), index)
        self.call("hipDeviceTotalMem", byref(total), index)
        with suppress(DriverError, AttributeError):
            self.call("hipDeviceGetUuid", digits, index)
        uuid = f"GPU-{digits.value.decode(errors='replace')}" if len(digits.value) == 16 else ""
        return Device(index, name.value.decode(errors="replace"), uuid, total.value)

    def memory(self) -> tuple[int, int]:
        """Free and total bytes."""
        free, total = c_size_t(), c_size_t()
        self.call("hipMemGetInfo", byref(free), byref(total))
        return free.value, total.value

    def synchronize(self) -> None:
        self.call("hipDeviceSynchronize")

    @cached_property
    def kernel(self) -> c_void_p:
        self._code = self._compile()  # HIP reads it for as long as the module is loaded.
        module = self.create("hipModuleLoadData", self._code)
        return self.create("hipModuleGetFunction", module, SPIN_KERNEL.encode())

    def launch(self, iterations: int, blocks: int, threads: int) -> None:
        count = c_uint64(iterations)
        parameters = (c_void_p * 1)(ctypes.addressof(count))
        shape = (blocks, 1, 1, threads, 1, 1)
        self.call("hipModuleLaunchKernel", self.kernel, *shape, 0, None, parameters, None)

    def _compile(self) -> ctypes.Array[ctypes.c_char]:
        compiler, program, size = self._compiler(), c_void_p(), c_size_t()
        compiler.hiprtcCreateProgram(byref(program), _SPIN_SOURCE.encode(), b"spin", 0, None, None)
        if code := compiler.hiprtcCompileProgram(program, 0, None):
            raise DriverError("hiprtcCompileProgram", NOT_SUPPORTED, f"it gave error {code}")
        compiler.hiprtcGetCodeSize(program, byref(size))
        compiled = ctypes.create_string_buffer(size.value)
        compiler.hiprtcGetCode(program, compiled)
        compiler.hiprtcDestroyProgram(byref(program))
        return compiled

    def _compiler(self) -> ctypes.CDLL:
        """Until ROCm 7 it was part of the runtime's own library."""
        if hasattr(self.library, "hiprtcCompileProgram"):
            return self.library
        folder = Path(loaded_path(HIP_LIBRARY) or "/").parent
        for name in [*map(str, sorted(folder.glob("libhiprtc.so*"))), "libhiprtc.so"]:
            with suppress(OSError):
                return ctypes.CDLL(name)
        raise DriverError("dlopen", NOT_SUPPORTED, "HIP's compiler, libhiprtc.so, was not found")
