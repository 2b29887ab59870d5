"""Runs the parking self-test in a child process, which can be killed if the driver hangs."""

from __future__ import annotations

import asyncio
import os
import signal
import sys
from asyncio.subprocess import DEVNULL, PIPE, STDOUT
from contextlib import suppress

TIMEOUT_S = 90


async def parking_problem(uuid: str) -> str | None:
    """Why a process could not be parked and woken on this card, or None if it could."""
    try:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "fracspawner.gpu.parking", uuid),
            env=os.environ | {"CUDA_VISIBLE_DEVICES": uuid, "CUDA_MODULE_LOADING": "LAZY"},
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        return f"the self-test cannot be started: {error}"
    try:
        async with asyncio.timeout(TIMEOUT_S):
            output = (await process.communicate())[0]
    except TimeoutError:
        return f"the self-test did not end within {TIMEOUT_S} s"
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError, TimeoutError):
                os.killpg(process.pid, signal.SIGKILL)
                async with asyncio.timeout(2):
                    await process.wait()
    if process.returncode == 0:
        return None
    last_line = output.decode(errors="replace").strip().rpartition("\n")[2]
    return last_line[:2000] or f"the self-test ended with status {process.returncode}"
