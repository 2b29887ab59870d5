"""This server's jobs, for the view and the routes. The home may be slow, so threads read it."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fracspawner.errors import Refused
from fracspawner.jobs import submitting
from fracspawner.jobs.records import Job, JobRecords, with_waits
from fracspawner.threads import in_daemon_thread
from fracspawner.units import shown


class ServerJobs:
    def __init__(self, root: Path) -> None:
        self._root, self._real_root = root, root.resolve()
        self._records = JobRecords.of_this_server()
        self._one_at_a_time = asyncio.Lock()
        self.latest: list[Job] = []
        """As `refresh` last found them."""

    @property
    def any_unfinished(self) -> bool:
        return not all(job.is_over for job in self.latest)

    async def refresh(self) -> None:
        async with self._one_at_a_time:
            self.latest = await in_daemon_thread(self._records.all)

    def listed(self, waiting_pids: Iterable[int]) -> list[dict[str, Any]]:
        return [self._shown(job) for job in with_waits(self.latest, waiting_pids)]

    async def submit(self, notebook: object, job_id: object) -> dict[str, Any]:
        path = self._notebook_path(notebook)
        job = await in_daemon_thread(submitting.submit_notebook, self._records, path, job_id)
        await self.refresh()
        return self._shown(job)

    async def cancel(self, job_id: str) -> dict[str, Any]:
        await self.refresh()
        if (job := next((each for each in self.latest if each.id == job_id), None)) is None:
            raise Refused("no_such_job", f"There is no job {shown(job_id)}.", 404)
        job = await in_daemon_thread(submitting.cancel, self._records, job.number)
        await self.refresh()
        return self._shown(job)

    def _notebook_path(self, notebook: object) -> Path:
        if isinstance(notebook, str) and notebook.endswith(".ipynb") and _can_be_path(notebook):
            path = Path(os.path.normpath(self._root / notebook.lstrip("/")))
            if path.is_relative_to(self._root):
                return path
        raise Refused("no_notebook", f"{shown(notebook)} is not a notebook of this server.")

    def _shown(self, job: Job) -> dict[str, Any]:
        return {**job.shown(), "output": self._lab_path(Path(job.output))}

    def _lab_path(self, path: Path) -> str | None:
        """None outside the root, and in a hidden folder, which Jupyter does not serve."""
        # A command knows its directory by the path with no links in it.
        for root in (self._root, self._real_root):
            if path.is_relative_to(root):
                relative = path.relative_to(root)
                hidden = any(part.startswith(".") for part in relative.parts)
                return None if hidden else str(relative)
        return None


def _can_be_path(text: str) -> bool:
    try:
        return b"\0" not in os.fsencode(text)
    except UnicodeError:
        return False
