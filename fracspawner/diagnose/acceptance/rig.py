"""The doctor's rig, with what the longer checks need: sizes, figures, and processes' output."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

from fracspawner.diagnose.doctor.amd.rig import AmdRig
from fracspawner.diagnose.doctor.control import SliceWorker
from fracspawner.diagnose.doctor.outcome import NotRun, expect
from fracspawner.diagnose.doctor.rig import BaseRig, Rig, TrialSlice
from fracspawner.diagnose.worker import Unavailable, Worker
from fracspawner.slice import FRAMEWORK_VARIABLES
from fracspawner.units import MIB

GIB = 1024 * MIB
START_S = 3600
"""For a probe that imports a framework or compiles. The check's own limit comes sooner."""

_LARGE_CARD = 38 * GIB
_OUTPUT_LINES = 40

T = TypeVar("T")


class RecordingRig(BaseRig):
    """It keeps each check's figures, and what its processes print."""

    def __init__(self, card: str | None, *, library: bool, short: bool) -> None:
        super().__init__(card, library=library)
        self.short = short
        """Every check is rehearsed, with fewer rounds and timings too brief to rely on."""
        self._measured: dict[str, Any] = {}
        self.begin_check()

    def begin_check(self) -> None:
        self.figures: dict[str, Any] = {}
        """What the check measured. It goes into the report, whatever the verdict."""
        self.keep_output = False
        """Whether the report shows what the check's processes printed, even after a pass."""
        self._started: list[Worker] = []

    def adopt(self, worker: Worker) -> Worker:
        self._started.append(worker)
        return super().adopt(worker)

    def output(self) -> str:
        """What the check's processes printed, with repeats left out."""
        texts = filter(None, (worker.output() for worker in self._started))
        if not self.keep_output:
            texts = filter(None, ("\n".join(t.splitlines()[-_OUTPUT_LINES:]) for t in texts))
        return "\n\n".join(dict.fromkeys(texts))


class AmdAcceptanceRig(RecordingRig, AmdRig):
    """Only the doctor's checks run on an AMD card."""


class AcceptanceRig(RecordingRig, Rig):
    def bare(self, **variables: str) -> Worker:
        """A process in no slice, whose frameworks are set up as a slice sets them up."""
        return self.outsider(**FRAMEWORK_VARIABLES, **variables)

    def inside(self, test: TrialSlice, **variables: str) -> Worker:
        """A process in the slice, for work that has run with none. Any error in it is a failure."""
        return self.adopt(SliceWorker(test.environment | variables))

    @property
    def scale(self) -> int:
        """Batches grow by this on a large card, which is fast enough to wait for its host."""
        return 4 if self.device["total_bytes"] >= _LARGE_CARD and not self.short else 1

    def seconds(self, full_s: float) -> float:
        """How long to time something."""
        return full_s / 5 if self.short else full_s

    def listed_bytes(self) -> int:
        """What NVML lists under all processes together, a desktop's among them."""
        rows = self.card.graphics_processes() | (self.card.processes() or {})
        return sum(size or 0 for size in rows.values())

    def once(self, name: str, measure: Callable[[], T]) -> T:
        """A measurement that several checks use. If it broke, the later ones are not run."""
        if name not in self._measured:
            self._measured[name] = NotRun(f"an earlier check could not measure {name}")
            try:
                self._measured[name] = measure()
            except (NotRun, Unavailable) as reason:
                self._measured[name] = reason
        if isinstance(self._measured[name], Exception):
            raise self._measured[name]
        return cast(T, self._measured[name])


def expect_metered(test: TrialSlice) -> None:
    expect(test.usage().gpu_s > 0, "the library billed none of its work")
