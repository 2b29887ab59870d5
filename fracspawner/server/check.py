"""Runs `fracspawner check` for the panel, in a process of its own inside the slice."""

from __future__ import annotations

import asyncio
import json
import subprocess
import sys
from typing import Any

from fracspawner.errors import Refused

TIMEOUT_S = 180


class CheckRunner:
    """Two checks at once would spoil each other's timings, so callers share the one running."""

    def __init__(self) -> None:
        self._running: asyncio.Future[Any] | None = None

    async def run(self) -> Any:
        if self._running is None or self._running.done():
            self._running = asyncio.ensure_future(_check())
        return await asyncio.shield(self._running)


async def _check() -> Any:
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "fracspawner", "check", "--json"),
        cwd="/",  # In the home, a student's own random.py would shadow Python's.
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    try:
        output, errors = await asyncio.wait_for(process.communicate(), TIMEOUT_S)
        return json.loads(output)
    except asyncio.TimeoutError:
        raise Refused("check_failed", "The check took too long, and was ended.", 409) from None
    except ValueError:
        reason = errors.decode(errors="replace").strip().rpartition("\n")[2]
        raise Refused("check_failed", f"The check failed. {reason}".strip(), 409) from None
    finally:
        if process.returncode is None:
            process.kill()
