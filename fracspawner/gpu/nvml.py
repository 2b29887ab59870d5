"""Reads cards through NVML. A reading that cannot be taken is None, never zero."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Callable, Container
from ctypes import Structure, byref, c_uint, c_ulonglong, c_void_p
from dataclasses import dataclass

NOT_FOUND, INSUFFICIENT_SIZE, DRIVER_NOT_LOADED, LIBRARY_NOT_FOUND = 6, 7, 9, 12
FUNCTION_NOT_FOUND, GPU_IS_LOST, RESET_REQUIRED = 13, 15, 16
NOT_SUPPORTED, NO_PERMISSION, ARGUMENT_VERSION_MISMATCH = 3, 4, 25
VGPU_GUEST, VGPU_HOST, VSGA_HOST = 2, 3, 4
_NOT_OFFERED = (NOT_SUPPORTED, NO_PERMISSION, FUNCTION_NOT_FOUND, ARGUMENT_VERSION_MISMATCH)
_NOT_AVAILABLE = 2**64 - 1
_CLOCK_SM = 1
_MOST_ROWS = 4096


class Memory(Structure):
    _fields_ = [("total", c_ulonglong), ("free", c_ulonglong), ("used", c_ulonglong)]


class MemoryV2(Structure):
    _fields_ = [
        ("version", c_uint),
        ("total", c_ulonglong),
        ("reserved", c_ulonglong),
        ("free", c_ulonglong),
        ("used", c_ulonglong),
    ]


class Utilization(Structure):
    _fields_ = [("gpu", c_uint), ("memory", c_uint)]


class ProcessRow(Structure):
    _fields_ = [
        ("pid", c_uint),
        ("usedGpuMemory", c_ulonglong),
        ("gpuInstanceId", c_uint),
        ("computeInstanceId", c_uint),
    ]


class ProcessSample(Structure):
    _fields_ = [
        ("pid", c_uint),
        ("timeStamp", c_ulonglong),
        ("smUtil", c_uint),
        ("memUtil", c_uint),
        ("encUtil", c_uint),
        ("decUtil", c_uint),
    ]

    @property
    def shows_work(self) -> bool:
        """Drivers also give empty rows, and rows of garbage."""
        return bool(self.pid and 0 < self.smUtil <= 100)


class NvmlError(RuntimeError):
    """NVML does not start, or one of its calls failed. `code` is NVML's own."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.code = code


class Nvml:
    """The initialised library. Making one raises NvmlError if NVML is missing or does not start.

    After that nothing raises. `on_error` is told of each call that fails, unless the reason is
    only that this driver or card does not offer it.
    """

    def __init__(self, on_error: Callable[[NvmlError], None] = lambda _: None) -> None:
        try:
            self._library = ctypes.CDLL("libnvidia-ml.so.1")
        except OSError as error:
            raise NvmlError(str(error), LIBRARY_NOT_FOUND) from None
        self._on_error = on_error
        if code := self._library.nvmlInit_v2():
            raise self._error("nvmlInit_v2", code)

    def close(self) -> None:
        self._library.nvmlShutdown()

    def call(self, name: str, *arguments: object, expected: Container[int] = ()) -> int:
        """NVML's code, which is 0 for success. `on_error` is not told of the `expected` ones."""
        function = getattr(self._library, name, None)
        code = FUNCTION_NOT_FOUND if function is None else int(function(*arguments))
        if code and code not in _NOT_OFFERED and code not in expected:
            self._on_error(self._error(name, code))
        return code

    def _error(self, name: str, code: int) -> NvmlError:
        describe = self._library.nvmlErrorString
        describe.restype = ctypes.c_char_p
        call = re.sub(r"_v\d$", "", name)
        return NvmlError(f"{call} failed: {(describe(code) or b'').decode()} ({code})", code)

    def text(self, name: str, *arguments: object) -> str | None:
        buffer = ctypes.create_string_buffer(256)
        failed = self.call(name, *arguments, buffer, len(buffer))
        return None if failed else buffer.value.decode(errors="replace")

    def number(self, name: str, *arguments: object) -> int | None:
        value = c_uint()
        return None if self.call(name, *arguments, byref(value)) else value.value

    def driver_version(self) -> str | None:
        return self.text("nvmlSystemGetDriverVersion")

    def count(self) -> int:
        return self.number("nvmlDeviceGetCount_v2") or 0

    def cards(self) -> list[NvmlCard]:
        """Those that can be opened."""
        return list(filter(None, map(self.card, range(self.count()))))

    def card(self, which: int | str) -> NvmlCard | None:
        """By index or by UUID."""
        handle = c_void_p()
        if isinstance(which, int):
            failed = self.call("nvmlDeviceGetHandleByIndex_v2", which, byref(handle))
        else:
            failed = self.call("nvmlDeviceGetHandleByUUID", which.encode(), byref(handle))
        return None if failed else NvmlCard(self, handle)


@dataclass(frozen=True)
class NvmlCard:
    nvml: Nvml
    handle: c_void_p

    def name(self) -> str | None:
        return self.nvml.text("nvmlDeviceGetName", self.handle)

    def uuid(self) -> str | None:
        return self.nvml.text("nvmlDeviceGetUUID", self.handle)

    def memory_v1(self) -> Memory | None:
        """Here `used` includes what the driver reserves for itself."""
        memory = Memory()
        return None if self._call("nvmlDeviceGetMemoryInfo", byref(memory)) else memory

    def memory_v2(self) -> MemoryV2 | None:
        memory = MemoryV2(version=ctypes.sizeof(MemoryV2) | 2 << 24)
        return None if self._call("nvmlDeviceGetMemoryInfo_v2", byref(memory)) else memory

    def memory(self) -> Memory | MemoryV2 | None:
        """`used` leaves out the driver's reserve, unless only the old struct answers."""
        if (memory := self.memory_v2()) is None:
            return self.memory_v1()
        memory.used = max(0, memory.total - memory.reserved - memory.free)
        return memory

    def clock_mhz(self) -> int | None:
        return self.nvml.number("nvmlDeviceGetClockInfo", self.handle, _CLOCK_SM) or None

    def max_clock_mhz(self) -> int | None:
        return self.nvml.number("nvmlDeviceGetMaxClockInfo", self.handle, _CLOCK_SM) or None

    def throttle_reasons(self) -> int | None:
        """As NVML's bits."""
        reasons = c_ulonglong()
        failed = self._call("nvmlDeviceGetCurrentClocksThrottleReasons", byref(reasons))
        return None if failed else reasons.value

    def busy_percent(self) -> int | None:
        rates = Utilization()
        failed = self._call("nvmlDeviceGetUtilizationRates", byref(rates))
        return None if failed or rates.gpu > 100 else int(rates.gpu)

    def mig_enabled(self) -> bool:
        current, pending = c_uint(), c_uint()
        failed = self._call("nvmlDeviceGetMigMode", byref(current), byref(pending))
        return not failed and current.value == 1

    def virtualization_mode(self) -> int | None:
        return self.nvml.number("nvmlDeviceGetVirtualizationMode", self.handle)

    def is_vgpu(self) -> bool:
        return self.virtualization_mode() == VGPU_GUEST

    def persistence_mode(self) -> int | None:
        """1 where the driver keeps the card ready while no process uses it."""
        return self.nvml.number("nvmlDeviceGetPersistenceMode", self.handle)

    def compute_mode(self) -> int | None:
        """0 where any number of processes may use the card."""
        return self.nvml.number("nvmlDeviceGetComputeMode", self.handle)

    def processes(self) -> dict[int, int | None] | None:
        """Bytes by pid, for the processes that the driver lets this one see."""
        return self._rows("nvmlDeviceGetComputeRunningProcesses")

    def graphics_processes(self) -> dict[int, int | None]:
        return self._rows("nvmlDeviceGetGraphicsRunningProcesses") or {}

    def samples(self, since_us: int = 0) -> list[ProcessSample] | None:
        """The driver's recent samples of who was running, after the one with this `timeStamp`."""
        count, rows = c_uint(_MOST_ROWS), (ProcessSample * _MOST_ROWS)()
        arguments = self.handle, rows, byref(count), c_ulonglong(since_us)
        expected = NOT_FOUND, INSUFFICIENT_SIZE
        if code := self.nvml.call("nvmlDeviceGetProcessUtilization", *arguments, expected=expected):
            return [] if code == NOT_FOUND else None
        return list(rows[: count.value])

    def working_pids(self) -> set[int] | None:
        """The processes that those samples show working."""
        rows = self.samples()
        return None if rows is None else {row.pid for row in rows if row.shows_work}

    def _rows(self, family: str) -> dict[int, int | None] | None:
        for suffix in ("_v3", "_v2"):
            count, rows = c_uint(_MOST_ROWS), (ProcessRow * _MOST_ROWS)()
            if not self._call(family + suffix, byref(count), rows):
                return {
                    row.pid: None if row.usedGpuMemory == _NOT_AVAILABLE else row.usedGpuMemory
                    for row in rows[: count.value]
                }
        return None

    def _call(self, name: str, *arguments: object) -> int:
        return self.nvml.call(name, self.handle, *arguments)
