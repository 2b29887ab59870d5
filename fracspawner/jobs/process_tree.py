"""Keeps hold of every process that comes of a job, detached ones too, and ends them."""

from __future__ import annotations

import ctypes
import os
import signal
import time
from collections.abc import Callable, Collection
from contextlib import suppress

from fracspawner import procfs

GRACE_S = 5.0
"""Between SIGTERM and SIGKILL."""
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """From now on, a descendant whose parent ends becomes a child of this process."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def die_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def descendants(spared: Collection[int]) -> list[int]:
    """This process's living descendants, without those in `spared` and their own."""
    children: dict[int, list[procfs.Stat]] = {}
    for process in filter(None, map(procfs.stat, procfs.pids())):
        if process.pid not in spared:
            children.setdefault(process.parent, []).append(process)
    found = children.pop(os.getpid(), [])
    for process in found:
        found.extend(children.pop(process.pid, []))
    return [process.pid for process in found if not process.has_ended]


def end(find: Callable[[], list[int]]) -> None:
    """Ends the processes that `find` gives. One that even SIGKILL does not end is left."""
    began = time.monotonic()
    asked: set[int] = set()
    while (pids := find()) and (waited_s := time.monotonic() - began) < 2 * GRACE_S:
        for pid in pids:
            with suppress(OSError):
                if waited_s >= GRACE_S:
                    os.kill(pid, signal.SIGKILL)
                elif pid not in asked:
                    os.kill(pid, signal.SIGTERM)
        asked.update(pids)
        time.sleep(0.1)


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))
