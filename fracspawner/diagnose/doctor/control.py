"""Puts an error down to a slice only if the same work succeeds with no slice.

If it fails there too, this machine cannot run the check.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from fracspawner.diagnose.doctor.outcome import Failed, NotRun
from fracspawner.diagnose.worker import TIMEOUT_S, Hung, ProbeError, Unavailable, Worker
from fracspawner.gpu.cuda import OUT_OF_MEMORY


class SliceWorker(Worker):
    """A process in a slice, whose errors fail the check.

    After an error, it first repeats its calls with the environment `outside`. Leave that out for
    work that has already run with no slice.
    """

    def __init__(
        self,
        inside: Mapping[str, str],
        outside: Mapping[str, str] | None = None,
        vendor: str = "nvidia",
    ) -> None:
        super().__init__(inside, vendor)
        self._outside = outside
        self._calls: list[tuple[str, tuple[object, ...]]] = []

    def start(self, probe: str, *arguments: object) -> None:
        self._calls.append((probe, arguments))
        super().start(probe, *arguments)

    def result(self, timeout_s: float = TIMEOUT_S) -> Any:
        try:
            return super().result(timeout_s)
        except ProbeError as error:
            if isinstance(error, Hung) or (self._outside and error.code == OUT_OF_MEMORY):
                raise
            if self._outside:
                self.close()
                control = Worker(self._outside, self.vendor)
                with control, with_no_slice("it fails with no slice too"):
                    for probe, arguments in self._calls:
                        control.call(probe, *arguments, timeout_s=timeout_s)
            raise Failed(f"it works with no slice, but in one: {error}") from None


@contextmanager
def with_no_slice(reason: str = "it fails with no slice") -> Iterator[None]:
    """Turns a probe's error into NotRun, since outside any slice it says nothing about slices."""
    try:
        yield
    except (Hung, Unavailable):
        raise
    except ProbeError as error:
        raise NotRun(f"{reason}: {error}") from None
