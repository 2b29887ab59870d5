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
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from fracspawner import procfs
from fracspawner.errors import UserError
from fracspawner.jobs import process_tree
from fracspawner.jobs.records import CUT_OFF, Job, JobRecords
from fracspawner.jobs.sizes import ServerSlice
from fracspawner.rest import ServiceUnavailable

JOB_VARIABLE = "FRACSPAWNER_JOB_ID"
_POLL_S = 0.2
_RETRY_S = 2.0

T = TypeVar("T")


class Runner:
    def __init__(self, records: JobRecords, job: Job) -> None:
        self._records, self._job = records, job
        self._signals = 0
        self._message: str | None = None
        signal.signal(signal.SIGTERM, self._note_signal)

    def run(self) -> None:
        self._wait_for_turn()
        status = None
        if self._begin():
            try:
                with self._in_its_size():
                    status = None if self._signals else self._run_command()
            except UserError as error:
                self._say(str(error))
        self._record_end(status)

    def _note_signal(self, *_: object) -> None:
        self._signals += 1

    def _wait_for_turn(self) -> None:
        earlier = [job for job in self._records.all() if job.number < self._job.number]
        for job in earlier:
            while job.runner_lives() and not self._signals:
                time.sleep(_POLL_S)
        if not self._signals:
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
            if job is None or job.is_over or self._signals:
                return False
            self._job = replace(job, state="running", started=time.time())
            self._records.write(self._job)
        return True

    @contextmanager
    def _in_its_size(self) -> Iterator[None]:
        if (profile := self._job.profile) is None:
            yield
            return
        own = ServerSlice()
        before = self._ask(own.status)
        if before["profile"] == profile or not before.get("on_demand"):
            yield
            return

        def change_back() -> None:
            # If the user has chosen yet another size meanwhile, that stays.
            if own.status()["profile"] == profile:
                own.change(before["on_demand"]["options"])

        try:
            self._ask(lambda: own.change({"profile": profile, "course": before["course"]}))
            yield
        finally:
            try:
                self._ask(change_back, signals_borne=self._signals if self._cancel_asked() else 0)
            except UserError as error:
                self._say(f"The slice was not changed back to {before['profile_name']}. {error}")

    def _ask(self, request: Callable[[], T], signals_borne: int = 0) -> T:
        """Repeats a request while the service is unavailable, until a further signal comes."""
        while True:
            try:
                return request()
            except ServiceUnavailable:
                if self._signals > signals_borne:
                    raise UserError("The fracspawner service is not answering.") from None
                time.sleep(_RETRY_S)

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
        while command.poll() is None and not (self._signals and self._cancel_asked()):
            time.sleep(_POLL_S)
            _reap_orphans(command.pid)
        # When the server stops, the command may have had its signal a moment before this process.
        time.sleep(_POLL_S)
        if not self._signals or self._cancel_asked():
            process_tree.end(lambda: process_tree.descendants(self._runners()))
        code = command.wait()
        return code if code >= 0 else 128 - code

    def _cancel_asked(self) -> bool:
        job = self._records.get(self._job.number)
        return job is not None and job.cancel_asked

    def _say(self, message: str) -> None:
        self._message = message
        with suppress(OSError):
            print(f"fracspawner: {message}", file=sys.stderr, flush=True)

    def _record_end(self, status: int | None) -> None:
        with self._records.locked():
            job = self._records.get(self._job.number)
            if job is None or job.is_over:
                return
            verdict: dict[str, Any] = {"state": "done" if status == 0 else "failed"}
            if job.cancel_asked:
                verdict = {"state": "cancelled"}
            elif self._signals:
                verdict = {"state": "failed", "cut_off": True}
                self._say(CUT_OFF)
            elif status and job.is_notebook:
                self._message = _last_line(self._records.notebook_log(job.number))
            verdict |= {"ended": time.time(), "exit_status": status, "message": self._message}
            self._records.write(replace(job, **verdict))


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
