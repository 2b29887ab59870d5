"""Looks after one job: `python -m fracspawner.jobs.runner FOLDER NUMBER`.

It waits for the runners of earlier jobs to leave, runs the command, ends whatever that leaves
behind, and records how it went. SIGTERM means that the job is cancelled if its record says so, and
otherwise that the server is stopping. Then every process has had the signal, and the job keeps the
server's whole grace period.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from fracspawner import procfs
from fracspawner.errors import UserError
from fracspawner.jobs import process_tree
from fracspawner.jobs.records import CUT_OFF, Job, JobRecords, State
from fracspawner.jobs.sizes import ServerSlice

JOB_VARIABLE = "FRACSPAWNER_JOB_ID"
_POLL_S = 0.2


class Runner:
    def __init__(self, records: JobRecords, job: Job) -> None:
        self._records, self._job = records, job
        self._signalled = False
        signal.signal(signal.SIGTERM, self._note_signal)

    def run(self) -> None:
        self._wait_for_turn()
        # The end is recorded before the size is changed back, which may have to wait.
        with ExitStack() as size:
            try:
                if self._job.profile and not self._signalled:
                    size.enter_context(ServerSlice().resized(self._job.profile, self))
                status = self._run_command() if self._begin() else None
            except UserError as error:
                self.say(str(error))
                self._record_end(None, str(error))
            else:
                self._record_end(status)

    def job_is_ending(self) -> bool:
        return self._signalled

    def server_is_stopping(self) -> bool:
        return self._signalled and not self._cancel_asked()

    def say(self, message: str) -> None:
        """In the job's output."""
        with suppress(OSError):
            print(f"fracspawner: {message}", file=sys.stderr, flush=True)

    def _note_signal(self, *_: object) -> None:
        self._signalled = True

    def _wait_for_turn(self) -> None:
        earlier = [job for job in self._records.all() if job.number < self._job.number]
        for job in earlier:
            while job.runner_lives() and not self._signalled:
                time.sleep(_POLL_S)
        if not self._signalled:
            # A runner that was killed could not end its job's processes.
            marks = [
                f"{JOB_VARIABLE}={job.id}" for job in earlier if job.lease_id == self._job.lease_id
            ]
            process_tree.end(lambda: self._marked(marks))

    def _marked(self, marks: list[str]) -> list[int]:
        wanted, runners = set(map(os.fsencode, marks)), self._runners()
        others = [pid for pid in procfs.pids() if pid not in runners] if wanted else []
        return [pid for pid in others if wanted & set(procfs.read(pid, "environ").split(b"\0"))]

    def _runners(self) -> set[int]:
        """A job may submit others, whose runners are then among its processes."""
        return {job.runner_pid for job in self._records.all() if job.runner_lives()}

    def _begin(self) -> bool:
        with self._records.locked():
            job = self._records.get(self._job.number)
            if job is None or job.is_over or self._signalled:
                return False
            self._job = replace(job, state="running", started=time.time())
            self._records.write(self._job)
        return True

    def _run_command(self) -> int:
        job = self._job
        process_tree.adopt_orphans()
        try:
            command = subprocess.Popen(
                job.command,
                cwd=job.directory,
                env={"PYTHONUNBUFFERED": "1", **os.environ, JOB_VARIABLE: job.id},
                # With a group of its own, its `kill 0` does not reach the runner.
                start_new_session=True,
                preexec_fn=process_tree.die_with_parent,
            )
        except OSError as error:
            raise UserError(f"Cannot run it: {error.filename}: {error.strerror}.") from None
        while command.poll() is None and not (self._signalled and self._cancel_asked()):
            time.sleep(_POLL_S)
            _reap_orphans(command.pid)
        # When the server stops, the command may have had its signal a moment before this process.
        time.sleep(_POLL_S)
        if not self.server_is_stopping():
            process_tree.end(lambda: process_tree.descendants(self._runners()))
        code = command.wait()
        return code if code >= 0 else 128 - code

    def _cancel_asked(self) -> bool:
        job = self._records.get(self._job.number)
        return job is not None and job.cancel_asked

    def _record_end(self, status: int | None, message: str | None = None) -> None:
        with self._records.locked():
            job = self._records.get(self._job.number)
            if job is None or job.is_over:
                return
            state: State = "done" if status == 0 else "failed"
            if job.cancel_asked:
                state, message = "cancelled", None
            elif self._signalled:
                job, state, message = replace(job, cut_off=True), "failed", CUT_OFF
                self.say(CUT_OFF)
            elif status and job.is_notebook:
                message = _last_line(self._records.notebook_log(job.number))
            job = replace(job, state=state, ended=time.time(), exit_status=status, message=message)
            self._records.write(job)


def _reap_orphans(command_pid: int) -> None:
    """Collects adopted processes that have ended, and leaves the command's status to its Popen."""
    while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        if ended.si_pid == command_pid:
            return
        os.waitpid(ended.si_pid, 0)


def _last_line(path: Path) -> str | None:
    try:
        return path.read_text(errors="replace").strip().rpartition("\n")[2][:300] or None
    except OSError:
        return None


def main(folder: str, number: str) -> None:
    records = JobRecords(Path(folder))
    # The submitter holds the lock until it has written the record.
    with records.locked():
        job = records.get(int(number))
    if job is not None and job.runner_pid == os.getpid():
        Runner(records, job).run()


if __name__ == "__main__":
    main(*sys.argv[1:])
