"""Makes jobs and cancels them. Each call may be repeated, and raises Refused with a sentence.

A job exists once its record does. A runner that finds no record of its own leaves, so a submitter
that is killed halfway runs nothing.
"""

from __future__ import annotations

import itertools
import json
import os
import re
import secrets
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from fracspawner import procfs
from fracspawner.errors import Refused
from fracspawner.jobs.process_tree import GRACE_S
from fracspawner.jobs.records import Job, JobRecords, this_lease

MOST_UNFINISHED = 25
"""Each has a runner, which takes about 13 MiB of the server's RAM."""
KEPT_FINISHED = 20
_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")
_LONGEST_NAME = 200


def submit_command(records: JobRecords, command: Sequence[str], profile: str | None = None) -> Job:
    """The job has this process's directory and environment."""
    try:
        directory = Path.cwd()
    except FileNotFoundError:
        raise Refused("no_directory", "The directory that you are in has been deleted.") from None

    def describe(number: int) -> Job:
        try:
            output = _create(directory, f"job-{number}", ".log", b"")
        except OSError:
            output = _create(Path.home(), f"job-{number}", ".log", b"")
        job = _new_job(number, shlex.join(command), command, directory, output)
        return replace(job, profile=profile)

    return _submit(records, describe)


def submit_notebook(records: JobRecords, path: Path, job_id: object = None) -> Job:
    """The job executes a copy of the notebook as it is now, in a new file beside it."""
    if job_id is not None and not (isinstance(job_id, str) and _ID.fullmatch(job_id)):
        raise Refused("bad_id", "A job's id must be 1 to 64 letters, digits, - and _.")

    def describe(number: int) -> Job:
        copy = _create(path.parent, f"{path.stem}.job-{number}", ".ipynb", _without_outputs(path))
        command = [sys.executable, "-m", "fracspawner.jobs.notebook", str(copy)]
        # The kernel starts beside the notebook. There, a user's random.py would shadow Python's.
        return replace(_new_job(number, path.name, command, Path("/"), copy), is_notebook=True)

    return _submit(records, describe, job_id)


def cancel(records: JobRecords, number: int) -> Job:
    """Gives the job once its processes have gone, or as it is if that takes unusually long."""
    with records.locked():
        if (job := records.get(number)) is None:
            raise Refused("no_such_job", f"There is no job {number}.", 404)
        if job.is_over:
            return job
        job = replace(job, cancel_asked=True)
        if job.state == "queued":
            job = replace(job, state="cancelled", ended=time.time())
        # The record comes first, since it tells the runner what the signal means.
        records.write(job)
        with suppress(ProcessLookupError):
            os.kill(job.runner_pid, signal.SIGTERM)
    give_up_at = time.monotonic() + 3 * GRACE_S
    while not job.is_over and time.monotonic() < give_up_at:
        time.sleep(0.05)
        job = records.get(number) or job
    return job


def _submit(records: JobRecords, describe: Callable[[int], Job], job_id: str | None = None) -> Job:
    with records.locked():
        jobs = records.all()
        if repeated := next((job for job in jobs if job.id == job_id), None):
            return repeated
        finished = [job for job in jobs if job.is_over]
        if len(jobs) - len(finished) >= MOST_UNFINISHED:
            message = f"This server has {MOST_UNFINISHED} unfinished jobs. Wait, or cancel one."
            raise Refused("too_many_jobs", message, 409)
        job = describe(max(records.numbers(), default=0) + 1)
        job = _with_runner(records, replace(job, id=job_id or job.id))
        records.write(job)
        for old in finished[:-KEPT_FINISHED]:
            records.remove(old.number)
    return job


def _new_job(number: int, name: str, command: Sequence[str], directory: Path, output: Path) -> Job:
    return Job(
        id=secrets.token_hex(8),
        number=number,
        name="".join(each if each.isprintable() else " " for each in name[:_LONGEST_NAME]),
        command=list(command),
        directory=str(directory),
        output=str(output),
        lease_id=this_lease(),
        submitted=time.time(),
    )


def _with_runner(records: JobRecords, job: Job) -> Job:
    """The runner inherits the environment, so that the secrets in it are never written down."""
    log = records.notebook_log(job.number) if job.is_notebook else Path(job.output)
    with log.open("ab") as output:
        runner = subprocess.Popen(
            [sys.executable, "-m", "fracspawner.jobs.runner", str(records.folder), str(job.number)],
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    process = procfs.stat(runner.pid)
    threading.Thread(target=runner.wait, daemon=True).start()
    start_tick = process.start_tick if process else 0
    return replace(job, runner_pid=runner.pid, runner_start_tick=start_tick)


def _create(folder: Path, stem: str, suffix: str, content: bytes) -> Path:
    """A new file, with a count added to its name if that is taken."""
    counts = itertools.count(2)
    path = folder / f"{stem}{suffix}"
    while True:
        try:
            with path.open("xb") as file:
                file.write(content)
            return path
        except FileExistsError:
            path = folder / f"{stem}-{next(counts)}{suffix}"


def _without_outputs(path: Path) -> bytes:
    """Old outputs in the copy would pass for the job's."""
    try:
        notebook = json.loads(path.read_bytes())
        for cell in notebook["cells"]:
            if cell["cell_type"] == "code":
                cell.update(outputs=[], execution_count=None)
    except OSError as error:
        raise Refused("no_notebook", f"Cannot read {path.name}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError):
        raise Refused("no_notebook", f"{path.name} is not a notebook.") from None
    return json.dumps(notebook, indent=1).encode()
