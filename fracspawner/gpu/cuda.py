"""Just enough of the CUDA driver API to take memory and to run a job of a known size.

Needs only the standard library and whichever `libcuda.so.1` the loader finds. The one kernel does
a fixed amount of work and needs no device buffer, so the same job runs on any card and any slice.
"""

from __future__ import annotations

import ctypes
import os
import time
import uuid
from collections.abc import Callable
from ctypes import byref, c_float, c_int, c_size_t, c_uint, c_uint64, c_void_p
from dataclasses import dataclass, replace
from enum import IntEnum

from fracspawner.gpu import SIMULATED_SUFFIX
from fracspawner.units import MIB

SPIN_KERNEL = "fracspawner_spin"

# Each step needs the one before it, so the time follows the count and the card's clock alone.
# The store can hardly ever happen, but the compiler cannot know that and so keeps the loop.
SPIN_PTX = """
.version 6.0
.target sm_50
.address_size 64

.global .align 4 .u32 fracspawner_sink;

.visible .entry fracspawner_spin(.param .u64 iterations)
{
    .reg .pred %p;
    .reg .u32 %x;
    .reg .u64 %left;

    ld.param.u64 %left, [iterations];
    mov.u32 %x, %tid.x;
    setp.eq.u64 %p, %left, 0;
    @%p bra DONE;
LOOP:
    mad.lo.u32 %x, %x, %x, 1013904223;
    sub.u64 %left, %left, 1;
    setp.ne.u64 %p, %left, 0;
    @%p bra LOOP;
    setp.eq.u32 %p, %x, 1;
    @%p st.global.u32 [fracspawner_sink], %x;
DONE:
    ret;
}
"""

OUT_OF_MEMORY = 2
NO_DEVICE = 100

_STREAM_NON_BLOCKING = 1
_CAPTURE_GLOBAL = 0
_LIMIT_STACK_SIZE = 0


class CheckpointState(IntEnum):
    """Where a process stands with the checkpoint calls. CUDA calls block unless it is running."""

    RUNNING = 0
    LOCKED = 1
    CHECKPOINTED = 2
    FAILED = 3


class LockArguments(ctypes.Structure):
    _fields_ = [("timeoutMs", c_uint), ("reserved0", c_uint), ("reserved1", c_uint64 * 7)]


class DriverError(RuntimeError):
    """A driver call that did not succeed."""

    def __init__(self, call: str, code: int, name: str) -> None:
        super().__init__(f"{call}: {name} ({code})")
        self.call = call
        self.code = code
        self.name = name


class NoDriver(DriverError):
    """There is no CUDA driver here, or it shows no card."""


@dataclass(frozen=True)
class Device:
    """A card as CUDA shows it to this process."""

    index: int
    name: str
    uuid: str
    total_bytes: int

    @property
    def vram_mib(self) -> int:
        return self.total_bytes // MIB

    @property
    def simulated(self) -> bool:
        return self.name.endswith(SIMULATED_SUFFIX)


class Driver:
    """The initialised driver. A child forked after this cannot use CUDA."""

    def __init__(self, library: str = "libcuda.so.1") -> None:
        try:
            self.library = ctypes.CDLL(library)
        except OSError as error:
            raise NoDriver("dlopen", NO_DEVICE, str(error)) from None
        try:
            self.call("cuInit", 0)
        except DriverError as error:
            if error.code == NO_DEVICE:
                raise NoDriver(error.call, error.code, error.name) from None
            raise

    def call(self, name: str, *arguments: object) -> None:
        """Calls an exported entry point, and raises unless it succeeds."""
        code = getattr(self.library, name)(*arguments)
        if code != 0:
            text = ctypes.c_char_p()
            self.library.cuGetErrorName(code, byref(text))
            raise DriverError(name, code, (text.value or b"an unknown error").decode())

    def attempt(self, name: str, *arguments: object) -> None:
        """Calls an entry point if the driver has it. If that fails, its outputs are left unset."""
        if function := getattr(self.library, name, None):
            function(*arguments)

    def create(self, name: str, *arguments: object) -> c_void_p:
        """Calls an entry point whose first argument receives a handle."""
        handle = c_void_p()
        self.call(name, byref(handle), *arguments)
        return handle

    def integer(self, name: str, *arguments: object) -> int:
        """Calls an entry point whose first argument receives an int."""
        value = c_int()
        self.call(name, byref(value), *arguments)
        return value.value

    def version(self) -> int:
        """The newest CUDA that the driver supports: 13020 is 13.2."""
        return self.integer("cuDriverGetVersion")

    def devices(self) -> list[Device]:
        return [_device(self.call, index) for index in range(self.integer("cuDeviceGetCount"))]

    def open(self, card: int | str = 0) -> Gpu:
        """Makes the primary context of a card, given by index or UUID, current in this thread."""
        for device in self.devices():
            if card in (device.index, device.uuid):
                return Gpu(self, device)
        raise NoDriver("cuDeviceGet", NO_DEVICE, f"card {card} is not visible")

    def checkpoint_state(self) -> CheckpointState:
        state = c_int()
        self.call("cuCheckpointProcessGetState", os.getpid(), byref(state))
        return CheckpointState(state.value)

    def lock(self, timeout_ms: int = 0) -> None:
        """Waits for this process's work to end, and blocks its further calls. 0 waits for ever."""
        self.call("cuCheckpointProcessLock", os.getpid(), byref(LockArguments(timeout_ms)))

    def checkpoint(self) -> None:
        """Moves a locked process's GPU state to RAM."""
        self.call("cuCheckpointProcessCheckpoint", os.getpid(), None)

    def restore(self) -> None:
        """Moves the state back. If the card has too little room, it is lost for good."""
        self.call("cuCheckpointProcessRestore", os.getpid(), None)

    def unlock(self) -> None:
        self.call("cuCheckpointProcessUnlock", os.getpid(), None)


def visible_devices() -> list[Device]:
    """The cards that a slice can be made on, without making a context. Never raises.

    A MIG partition has its own UUID here, and not its card's. What the driver will not say is
    empty or 0.
    """
    try:
        driver = Driver()
        count = driver.integer("cuDeviceGetCount")
    except (DriverError, AttributeError):
        return []
    devices = [_device(driver.attempt, index) for index in range(count)]
    for index, device in enumerate(devices):
        own = _uuid(driver.attempt, "cuDeviceGetUuid_v2", index)
        if own and device.uuid and own != device.uuid:
            devices[index] = replace(device, uuid=own.replace("GPU-", "MIG-"))
    return devices


def _device(call: Callable[..., None], index: int) -> Device:
    name, total = ctypes.create_string_buffer(256), c_size_t()
    call("cuDeviceGetName", name, len(name), index)
    call("cuDeviceTotalMem_v2", byref(total), index)
    return Device(index, name.value.decode(), _uuid(call, "cuDeviceGetUuid", index), total.value)


def _uuid(call: Callable[..., None], name: str, index: int) -> str:
    raw = ctypes.create_string_buffer(16)
    call(name, raw, index)
    return f"GPU-{uuid.UUID(bytes=raw.raw)}" if any(raw.raw) else ""


class Gpu:
    """One card's primary context. Use it from the thread that opened it."""

    def __init__(self, driver: Driver, device: Device) -> None:
        self.driver = driver
        self.device = device
        self._handle = driver.integer("cuDeviceGet", device.index)
        self.context: c_void_p | None = driver.create("cuDevicePrimaryCtxRetain", self._handle)
        driver.call("cuCtxSetCurrent", self.context)
        self._kernel: c_void_p | None = None

    def __enter__(self) -> Gpu:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Gives the context back. Never raises, since a lost card must not hide the first error."""
        if self.context is not None:
            self.context = self._kernel = None
            self.driver.library.cuCtxSetCurrent(None)
            self.driver.library.cuDevicePrimaryCtxRelease_v2(self._handle)

    def memory(self) -> tuple[int, int]:
        """Free and total bytes."""
        free, total = c_size_t(), c_size_t()
        self.driver.call("cuMemGetInfo_v2", byref(free), byref(total))
        return free.value, total.value

    def allocate(self, size_bytes: int) -> int:
        pointer = c_uint64()
        self.driver.call("cuMemAlloc_v2", byref(pointer), c_size_t(size_bytes))
        return pointer.value

    def free(self, pointer: int) -> None:
        self.driver.call("cuMemFree_v2", c_uint64(pointer))

    def write(self, pointer: int, data: bytes) -> None:
        self.driver.call("cuMemcpyHtoD_v2", c_uint64(pointer), data, c_size_t(len(data)))

    def read(self, pointer: int, size_bytes: int) -> bytes:
        data = ctypes.create_string_buffer(size_bytes)
        self.driver.call("cuMemcpyDtoH_v2", data, c_uint64(pointer), c_size_t(size_bytes))
        return data.raw

    def set_stack_bytes(self, size_bytes: int) -> None:
        """Sets each GPU thread's stack, which is a large part of what a context costs."""
        self.driver.call("cuCtxSetLimit", _LIMIT_STACK_SIZE, c_size_t(size_bytes))

    def stream(self) -> c_void_p:
        return self.driver.create("cuStreamCreate", _STREAM_NON_BLOCKING)

    @property
    def kernel(self) -> c_void_p:
        """The handle of `SPIN_KERNEL`, loaded on first use."""
        if self._kernel is None:
            module = self.driver.create("cuModuleLoadData", SPIN_PTX.encode())
            self._kernel = self.driver.create("cuModuleGetFunction", module, SPIN_KERNEL.encode())
        return self._kernel

    def launch(
        self, iterations: int, blocks: int = 1, threads: int = 32, stream: c_void_p | None = None
    ) -> None:
        """Queues the kernel, and does not wait for it."""
        count = c_uint64(iterations)
        parameters = (c_void_p * 1)(ctypes.addressof(count))
        shape = (blocks, 1, 1, threads, 1, 1)
        self.driver.call("cuLaunchKernel", self.kernel, *shape, 0, stream, parameters, None)

    def graph(self, iterations: int, kernels: int = 1) -> c_void_p:
        """An executable graph that runs the kernel so many times in a row."""
        _ = self.kernel  # Loading a module is not allowed once the capture has begun.
        stream, graph = self.stream(), c_void_p()
        self.driver.call("cuStreamBeginCapture_v2", stream, _CAPTURE_GLOBAL)
        for _index in range(kernels):
            self.launch(iterations, stream=stream)
        self.driver.call("cuStreamEndCapture", stream, byref(graph))
        executable = self.driver.create("cuGraphInstantiateWithFlags", graph, c_uint64(0))
        self.driver.call("cuGraphDestroy", graph)
        self.driver.call("cuStreamDestroy_v2", stream)
        return executable

    def launch_graph(self, graph: c_void_p, stream: c_void_p | None = None) -> None:
        self.driver.call("cuGraphLaunch", graph, stream)

    def synchronize(self) -> None:
        self.driver.call("cuCtxSynchronize")

    def time(self, iterations: int) -> float:
        """Seconds on the host's clock to launch the kernel and wait for it."""
        start = time.perf_counter()
        self.launch(iterations)
        self.synchronize()
        return time.perf_counter() - start

    def time_on_card(self, iterations: int) -> float:
        """Seconds on the card's clock between two events around the kernel."""
        _ = self.kernel
        return self.time_queued(lambda: self.launch(iterations))

    def time_queued(self, queue: Callable[[], None]) -> float:
        """Seconds between two events around whatever `queue` puts on the default stream."""
        start, end = (self.driver.create("cuEventCreate", 0) for _index in range(2))
        try:
            self.driver.call("cuEventRecord", start, None)
            queue()
            self.driver.call("cuEventRecord", end, None)
            self.driver.call("cuEventSynchronize", end)
            return self.seconds_between(start, end)
        finally:
            self.driver.library.cuEventDestroy_v2(start)
            self.driver.library.cuEventDestroy_v2(end)

    def seconds_between(self, start: c_void_p, end: c_void_p) -> float:
        """The card's time between two events that have both happened."""
        elapsed_ms = c_float()
        self.driver.call("cuEventElapsedTime", byref(elapsed_ms), start, end)
        return elapsed_ms.value / 1000

    def calibrate(self, rounds: int = 12) -> float:
        """Iterations a second when nothing else runs.

        The trials are shorter than a hardware time slice and the quickest counts, so neighbours
        and a compute cap hardly affect the answer.
        """
        iterations = 20_000
        for _attempt in range(2):
            best_s = min(self.time_on_card(iterations) for _round in range(rounds))
            rate = iterations / max(best_s, 1e-7)
            iterations = max(1, round(rate * 0.0005))
        return rate
