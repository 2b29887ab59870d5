"""A process in a slice whose errors are put down to the slice only after a control.

After an error the same calls are made again with no library. If they then work, the slice broke
them, and the check fails. If they do not, this machine cannot run the check.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from fracspawner.diagnose.doctor.outcome import Failed, NotRun
from fracspawner.diagnose.worker import (
    TIMEOUT_S,
    Hung,
    ProbeError,
    Unavailable,
    Worker,
)
from fracspawner.gpu.cuda import OUT_OF_MEMORY


class ControlledWorker(Worker):
    def __init__(self, environment: Mapping[str, str], outside: Mapping[str, str]) -> None:
        """`outside` is the environment of the control."""
        super().__init__(environment)
        self._outside = outside
        self._calls: list[tuple[str, tuple[object, ...]]] = []

    def start(self, probe: str, *arguments: object) -> None:
        self._calls.append((probe, arguments))
        super().start(probe, *arguments)

    def result(self, timeout_s: float = TIMEOUT_S) -> Any:
        try:
            return super().result(timeout_s)
        except ProbeError as error:
            if isinstance(error, Hung) or error.code == OUT_OF_MEMORY:
                raise
            self.close()
            self._repeat_outside(timeout_s)
            raise Failed(f"it works with no slice, but in one: {error}") from None

    def _repeat_outside(self, timeout_s: float) -> None:
        with Worker(self._outside) as control:
            try:
                for probe, arguments in self._calls:
                    control.call(probe, *arguments, timeout_s=timeout_s)
            except (Hung, Unavailable):
                raise
            except ProbeError as error:
                raise NotRun(f"it fails with no slice too: {error}") from None
