"""The few NVML readings that the diagnoses need. One that cannot be taken is None, never zero."""

from __future__ import annotations

import ctypes
from ctypes import Structure, byref, c_uint, c_ulonglong, c_void_p
from dataclasses import dataclass

_NOT_FOUND = 6
_NOT_AVAILABLE = 2**64 - 1
_VGPU_GUEST = 2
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


class NoNvml(RuntimeError):
    """NVML is not installed here, or does not start."""


class Nvml:
    def __init__(self) -> None:
        try:
            self._library = ctypes.CDLL("libnvidia-ml.so.1")
        except OSError as error:
            raise NoNvml(str(error)) from None
        if code := self.call("nvmlInit_v2"):
            raise NoNvml(f"nvmlInit_v2 gave error {code}")

    def call(self, name: str, *arguments: object) -> int:
        """NVML's answer, or -1 where this driver lacks the call."""
        function = getattr(self._library, name, None)
        return -1 if function is None else int(function(*arguments))

    def text(self, name: str, *arguments: object) -> str | None:
        buffer = ctypes.create_string_buffer(256)
        failed = self.call(name, *arguments, buffer, len(buffer))
        return None if failed else buffer.value.decode(errors="replace")

    def number(self, name: str, *arguments: object) -> int | None:
        value = c_uint()
        return None if self.call(name, *arguments, byref(value)) else value.value

    def driver_version(self) -> str | None:
        return self.text("nvmlSystemGetDriverVersion")

    def cards(self) -> list[Card]:
        count = self.number("nvmlDeviceGetCount_v2") or 0
        cards = (self._card("nvmlDeviceGetHandleByIndex_v2", index) for index in range(count))
        return [card for card in cards if card]

    def card(self, uuid: str) -> Card | None:
        return self._card("nvmlDeviceGetHandleByUUID", uuid.encode())

    def _card(self, name: str, key: object) -> Card | None:
        handle = c_void_p()
        return None if self.call(name, key, byref(handle)) else Card(self, handle)


@dataclass(frozen=True)
class Card:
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

    def busy_percent(self) -> int | None:
        rates = Utilization()
        failed = self._call("nvmlDeviceGetUtilizationRates", byref(rates))
        return None if failed or rates.gpu > 100 else int(rates.gpu)

    def mig_enabled(self) -> bool:
        current, pending = c_uint(), c_uint()
        failed = self._call("nvmlDeviceGetMigMode", byref(current), byref(pending))
        return not failed and current.value == 1

    def is_vgpu(self) -> bool:
        return self.nvml.number("nvmlDeviceGetVirtualizationMode", self.handle) == _VGPU_GUEST

    def compute_mode(self) -> int | None:
        """0 where any number of processes may use the card."""
        return self.nvml.number("nvmlDeviceGetComputeMode", self.handle)

    def processes(self) -> dict[int, int | None] | None:
        """Bytes by pid, for the processes that the driver lets this one see."""
        return self._rows("nvmlDeviceGetComputeRunningProcesses")

    def graphics_processes(self) -> dict[int, int | None]:
        return self._rows("nvmlDeviceGetGraphicsRunningProcesses") or {}

    def working_pids(self) -> set[int] | None:
        """The processes in the driver's recent samples of who was running."""
        count, samples = c_uint(_MOST_ROWS), (ProcessSample * _MOST_ROWS)()
        code = self._call("nvmlDeviceGetProcessUtilization", samples, byref(count), c_ulonglong(0))
        if code:
            return set() if code == _NOT_FOUND else None
        return {sample.pid for sample in samples[: count.value] if 0 < sample.smUtil <= 100}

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
