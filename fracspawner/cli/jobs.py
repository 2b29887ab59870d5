"""`fracspawner jobs`: lists and cancels this server's jobs. It does not need the service."""

from __future__ import annotations

import argparse
import json
import time
from collections.abc import Sequence

from fracspawner.errors import UserError
from fracspawner.jobs import submitting
from fracspawner.jobs.listing import current_jobs, state_in_words
from fracspawner.jobs.records import Job, JobRecords
from fracspawner.jobs.sizes import require_server
from fracspawner.units import format_duration, shown


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [list | cancel JOB...] [--json]"
    parser.add_argument("action", nargs="?", choices=["list", "cancel"], default="list")
    parser.add_argument("jobs", nargs="*", metavar="JOB", help="a job's number")
    parser.add_argument("--json", action="store_true", help="print the jobs as JSON")


def main(args: argparse.Namespace) -> int:
    if (args.action == "cancel") != bool(args.jobs):
        raise UserError("to cancel a job, give its number, as in: fracspawner jobs cancel 3")
    require_server()
    jobs = _cancel(args.jobs) if args.jobs else current_jobs()
    if args.json:
        print(json.dumps([job.shown() for job in jobs], indent=2))
    elif args.jobs:
        print("\n".join(map(_outcome, jobs)))
    else:
        print(_table(jobs) if jobs else "No jobs. Start one with: fracspawner submit -- COMMAND")
    return 0


def _cancel(names: Sequence[str]) -> list[Job]:
    records = JobRecords.of_this_server()
    known = {str(job.number): job.number for job in records.all()}
    if missing := [name for name in names if name not in known]:
        raise UserError(f"there is no job {shown(missing[0])}. `fracspawner jobs` lists them.")
    # The last goes first, so that none of them starts when the one before it ends.
    numbers = sorted({known[name] for name in names}, reverse=True)
    return [submitting.cancel(records, number) for number in numbers][::-1]


def _outcome(job: Job) -> str:
    if job.state == "cancelled":
        return f"Job {job.number} is cancelled."
    if job.is_over:
        return f"Job {job.number} had already ended: {state_in_words(job)}."
    return f"Job {job.number} is being cancelled."


def _table(jobs: Sequence[Job]) -> str:
    heads = ("JOB", "STATE", "TIME", "OUTPUT")
    rows = [_cells(job) for job in jobs]
    widths = [max(len(row[column]) for row in (heads, *rows)) for column in range(len(heads))]

    def line(cells: Sequence[str], name: str) -> str:
        return "  ".join([*map(str.ljust, cells, widths), name])

    lines = [line(heads, "COMMAND")]
    for job in jobs:
        lines.append(line(_cells(job), job.name))
        if job.message:
            lines.append(f"{'':{widths[0]}}  {job.message}")
    return "\n".join(lines)


def _cells(job: Job) -> tuple[str, ...]:
    return str(job.number), state_in_words(job), _time(job), job.output


def _time(job: Job) -> str:
    """Since it started, with any wait for the GPU."""
    until = job.ended if job.is_over else time.time()
    return format_duration(until - job.started) if job.started and until else "-"
