"""This server's jobs as they stand, for the commands."""

from __future__ import annotations

from contextlib import suppress

from fracspawner import slice as slices
from fracspawner.jobs.records import Job, JobRecords, with_waits


def waiting_pids(usage: slices.Usage) -> list[int]:
    """The processes that wait for the GPU: for their first context, or to wake."""
    return [pid for pid, state in usage.gate_by_pid.items() if state in ("wants", "wakes")]


def current_jobs() -> list[Job]:
    jobs = JobRecords.of_this_server().all()
    with suppress(slices.SliceError):
        if own := slices.current():
            return with_waits(jobs, waiting_pids(own.usage()))
    return jobs


def state_in_words(job: Job) -> str:
    if job.cut_off:
        return "cut off"
    if job.state == "failed" and job.exit_status:
        return f"failed with status {job.exit_status}"
    return "waiting for the GPU" if job.state == "waiting" else job.state
