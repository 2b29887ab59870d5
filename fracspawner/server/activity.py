"""When a server was last active. No I/O; every time is given, on one monotonic clock.

Activity is GPU work, a wait for the GPU, a busy kernel, an unfinished job, more than half a core of
CPU, or a person's input. Holding VRAM, an open tab and polling are not activity. Where the device
is not measured, any running program is activity too, and so is having the device open.
"""

from __future__ import annotations

from collections import deque

CPU_CORES = 0.5
CPU_WINDOW_S = 6.0
"""Load is averaged over this long, so that a periodic blip keeps nothing alive."""


class Activity:
    def __init__(self, now: float) -> None:
        self._input_at = self._job_at = self._gpu_at = self._device_open_at = now
        self._cpu: deque[tuple[float, float]] = deque()

    def saw_input(self, at: float) -> None:
        self._input_at = max(self._input_at, at)

    def saw_busy_kernel(self, at: float) -> None:
        self._job_at = max(self._job_at, at)

    def saw_work_to_come(self, at: float) -> None:
        """A process waits for the GPU, or a job is unfinished."""
        self._job_at = max(self._job_at, at)

    def saw_program(self, at: float) -> None:
        self._job_at = max(self._job_at, at)

    def saw_open_device(self, at: float) -> None:
        """It is no job: a notebook keeps its device open after its last cell."""
        self._device_open_at = max(self._device_open_at, at)

    def saw_gpu_work(self, at: float) -> None:
        self._gpu_at = max(self._gpu_at, at)

    def saw_cpu_total(self, now: float, cpu_s: float) -> None:
        if self._cpu and cpu_s < self._cpu[-1][1]:
            # A process ended with no parent of ours to inherit its CPU time, so the total fell.
            lost_s = self._cpu[-1][1] - cpu_s
            self._cpu = deque((at, total_s - lost_s) for at, total_s in self._cpu)
        self._cpu.append((now, cpu_s))
        while len(self._cpu) > 1 and now - self._cpu[1][0] >= CPU_WINDOW_S:
            self._cpu.popleft()
        then, then_cpu_s = self._cpu[0]
        if cpu_s - then_cpu_s > CPU_CORES * max(now - then, CPU_WINDOW_S):
            self._job_at = max(self._job_at, now)

    def gpu_idle_s(self, now: float) -> float:
        return max(0.0, now - self._gpu_at)

    def job_idle_s(self, now: float) -> float:
        return max(0.0, now - max(self._job_at, self._gpu_at))

    def idle_s(self, now: float) -> float:
        return max(0.0, now - max(self._job_at, self._gpu_at, self._input_at, self._device_open_at))
