"""What the spawners for one machine share: a slice's folder, and a keeper over the server.

A start succeeds only once the server answers with the slice's library loaded. A lease is released
only once its processes are gone.
"""

from __future__ import annotations

import asyncio
import os
import shutil
import signal
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from traitlets import default

from fracspawner.backends.datasets import DATASETS_VARIABLE
from fracspawner.backends.limits import whole_cards
from fracspawner.backends.local import amd_devices, confinement, keeper, ports, processes
from fracspawner.backends.local.processes import Process
from fracspawner.backends.with_datasets import DatasetsMixin
from fracspawner.errors import UserError
from fracspawner.messages.spawner import LeaseGrant, SpawnerState, Started
from fracspawner.rest import LEASE_VARIABLE
from fracspawner.spawner.refusal import StartFailed

AFTER_GRACE_S = 15
"""How long a keeper may take beyond the grace: for the server's own exit, and the kills."""
_STATE_KEY = "fracspawner_keeper"
_DATASETS = "datasets"


class KeeperMixin(DatasetsMixin):
    def __init__(self, **kwargs: Any) -> None:
        self.keeper: Process | None = None
        self._grace_s = self._admins_port = 0
        super().__init__(**kwargs)

    @default("poll_interval")
    def _poll_often(self) -> int:
        # A server that shuts itself down is charged until the hub notices.
        return 2

    # For each kind of spawner to supply.

    def unix_owner(self) -> tuple[int, int] | None:
        """The uid and gid that the server will have, or None for the hub's own."""
        raise NotImplementedError

    def run_under(self, keeper_command: list[str], grant: LeaseGrant) -> None:
        """Have the launch put these words before its command."""
        raise NotImplementedError

    async def keeper_pid(self) -> int:
        raise NotImplementedError

    def require_devices(self, grant: LeaseGrant, owner: tuple[int, int] | None) -> None:
        """Raise UserError if the server could not open its cards."""
        amd_devices.require_access(amd_devices.of_lease(grant), owner[0] if owner else os.geteuid())

    def early_exit_message(self) -> str:
        """What the user is told when the keeper is gone during a start and left no report."""
        return "The server exited while starting; the hub's log says why"

    # Starting.

    def folder_of(self, lease_id: str) -> Path:
        return self._deployment.run_dir / "leases" / lease_id

    async def apply_grant(self, grant: LeaseGrant) -> None:
        await super().apply_grant(grant)
        self._grace_s, self._admins_port = grant.grace_s, self.port
        folder, has_library = self.folder_of(grant.lease_id), not whole_cards(grant)
        self.run_under(keeper.command(folder, grant.grace_s, has_library=has_library), grant)
        # The launch includes the wait for the server's port.
        self.override(start_timeout=self.start_timeout + self.http_timeout, port=self.port)

    def get_env(self) -> dict[str, Any]:
        if self.grant is None or not self._launching:
            return super().get_env()
        # The last call before the process starts. Some spawners have only just made the account.
        folder, owner = self.folder_of(self.grant.lease_id), self.unix_owner()
        try:
            if not folder.exists():
                self.require_devices(self.grant, owner)
                confinement.prepare(folder, self.grant, self.frac_settings, owner)
                keeper.install(folder, owner)
                self._link_datasets(folder / _DATASETS)
        except (UserError, OSError) as error:
            raise failed(f"The slice could not be set up: {error}") from None
        if self.port != self._admins_port:
            self.port: int = ports.promise(self.grant.lease_id, self.port)
        env = super().get_env()
        if self.course_datasets:
            env[DATASETS_VARIABLE] = str(folder / _DATASETS)
        return env | confinement.environment(folder, self.grant, self.frac_settings, env)

    def _link_datasets(self, links: Path) -> None:
        """A link only names a folder. Its own permissions decide who can read it, or write it."""
        if self.course_datasets:
            links.mkdir()
            links.chmod(0o755)  # Whatever the hub's umask.
        for dataset in self.course_datasets:
            (links / dataset.name).symlink_to(str(dataset.path))

    async def launch(self) -> Any:
        assert self.grant is not None
        folder = self.folder_of(self.grant.lease_id)
        library = confinement.library(folder, self.grant)
        try:
            address = await super().launch()
        except OSError as error:
            raise failed(f"The server could not be started from {folder}: {error}") from None
        self.keeper = Process.find(await self.keeper_pid())
        self.save_state()
        if isinstance(address, str):
            host, port = urlsplit(address).hostname, urlsplit(address).port
        else:
            host, port = address or (self.ip, self.port)
        await self._until_listening(folder, host, port)
        if self.keeper is None or not keeper.Report.read(folder).started:
            raise failed(f"{type(self).__name__} did not run the server in its slice")
        if not (port and library):
            return address
        if await asyncio.to_thread(processes.listens_without, self.keeper, port, library):
            raise failed("The server runs without the slice library: its command drops LD_PRELOAD")
        return address

    async def _until_listening(self, folder: Path, host: str | None, port: int | None) -> None:
        deadline = time.monotonic() + self.http_timeout
        while True:
            alive = self.keeper is not None and self.keeper.alive
            check_report(folder)
            if not alive:
                raise failed(self.early_exit_message())
            if not port or await self._serves(host or "127.0.0.1", port):
                return
            if time.monotonic() > deadline:
                raise failed(f"The server did not answer within {self.http_timeout} seconds")
            await asyncio.sleep(0.1)

    async def _serves(self, host: str, port: int) -> bool:
        """Another program may have taken the port since it was picked, and answer in its place."""
        if self.keeper is None or not await _accepts(host, port):
            return False
        return not await asyncio.to_thread(processes.stranger_listens, self.keeper, port)

    async def describe_processes(self) -> Started:
        return Started(root_pid=self.keeper and self.keeper.pid)

    # Stopping.

    async def poll(self) -> int | None:
        if self.keeper is None or self.lease is None:
            return await super().poll()
        alive = self.keeper.alive
        status = keeper.Report.read(self.folder_of(self.lease.lease_id)).exit_status
        return status if alive else status or 0

    async def terminate(self, now: bool) -> None:
        if self.keeper is None:
            await super().terminate(now)
        else:
            await self._end_keeper(self.keeper, now)

    async def _end_keeper(self, process: Process, now: bool = False) -> bool:
        process.send(signal.SIGQUIT if now else signal.SIGTERM)
        process.send(signal.SIGCONT)
        if await process.ends_within(self._grace_s + AFTER_GRACE_S):
            return True
        # Something under it changed its uid, or is stuck in the driver.
        for stubborn in await asyncio.to_thread(process.descendants):
            if found := Process.find(stubborn.pid):
                found.send(signal.SIGKILL)
        return await process.ends_within(AFTER_GRACE_S)

    async def clean_up(self, lease: SpawnerState) -> bool:
        ports.forget(lease.lease_id)
        process, self.keeper = self.keeper, None
        folder = self.folder_of(lease.lease_id)
        if not folder.exists() and process is None:
            return True
        gone = process is None or await self._end_keeper(process)
        gone = await processes.end_marked(LEASE_VARIABLE, lease.lease_id, self._grace_s) and gone
        if gone:
            await super().poll()  # Lets the wrapped spawner collect its child.
            shutil.rmtree(folder, ignore_errors=True)
        else:
            self.log.error("fracspawner: processes of %s survive SIGKILL", self._log_name)
        return gone

    def get_state(self) -> dict[str, Any]:
        state = super().get_state()
        if process := self.keeper:
            state[_STATE_KEY] = {
                "pid": process.pid,
                "birth": process.birth,
                "grace_s": self._grace_s,
            }
        return state

    def load_state(self, state: dict[str, Any]) -> None:
        super().load_state(state)
        if saved := state.get(_STATE_KEY):
            self.keeper, self._grace_s = Process(saved["pid"], saved["birth"]), saved["grace_s"]


def check_report(folder: Path) -> None:
    """Raise if the keeper says that the start has gone wrong."""
    report = keeper.Report.read(folder)
    if report.failure:
        raise failed(f"The server could not be started: {report.failure}")
    if (status := report.exit_status) is not None:
        raise failed(f"The server exited with status {status}; the hub's log says why")


def failed(what: str) -> StartFailed:
    return StartFailed(f"{what}. Nothing was charged. If it happens again, tell your admin.")


async def _accepts(host: str, port: int) -> bool:
    try:
        async with asyncio.timeout(2):
            _, writer = await asyncio.open_connection(host, port)
    except OSError:
        return False
    writer.close()
    return True
