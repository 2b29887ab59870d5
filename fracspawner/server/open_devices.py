"""Finds the processes that have a device open, on a server whose accelerator is not measured.

Every vendor names its files differently (/dev/neuron0, /dev/accel/accel0, /dev/davinci0,
/dev/vfio/0, /dev/kfd), so any file under /dev counts, except those that every container has.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from fracspawner import procfs

_ORDINARY = re.compile(
    r"/dev/(null|zero|full|u?random|tty\w*|ptmx|console|fuse|termination-log"
    r"|(pts|shm|mqueue|hugepages)(/.*)?)( \(deleted\))?",
    re.DOTALL,
)


def holders(pids: Iterable[int], root: Path = procfs.ROOT) -> set[int]:
    return {pid for pid in pids if _has_device_open(root / str(pid) / "fd")}


def _has_device_open(descriptors: Path) -> bool:
    """A process that has ended has none. One that may not be read could have one."""
    try:
        names = os.listdir(descriptors)
    except PermissionError:
        process = procfs.stat(int(descriptors.parent.name), descriptors.parents[1])
        return process is not None and not process.has_ended
    except OSError:
        return False
    for name in names:
        with suppress(OSError):
            path = os.readlink(descriptors / name)
            if path.startswith("/dev/") and not _ORDINARY.fullmatch(path):
                return True
    return False
