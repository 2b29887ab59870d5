"""Watches this server: its activity, and its slice's use with a short history.

It runs whether or not a browser is open. A reading that fails is logged once, and shown as
unknown and not as zero.
"""

from __future__ import annotations

import asyncio
import os
import time
from collections import deque
from pathlib import Path
from typing import Any, Optional

from fracspawner import procfs
from fracspawner.jobs.listing import waiting_pids
from fracspawner.server import consumers, open_devices, running_work
from fracspawner.server.activity import Activity
from fracspawner.server.jobs import ServerJobs
from fracspawner.server.kernel_work import KernelWork
from fracspawner.server.processes import LeaseProcesses
from fracspawner.server.tabs import Tabs
from fracspawner.slice import Slice, SliceError, Usage
from fracspawner.units import MIB

SAMPLE_S = 2.0
HISTORY_S = 15 * 60
CHARTED_CONSUMERS = 4

Point = tuple[float, int, int, Optional[float], dict[str, int], dict[str, float]]
"""The clock, MiB used, the peak so far, percent of the card's time (None: no GPU work), the MiB of
the largest consumers by their `key`, and for each consumer that did GPU work since the point
before, the clock at its latest."""


class Monitor:
    def __init__(self, app: Any, gpu: Slice | None, mark: str) -> None:
        self.app = app
        self.gpu = gpu
        self.activity = Activity(0.0)
        self.jobs = ServerJobs(Path(app.root_dir))
        self.tabs = Tabs(self.clock)
        self.history: deque[Point] = deque(maxlen=int(HISTORY_S / SAMPLE_S))
        self.usage: Usage | None = None
        self.problem: str | None = None
        self.has_unmeasured_device = False
        """As the service last said."""
        self._began = time.monotonic()
        self._processes = LeaseProcesses(mark, os.getpid())
        self._kernel_work = KernelWork(app, self.clock, self.activity.saw_busy_kernel)
        self._sampled: tuple[float, Usage] | None = None

    def clock(self) -> float:
        """Seconds since the server started."""
        return time.monotonic() - self._began

    def lease_pids(self) -> set[int]:
        return self._processes.pids()

    def gates(self) -> dict[int, str]:
        """How each process that has asked for an on-demand slice stood at the last reading."""
        gates = self.usage.gate_by_pid if self.usage else {}
        return {pid: state for pid, state in gates.items() if state != "none"}

    def waiting_pids(self) -> list[int]:
        return waiting_pids(self.usage) if self.usage else []

    async def run(self) -> None:
        failed = False
        while True:
            try:
                await self.sample()
            except Exception:
                if not failed:
                    self.app.log.exception("fracspawner: cannot read this server's activity")
                failed = True
            await asyncio.sleep(SAMPLE_S)

    async def sample(self) -> None:
        self.read_gpu()
        await self._record()
        self.read_work()
        cpu_s = await asyncio.to_thread(self._processes.cpu_s)
        self.activity.saw_cpu_total(self.clock(), cpu_s)
        if self.has_unmeasured_device:
            await self._read_possible_work()

    async def _read_possible_work(self) -> None:
        """A program that waits for its device uses no CPU, so it looks like one that is idle."""
        if await self._device_holders():
            self.activity.saw_open_device(self.clock())
        if await self.running_work():
            self.activity.saw_program(self.clock())

    async def _device_holders(self) -> set[int]:
        if not self.has_unmeasured_device:
            return set()
        ours = {process.pid for process in procfs.lineage(os.getpid())}
        return await asyncio.to_thread(open_devices.holders, self.lease_pids() - ours)

    def read_work(self) -> None:
        self._kernel_work.report()
        if self.jobs.any_unfinished or self.waiting_pids():
            self.activity.saw_work_to_come(self.clock())

    def read_gpu(self) -> None:
        if self.gpu is None:
            return
        try:
            usage = self.gpu.usage()
        except SliceError as error:
            if self.problem is None:
                self.app.log.warning("fracspawner: %s", error)
            self.usage, self.problem = None, str(error)
            return
        if usage.last_active_at and usage.last_active_at != (self.usage or Usage()).last_active_at:
            # It happened since the last reading, whatever the wall clock has done meanwhile.
            age_s = min(max(0.0, time.time() - usage.last_active_at), SAMPLE_S)
            self.activity.saw_gpu_work(self.clock() - age_s)
        self.usage, self.problem = usage, None

    async def _record(self) -> None:
        if (usage := self.usage) is None:
            return
        now = self.clock()
        then, before = self._sampled or (now, usage)
        worked_at = {
            pid: now - min(max(0.0, time.time() - at), now - then)
            for pid, at in usage.last_active_by_pid.items()
            if at != before.last_active_by_pid.get(pid)
        }
        known = await consumers.roots(self.app) if usage.bytes_by_pid or worked_at else {}
        largest = consumers.tally(usage.bytes_by_pid, known)[:CHARTED_CONSUMERS]
        worked = {
            consumers.consumer_of(pid, known, self._processes.lineage(pid)).key: round(at, 2)
            for pid, at in sorted(worked_at.items(), key=lambda item: item[1])
        }
        share = None
        if usage.last_active_at != before.last_active_at and now > then:
            share = round(
                min(100.0, max(0.0, 100 * (usage.gpu_s - before.gpu_s) / (now - then))), 1
            )
        held = {each["key"]: each["mib"] for each in largest}
        self.history.append((round(now, 1), usage.used_mib, usage.peak_mib, share, held, worked))
        self._sampled = now, usage

    def heartbeat(self) -> dict[str, Any]:
        self.read_gpu()
        self.read_work()
        now = self.clock()
        beat = {"idle_s": self.activity.idle_s(now), "job_idle_s": self.activity.job_idle_s(now)}
        beat["tab_open"] = self.tabs.any_open
        if usage := self.usage:
            beat |= {
                "gpu_idle_s": self.activity.gpu_idle_s(now),
                "vram_used_mib": usage.used_mib,
                "vram_peak_mib": usage.peak_mib,
                "refusals": min(usage.refusals, 2**31 - 1),
            }
        return beat

    async def running_work(self) -> list[dict[str, Any]]:
        """The kernels, terminals and other programs that are at work, apart from the jobs."""
        await asyncio.to_thread(self._processes.scan)
        await self.jobs.refresh()
        self.read_gpu()
        usage = self.usage or Usage()
        return await running_work.find(
            pids=self.lease_pids(),
            roots=await consumers.roots(self.app),
            busy_kernel_ids=self._kernel_work.busy_ids(),
            gpu_pids={*usage.bytes_by_pid, *usage.parked_by_pid, *await self._device_holders()},
            runner_pids={job.runner_pid for job in self.jobs.latest if job.runner_lives()},
        )

    async def memory(self, lease: dict[str, Any] | None) -> dict[str, Any] | None:
        """The slice's VRAM now. Lab knows the consumers by the keys `holders` and `holder`."""
        self.read_gpu()
        if self.gpu is None or (usage := self.usage) is None:
            return None
        has_consumers = usage.bytes_by_pid or usage.parked_by_pid or usage.refusals
        known = await consumers.roots(self.app) if has_consumers else {}
        # The counters learn of a new size only from a process that uses CUDA. The service knows.
        if lease and lease.get("on_demand"):
            limit_mib = lease["vram_mib"]
        else:
            limit_mib = (usage.limit_bytes or 0) // MIB or self.gpu.limits.vram_mib
        refusal = None
        if last := usage.last_refusal:
            # A script usually dies of its out-of-memory error before anyone asks who it was.
            refused = consumers.consumer_of(last.pid, known, self._processes.lineage(last.pid))
            refusal = {
                "age_s": round(max(0.0, time.time() - last.at), 1),
                "mib": -(-last.size_bytes // MIB),
                "holder": refused.id,
                "kind": refused.kind,
                "name": refused.name,
                "ended": last.pid not in usage.bytes_by_pid,
            }
        return {
            "limit_mib": limit_mib,
            "used_mib": usage.used_mib,
            "peak_mib": usage.peak_mib,
            "unseen_mib": usage.unseen_bytes // MIB,
            "holders": consumers.tally(usage.bytes_by_pid, known),
            "parked": consumers.tally(usage.parked_by_pid, known),
            "refusals": usage.refusals,
            "last_refusal": refusal,
        }
