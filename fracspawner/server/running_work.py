"""Finds the work that a restart or a shutdown would end, so that Lab can ask first.

A kernel is at work while it runs a cell or a busy thread, and a terminal while its shell has
started a program, however idle that is. So is a program that has detached. Kernels and the server
keep helpers of their own, such as language servers, so what they started counts only if it uses
the CPU or the GPU.
"""

from __future__ import annotations

import asyncio
import os
from collections.abc import Collection, Mapping
from typing import Any

from fracspawner import procfs
from fracspawner.server.consumers import Consumer, consumer_of

_WATCH_S = 0.4
_BUSY_CPU_S = 0.025
"""More than this within `_WATCH_S`. It is low, since a crowded machine gives a job little."""


async def find(
    pids: Collection[int],
    roots: Mapping[int, Consumer],
    busy_kernel_ids: Collection[str],
    gpu_pids: Collection[int],
    runner_pids: Collection[int],
) -> list[dict[str, Any]]:
    """`pids` are the lease's. What descends from `runner_pids` is a job, and is listed as one."""
    found: dict[Consumer, str | None] = {
        root: None
        for root in roots.values()
        if root.kind == "kernel" and root.id in busy_kernel_ids
    }
    server_and_ancestors = {process.pid for process in procfs.lineage(os.getpid())}
    before = [each for pid in pids if pid not in server_and_ancestors if (each := procfs.stat(pid))]
    await asyncio.sleep(_WATCH_S)
    for earlier in sorted(before, key=lambda process: process.start_tick):
        line = list(procfs.lineage(earlier.pid))
        line_pids = {process.pid for process in line}
        if not line or line[0].has_ended or not line_pids.isdisjoint(runner_pids):
            continue
        process, consumer = line[0], consumer_of(earlier.pid, roots, line)
        uses_cpu = _cpu_s(process) - _cpu_s(earlier) > _BUSY_CPU_S
        if process.pid in roots:
            # A kernel's thread, a shell's own loop, or what `exec` put in the shell's place.
            # An idle kernel often holds VRAM, which is no sign of work.
            at_work = uses_cpu or (consumer.kind == "terminal" and process.pid in gpu_pids)
        elif os.getpid() not in line_pids:
            # The workers of a detached program are part of it.
            at_work = process.parent not in pids or process.parent in server_and_ancestors
        else:
            at_work = consumer.kind == "terminal" or uses_cpu or process.pid in gpu_pids
        if at_work:
            found.setdefault(consumer, process.name)
    return [
        {"kind": consumer.kind, "id": consumer.id, "name": consumer.name, "program": program}
        for consumer, program in found.items()
    ]


def _cpu_s(process: procfs.Stat) -> float:
    return process.own_cpu_s + process.reaped_cpu_s
