"""One server's jobs, as a file for each in the home.

A record is replaced whole, and only under the lock. Reading takes no lock and changes nothing. A
job whose runner has gone is never read as queued or running, whatever its record says.
"""

from __future__ import annotations

import fcntl
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

from fracspawner import procfs
from fracspawner.errors import Refused
from fracspawner.files import replace_file
from fracspawner.rest import LEASE_VARIABLE

State = Literal["queued", "waiting", "running", "done", "failed", "cancelled"]
"""`waiting`, for the GPU, is never recorded: `with_waits` finds it."""

CUT_OFF = "It was cut off when its server stopped."
_RUNNER_KILLED = "The process that looked after it was killed."
_SHOWN = ("id", "number", "name", "state", "submitted", "started", "ended", "exit_status", "output")


@dataclass(frozen=True)
class Job:
    id: str
    number: int
    """Its place in the order, and what commands call it."""
    name: str
    command: list[str]
    directory: str
    output: str
    """The log, or the executed notebook."""
    lease_id: str
    """Tells this run of the server from earlier ones."""
    submitted: float
    runner_pid: int = 0
    runner_start_tick: int = 0
    is_notebook: bool = False
    profile: str | None = None
    state: State = "queued"
    started: float | None = None
    ended: float | None = None
    exit_status: int | None = None
    message: str | None = None
    """Why it failed, where the exit status does not say."""
    cut_off: bool = False
    cancel_asked: bool = False

    @property
    def is_over(self) -> bool:
        return self.state in ("done", "failed", "cancelled")

    def runner_lives(self) -> bool:
        if self.lease_id != this_lease() or (runner := procfs.stat(self.runner_pid)) is None:
            return False
        return runner.start_tick == self.runner_start_tick and not runner.has_ended

    def shown(self) -> dict[str, Any]:
        """The fields that Lab and `--json` give."""
        return {name: getattr(self, name) for name in (*_SHOWN, "cut_off", "message")}


def this_lease() -> str:
    return os.environ.get(LEASE_VARIABLE, "")


def with_waits(jobs: Iterable[Job], waiting_pids: Iterable[int]) -> list[Job]:
    """The jobs, with `waiting` for one that has a process among those that wait for the GPU."""
    ancestors = {process.pid for pid in waiting_pids for process in procfs.lineage(pid)}
    return [
        replace(job, state="waiting")
        if job.state == "running" and job.runner_pid in ancestors
        else job
        for job in jobs
    ]


class JobRecords:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._over: dict[tuple[int, int], Job] = {}
        """Jobs that can no longer change, by their number and their file's time."""

    @classmethod
    def of_this_server(cls) -> JobRecords:
        """Named after the user and the server, since several servers may share a home."""
        names = (os.environ.get(f"JUPYTERHUB_{part}", "") for part in ("USER", "SERVER_NAME"))
        name = "@".join(quote(name, safe="") for name in names)
        return cls(Path(os.path.expanduser("~"), ".local/share/fracspawner/jobs", name))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Raises Refused if a file cannot be written, in the block too."""
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(self.folder / "lock", "a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                yield
        except OSError as error:
            where = error.filename or self.folder
            raise Refused("cannot_write", f"Cannot write {where}: {error.strerror}.", 409) from None

    def all(self) -> list[Job]:
        """Oldest first. A record that cannot be read is left out."""
        found = {}
        for number in self.numbers():
            with suppress(OSError):
                key = number, self._path(number).stat().st_mtime_ns
                if job := self._over.get(key) or self.get(number):
                    found[key] = job
        self._over = {key: job for key, job in found.items() if job.is_over}
        return list(found.values())

    def numbers(self) -> list[int]:
        try:
            names = [name.partition(".") for name in os.listdir(self.folder)]
        except OSError:
            return []
        return sorted(int(stem) for stem, _, kind in names if stem.isdecimal() and kind == "json")

    def get(self, number: int) -> Job | None:
        job = self._read(number)
        if job is None or job.is_over or job.runner_lives():
            return job
        # The runner may have recorded the end and left, just after the first reading.
        job = self._read(number)
        if job is None or job.is_over:
            return job
        if job.cancel_asked:
            return replace(job, state="cancelled")
        cut_off = job.lease_id != this_lease()
        message = CUT_OFF if cut_off else _RUNNER_KILLED
        return replace(job, state="failed", cut_off=cut_off, message=message)

    def write(self, job: Job) -> None:
        replace_file(self._path(job.number), json.dumps(asdict(job)).encode(), 0o600)

    def remove(self, number: int) -> None:
        self.notebook_log(number).unlink(missing_ok=True)
        self._path(number).unlink(missing_ok=True)

    def notebook_log(self, number: int) -> Path:
        """What is printed while a notebook is executed, outside its cells."""
        return self.folder / f"{number}.log"

    def _path(self, number: int) -> Path:
        return self.folder / f"{number}.json"

    def _read(self, number: int) -> Job | None:
        try:
            values = json.loads(self._path(number).read_bytes())
            return Job(**{f.name: values[f.name] for f in fields(Job) if f.name in values})
        except (OSError, ValueError, TypeError):
            return None
