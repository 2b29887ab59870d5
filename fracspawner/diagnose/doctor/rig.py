"""The card under test, slices made on it, and the driver's view of them from outside.

Everything that a check starts ends with that check, and the folders go when the rig is closed.
"""

from __future__ import annotations

import os
import platform
import sys
import tempfile
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from fracspawner import __version__
from fracspawner import slice as slices
from fracspawner.diagnose.doctor.control import SliceWorker
from fracspawner.diagnose.doctor.outcome import Check, Failed, NotRun, Outcome, Verdict, expect, mib
from fracspawner.diagnose.worker import (
    PACKAGE_ROOT,
    Hung,
    ProbeError,
    Unavailable,
    Worker,
    without_slice,
)
from fracspawner.errors import UserError
from fracspawner.gpu import SIMULATED_SUFFIX, kfd, nvml, parking
from fracspawner.slice.folder import preload_place
from fracspawner.units import MIB, shown

ROOM = 512 * MIB
"""What a test slice has beyond its contexts."""
PIECE = 32 * MIB
MOST = 2 * ROOM
"""Where a fill gives up on being refused."""
SLACK = 32 * MIB
"""What the driver may take unseen for its own tables while a slice fills."""

_GUESSED_CONTEXT_MIB = 512
_IDLE_PERCENT = 5
_SETTLE_S = 5
_MOST_HANGS = 3
_Self = TypeVar("_Self", bound="BaseRig")


@dataclass(frozen=True)
class TrialSlice:
    rig: BaseRig
    limits: slices.Limits
    environment: dict[str, str]
    folder: Path

    @property
    def ceiling(self) -> int:
        return self.limits.vram_mib * MIB

    def usage(self) -> slices.Usage:
        """The library's own count, which is all zeros if the library was left out."""
        return slices.Slice.open(self.folder).usage() if self.rig.library else slices.Usage()

    def start(self, **variables: str) -> Worker:
        """A process in the slice that has not touched the card."""
        environment = self.environment | variables
        outside = self.rig.with_no_library(environment)
        return self.rig.adopt(SliceWorker(environment, outside, self.rig.vendor))

    def process(self) -> Worker:
        """A process in the slice with its context made."""
        worker = self.start()
        worker.call("card.open_card")
        return worker


class BaseRig(ABC):
    """What is the same for every vendor's card."""

    vendor: str
    uuid: str
    model: str
    total_bytes: int
    card_count: int

    def __init__(self, card: str | None = None, *, library: bool = True) -> None:
        """Without `library` the slices limit nothing, which shows that the checks can fail."""
        if slices.current() is not None:
            raise UserError("this shell is inside a slice, and the checks need the whole card")
        if library:
            slices.built_library(self.vendor)
        self.library = library
        self.hangs = 0
        self._workers: list[Worker] = []
        self._find_card(card)
        self._temporary = tempfile.TemporaryDirectory(
            prefix="fracspawner-doctor-", dir=preload_place()
        )
        self.folder = Path(self._temporary.name)

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()
        self._temporary.cleanup()

    def run(self: _Self, check: Check[_Self]) -> Outcome:
        """Whatever goes wrong inside a check becomes its outcome, so the next one still runs."""
        start = time.monotonic()
        verdict: Verdict
        try:
            if self.hangs >= _MOST_HANGS:
                raise NotRun(f"{self.hangs} earlier checks hung")
            verdict, detail = "pass", check.function(self)
        except (NotRun, Unavailable) as reason:
            verdict, detail = "not-run", str(reason)
        except (Failed, ProbeError, UserError, OSError) as error:
            verdict, detail = "fail", str(error)
            self.hangs += isinstance(error, Hung)
        finally:
            self.clear()
        seconds = round(time.monotonic() - start, 2)
        advice = check.advice if verdict == "fail" else None
        return Outcome(check.name, check.claim, verdict, detail, seconds, advice)

    @property
    def simulated(self) -> bool:
        return self.model.endswith(SIMULATED_SUFFIX)

    def describe(self) -> dict[str, Any]:
        """What a report says of the machine. It names no host and no person."""
        return {
            "fracspawner": __version__,
            "vendor": self.vendor,
            "model": self.model,
            "uuid": self.uuid,
            "vram_mib": self.total_bytes // MIB,
            "simulated": self.simulated,
            "library": self.library,
            "cards": self.card_count,
            **self._versions(),
            "system": platform.platform(),
        }

    def slice(self, processes: int = 1, room: int = ROOM, **limits: Any) -> TrialSlice:
        """A slice with `room` left once so many processes have their contexts."""
        usual = self._limits(processes, room)
        self.needs_free(usual.vram_mib * MIB + MOST)
        chosen = replace(usual, **limits)
        folder = tempfile.mkdtemp(dir=self.folder)
        variables = {**os.environ, **slices.environment(folder, chosen, os.environ)}
        if self.library:
            slices.prepare(folder, chosen)
        else:
            variables = self.with_no_library(variables)
        return TrialSlice(self, chosen, variables, Path(folder))

    def outsider(self, **variables: str) -> Worker:
        """A process in no slice, whose first card is the one under test."""
        return self.adopt(Worker(os.environ | self._card_variables() | variables, self.vendor))

    def adopt(self, worker: Worker) -> Worker:
        self._workers.append(worker)
        return worker

    def clear(self) -> None:
        while self._workers:
            self._workers.pop().close()

    def needs_idle_card(self) -> None:
        """Raises NotRun unless the card shows as idle within a few seconds. Its figure lags."""
        deadline = time.monotonic() + _SETTLE_S
        while (percent := self._busy_percent() or 0) > _IDLE_PERCENT:
            if time.monotonic() > deadline:
                raise NotRun(f"other work keeps the card {percent}% busy")
            time.sleep(0.1)

    def needs_free(self, size_bytes: int) -> None:
        """Raises NotRun unless so much is free, since a full card refuses as a ceiling does."""
        if (free := self._free_bytes()) < size_bytes:
            raise NotRun(f"it needs {mib(size_bytes)} free on the card, which has {mib(free)}")

    @abstractmethod
    def with_no_library(self, environment: dict[str, str]) -> dict[str, str]:
        """A slice's variables, changed so that the process has the whole of the same card."""

    @abstractmethod
    def own_use(self, worker: Worker) -> int | None:
        """The bytes that the driver lists under this process."""

    @abstractmethod
    def _find_card(self, card: str | None) -> None:
        """Sets the attributes that describe it, or raises UserError."""

    @abstractmethod
    def _versions(self) -> dict[str, Any]: ...

    @abstractmethod
    def _limits(self, processes: int, room: int) -> slices.Limits: ...

    @abstractmethod
    def _card_variables(self) -> dict[str, str]: ...

    @abstractmethod
    def _free_bytes(self) -> int: ...

    @abstractmethod
    def _busy_percent(self) -> int | None: ...


class Rig(BaseRig):
    """For one of NVIDIA's cards."""

    vendor = "nvidia"

    def _find_card(self, card: str | None) -> None:
        self.devices, self.cuda_version = _survey()
        self.device = _choose(self.devices, card)
        self.uuid, self.model = self.device["uuid"], self.device["name"]
        self.total_bytes, self.card_count = self.device["total_bytes"], len(self.devices)
        try:
            self.nvml: nvml.Nvml | None = nvml.Nvml()
        except nvml.NvmlError:
            self.nvml = None
        self._card = self.nvml.card(self.uuid) if self.nvml else None

    @property
    def card(self) -> nvml.NvmlCard:
        if self._card is None:
            raise NotRun("NVML does not show this card")
        return self._card

    def _versions(self) -> dict[str, Any]:
        driver = self.nvml.driver_version() if self.nvml else None
        return {"driver": driver, "cuda": self.cuda_version, "has_amd_driver": kfd.has_driver()}

    def _limits(self, processes: int, room: int) -> slices.Limits:
        context_mib = self.charged_context_mib
        vram_mib = processes * context_mib + room // MIB
        return slices.Limits(self.uuid, vram_mib, context_mib=context_mib)

    def _card_variables(self) -> dict[str, str]:
        return {"CUDA_VISIBLE_DEVICES": self.uuid}

    def with_no_library(self, environment: dict[str, str]) -> dict[str, str]:
        """In a slice the card is number 0, which without the library may be another card."""
        has_card = environment.get("CUDA_VISIBLE_DEVICES")
        return without_slice(environment) | (self._card_variables() if has_card else {})

    def outsider_on_card(self, **variables: str) -> Worker:
        """An outsider with its context made."""
        worker = self.outsider(**variables)
        worker.call("card.open_card")
        return worker

    def own_use(self, worker: Worker) -> int | None:
        return (self._card.processes() or {}).get(worker.pid) if self._card else None

    def real_use(self, worker: Worker) -> int | None:
        """A figure that moves by what the process takes: its own use, or else the whole card's."""
        if self._card is None:
            return None
        if (own := self.own_use(worker)) is not None:
            return own
        memory = self._card.memory()
        return None if memory is None else int(memory.used)

    def measured_use(self, worker: Worker) -> int:
        if (used := self.real_use(worker)) is None:
            raise NotRun("NVML gives no memory reading for this card")
        return used

    def clock_mhz(self) -> int | None:
        return self._card.clock_mhz() if self._card else None

    @cached_property
    def context_mib(self) -> int | None:
        """What one context takes, measured as the agent does."""
        before = self._card.memory() if self._card else None
        if before is None:
            return None
        with self.outsider_on_card(CUDA_MODULE_LOADING="LAZY") as worker:
            used = self.own_use(worker)
            if used is None:
                used = self.measured_use(worker) - before.used
        return -(-used // MIB) if used > 0 else None

    @property
    def charged_context_mib(self) -> int:
        return self.context_mib or _GUESSED_CONTEXT_MIB

    @cached_property
    def parking_problem(self) -> str | None:
        """Why a process in no slice cannot park here, by the agent's own test. None if it can."""
        worker = self.outsider()
        worker.execute([sys.executable, "-m", parking.__name__, self.uuid], PACKAGE_ROOT)
        if worker.wait(2 * parking.TIME_LIMIT_S) == 0:
            return None
        return worker.output().rpartition("\n")[2] or f"Its test ended {worker.ending()}."

    @cached_property
    def iterations_per_s(self) -> float:
        with self.outsider() as worker:
            return float(worker.call("work.calibrate"))

    def iterations(self, seconds: float) -> int:
        """The count that makes the kernel run for so long."""
        return max(1, round(self.iterations_per_s * seconds))

    def _free_bytes(self) -> int:
        memory = self._card.memory() if self._card else None
        return self.total_bytes if memory is None else int(memory.free)

    def _busy_percent(self) -> int | None:
        return self._card.busy_percent() if self._card else None


def expect_refusal(filled: dict[str, Any], room: int = ROOM) -> int:
    """The bytes of a fill that ran out of memory where it should."""
    taken: int = filled["taken"]
    said = f"{mib(taken)} with room for {mib(room)}"
    expect(filled["refused"], f"took {said}, and was never refused")
    expect(taken <= room, f"took {said}")
    expect(taken >= room // 2, f"was refused at {said}")
    return taken


def _survey() -> tuple[list[dict[str, Any]], str]:
    """Cards are numbered as nvidia-smi does, unless the admin has already chosen some by number."""
    order = {} if "CUDA_VISIBLE_DEVICES" in os.environ else {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    try:
        with Worker({**os.environ, **order}) as worker:
            if devices := worker.call("card.devices"):
                return devices, worker.call("card.cuda_version")
    except Unavailable:
        raise UserError("there is no NVIDIA driver here: libcuda.so.1 was not found") from None
    except ProbeError as error:
        raise UserError(f"the CUDA driver does not start here: {error}") from None
    raise UserError("the CUDA driver shows no card: see nvidia-smi and CUDA_VISIBLE_DEVICES")


def _choose(devices: list[dict[str, Any]], card: str | None) -> dict[str, Any]:
    for device in devices:
        if card in (None, str(device["index"]), device["uuid"]):
            return device
    known = "; ".join(f"{each['index']}: {each['name']}, {each['uuid']}" for each in devices)
    raise UserError(f"there is no card {shown(card)}. There are {known}")
