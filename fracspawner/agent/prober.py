"""Runs the probe in a child process, which can be killed if a CUDA call hangs."""

from __future__ import annotations

import asyncio
import os
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

_SILENCE_S = 30


class ProberError(Exception):
    """The probe cannot run now. The card is served without it."""


class ProbeTiming(NamedTuple):
    start_ns: int
    end_ns: int
    ran_ns: int

    @property
    def ahead(self) -> float:
        """About how many other processes took turns with it."""
        return (self.end_ns - self.start_ns - self.ran_ns) / self.ran_ns


class Prober:
    def __init__(self) -> None:
        self._process: Process | None = None

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    @asynccontextmanager
    async def open(self, uuid: str) -> AsyncIterator[None]:
        """Within the block, the probe holds a context as any process would have it."""
        try:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", "fracspawner.agent.probe", uuid),
                env=os.environ | {"CUDA_VISIBLE_DEVICES": uuid, "CUDA_MODULE_LOADING": "LAZY"},
                stdin=PIPE,
                stdout=PIPE,
            )
        except OSError as error:
            raise ProberError(str(error)) from None
        self._process = process
        try:
            if (line := await self._line()) != "open":
                raise ProberError(line)
            yield
        finally:
            with suppress(ProcessLookupError, TimeoutError):
                if process.returncode is None:
                    process.kill()
                async with asyncio.timeout(2):
                    await process.wait()
            self._process = None

    async def timings(self) -> AsyncIterator[ProbeTiming]:
        assert self._process and self._process.stdin
        self._process.stdin.write(b"run\n")
        while True:
            line = await self._line()
            try:
                yield ProbeTiming(*map(int, line.split()))
            except (ValueError, TypeError):
                raise ProberError(line) from None

    async def _line(self) -> str:
        assert self._process and self._process.stdout
        try:
            async with asyncio.timeout(_SILENCE_S):
                line = await self._process.stdout.readline()
        except TimeoutError:
            raise ProberError(f"it said nothing for {_SILENCE_S} s") from None
        return line.decode(errors="replace").strip() or "it ended"
