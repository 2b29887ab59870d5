"""Reads a card through NVML. What a driver cannot say is None, never zero."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pynvml

from fracspawner.messages.agent import CardReading
from fracspawner.simulator import SUFFIX
from fracspawner.units import MIB

# Heat, or a failing power supply. The card's own power cap is left out: a healthy T4 under load
# falls from 1,590 to about 900 MHz there, and that is its normal speed.
_FAULTS = (
    pynvml.nvmlClocksThrottleReasonHwSlowdown
    | pynvml.nvmlClocksThrottleReasonSwThermalSlowdown
    | pynvml.nvmlClocksThrottleReasonHwThermalSlowdown
    | pynvml.nvmlClocksThrottleReasonHwPowerBrakeSlowdown
)
# A fault counts only once the clock has fallen as well.
_THROTTLED_BELOW = 0.9
_VGPU_MODES = (2, 3, 4)
_NOT_OFFERED = (
    pynvml.NVML_ERROR_NOT_SUPPORTED,
    pynvml.NVML_ERROR_NO_PERMISSION,
    pynvml.NVML_ERROR_FUNCTION_NOT_FOUND,
    pynvml.NVML_ERROR_ARGUMENT_VERSION_MISMATCH,
)


class CardError(Exception):
    """The card cannot be served now."""

    def __init__(self, message: str, lost: bool = False) -> None:
        super().__init__(message)
        self.lost = lost


class NoDriver(CardError):
    """This machine has no NVIDIA driver."""


class NeedsReset(CardError):
    """The card runs nothing more until it is reset."""


@dataclass(frozen=True)
class Sample:
    used_bytes: int
    process_bytes: dict[int, int | None] | None
    """By pid, as the driver names them."""
    process_percent: dict[int, int] | None
    """Those that were seen running since the last sample. Late, and only statistically right."""
    busy_percent: int | None = None
    throttled: bool | None = None
    """Slowed by heat or by the power supply."""
    speed: float = 1
    """Its clock while it is throttled, as a part of the most."""
    failures: tuple[str, ...] = ()
    """The errors of optional readings, which are None above."""


def _call(function: Callable[..., Any], *arguments: object) -> Any:
    """NVML's answer, or None if this driver or card does not offer one."""
    try:
        return function(*arguments)
    except pynvml.NVMLError as error:
        if error.value in _NOT_OFFERED:
            return None
        message = f"{function.__name__} failed: {error}"
        if error.value in (
            pynvml.NVML_ERROR_LIBRARY_NOT_FOUND,
            pynvml.NVML_ERROR_DRIVER_NOT_LOADED,
        ):
            raise NoDriver(f"there is no NVIDIA driver ({message})") from None
        if error.value == pynvml.NVML_ERROR_RESET_REQUIRED:
            raise NeedsReset(message) from None
        raise CardError(message, lost=error.value == pynvml.NVML_ERROR_GPU_IS_LOST) from None


class Device:
    """A whole card. Making one raises CardError if slices cannot be put on it."""

    def __init__(self, handle: Any) -> None:
        if handle is None:
            raise CardError("NVML does not let this user open the card")
        self._handle = handle
        self._cursor_us = 0
        self._failures: list[str] = []
        model = self._ask(pynvml.nvmlDeviceGetName) or "Unknown GPU"
        if (self._ask(pynvml.nvmlDeviceGetMigMode) or [0])[0]:
            raise CardError(f"{model} has MIG enabled, and only whole cards can be sliced")
        if self._ask(pynvml.nvmlDeviceGetVirtualizationMode) in _VGPU_MODES:
            raise CardError(f"{model} is a vGPU, and only whole cards can be sliced")
        total_bytes, _ = self._memory()
        self.reading = CardReading(
            uuid=self._ask(pynvml.nvmlDeviceGetUUID),
            model=model,
            vram_mib=total_bytes // MIB,
            simulated=model.endswith(SUFFIX),
        )

    def _ask(self, function: Callable[..., Any], *arguments: object) -> Any:
        return _call(function, self._handle, *arguments)

    def _optional(self, function: Callable[..., Any], *arguments: object) -> Any:
        """A reading that the card can be served without. If it fails, it is None."""
        try:
            return self._ask(function, *arguments)
        except CardError as error:
            if error.lost or isinstance(error, NeedsReset):
                raise
            self._failures.append(str(error))
            return None

    def _memory(self) -> tuple[int, int]:
        """What processes can have, and what they do."""
        if memory := self._ask(pynvml.nvmlDeviceGetMemoryInfo, pynvml.nvmlMemory_v2):
            return memory.total - memory.reserved, memory.used
        if memory := self._ask(pynvml.nvmlDeviceGetMemoryInfo):
            return memory.total, memory.used
        raise CardError("NVML gives no memory for this GPU: an integrated one cannot be sliced")

    def sample(self) -> Sample:
        self._failures = []
        rates = self._optional(pynvml.nvmlDeviceGetUtilizationRates)
        reasons = self._optional(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons)
        throttled, speed = None if reasons is None else False, 1.0
        if reasons and reasons & _FAULTS:
            clock = self._clock()
            throttled = clock is None or clock < _THROTTLED_BELOW
            speed = clock if throttled and clock else 1.0
        return Sample(
            used_bytes=self._memory()[1],
            process_bytes=self._process_bytes(),
            process_percent=self._process_percent(),
            busy_percent=rates.gpu if rates and rates.gpu <= 100 else None,
            throttled=throttled,
            speed=speed,
            failures=tuple(self._failures),
        )

    def _process_bytes(self) -> dict[int, int | None] | None:
        compute = self._optional(pynvml.nvmlDeviceGetComputeRunningProcesses)
        if compute is None:
            return None
        graphics = self._optional(pynvml.nvmlDeviceGetGraphicsRunningProcesses) or []
        return {row.pid: row.usedGpuMemory for row in [*graphics, *compute]}

    def _process_percent(self) -> dict[int, int] | None:
        def read(handle: Any) -> Any:
            try:
                return pynvml.nvmlDeviceGetProcessUtilization(handle, self._cursor_us)
            except pynvml.NVMLError as error:
                # pynvml raises even for success, if the call that sizes the list gives that.
                if error.value in (pynvml.NVML_SUCCESS, pynvml.NVML_ERROR_NOT_FOUND):
                    return []
                # The list grew after it was sized.
                if error.value == pynvml.NVML_ERROR_INSUFFICIENT_SIZE:
                    return None
                raise

        read.__name__ = "nvmlDeviceGetProcessUtilization"
        rows = self._optional(read)
        if rows is None:
            return None
        self._cursor_us = max([self._cursor_us, *(row.timeStamp for row in rows)])
        return {row.pid: row.smUtil for row in rows if row.pid and 0 < row.smUtil <= 100}

    def _clock(self) -> float | None:
        now_mhz = self._optional(pynvml.nvmlDeviceGetClockInfo, pynvml.NVML_CLOCK_SM)
        most_mhz = self._optional(pynvml.nvmlDeviceGetMaxClockInfo, pynvml.NVML_CLOCK_SM)
        return float(now_mhz / most_mhz) if now_mhz and most_mhz else None


def _count() -> int:
    _call(pynvml.nvmlInit)
    return int(_call(pynvml.nvmlDeviceGetCount) or 0)


def shut_down() -> None:
    with suppress(pynvml.NVMLError):
        pynvml.nvmlShutdown()


def survey() -> tuple[list[CardReading], list[str]]:
    """The cards that can be sliced, and why each of the others cannot."""
    cards, problems = [], []
    for index in range(_count()):
        try:
            cards.append(Device(_call(pynvml.nvmlDeviceGetHandleByIndex, index)).reading)
        except CardError as error:
            problems.append(f"card {index}: {error}")
    return cards, problems


def processes_elsewhere(uuid: str) -> list[tuple[int, int | None]]:
    """The pid and bytes of each CUDA process on the machine's other cards, in a pool or not.

    A card that cannot be read is left out. So is graphics, which picks its card without CUDA.
    """
    found = []
    try:
        for index in range(_count()):
            with suppress(pynvml.NVMLError):
                handle = pynvml.nvmlDeviceGetHandleByIndex(index)
                if pynvml.nvmlDeviceGetUUID(handle) != uuid:
                    rows = pynvml.nvmlDeviceGetComputeRunningProcesses(handle)
                    found += [(row.pid, row.usedGpuMemory) for row in rows]
    finally:
        shut_down()
    return found


def open_card(uuid: str | None) -> Device:
    """The card with this UUID or, given none, the only card there is."""
    count = _count()
    if uuid is not None:
        return Device(_call(pynvml.nvmlDeviceGetHandleByUUID, uuid))
    if count != 1:
        raise CardError(f"the agent should see exactly one card, and sees {count}")
    return Device(_call(pynvml.nvmlDeviceGetHandleByIndex, 0))
