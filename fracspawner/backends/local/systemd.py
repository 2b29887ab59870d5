"""Slices for servers that are systemd units, as in The Littlest JupyterHub.

The keeper is the unit's main process and gives the notice; the unit's cgroup catches what is left.
"""

from __future__ import annotations

import asyncio
from typing import Any

from systemdspawner import SystemdSpawner, systemd

from fracspawner.backends.local import amd_devices
from fracspawner.backends.local.spawner import account
from fracspawner.backends.local.under_keeper import AFTER_GRACE_S, KeeperMixin, check_report, failed
from fracspawner.errors import UserError
from fracspawner.messages.spawner import LeaseGrant, SpawnerState, Started


class FracSystemdSpawner(KeeperMixin, SystemdSpawner):
    def unix_owner(self) -> tuple[int, int]:
        return account(self._expand_user_vars(self.username_template))

    def run_under(self, keeper_command: list[str], grant: LeaseGrant) -> None:
        stopping = {"KillMode": "mixed", "TimeoutStopSec": str(grant.grace_s + AFTER_GRACE_S)}
        self.override(
            cmd=[*keeper_command, *self.cmd],
            unit_extra_properties={**self.unit_extra_properties, **stopping, **self._groups(grant)},
            isolate_devices=self.isolate_devices and grant.place is None,
        )
        if self.readonly_paths:
            folder = str(self.folder_of(grant.lease_id))
            self.override(readwrite_paths=[*(self.readwrite_paths or []), folder])
        if datasets := [_literal(str(dataset.path)) for dataset in self.course_datasets]:
            self.override(readonly_paths=[*(self.readonly_paths or []), *datasets])

    def _groups(self, grant: LeaseGrant) -> dict[str, str]:
        """The unit gets the groups of an AMD card's devices, so accounts need not be in them."""
        try:
            groups = amd_devices.groups(amd_devices.of_lease(grant))
        except UserError as error:
            raise failed(f"The slice could not be set up: {error}") from None
        if not groups:
            return {}
        theirs = self.unit_extra_properties.get("SupplementaryGroups") or []
        words = [theirs] if isinstance(theirs, str) else theirs
        return {"SupplementaryGroups": " ".join([*words, *groups])}

    def require_devices(self, grant: LeaseGrant, owner: tuple[int, int] | None) -> None:
        """`run_under` has seen to that."""

    async def keeper_pid(self) -> int:
        return int(await self._unit_property("MainPID") or 0)

    def early_exit_message(self) -> str:
        # systemd calls a unit active as soon as it has forked. So a unit that cannot start may be
        # noticed by `launch` below or by the wait for its port, and both must say the same.
        return f"The unit {self.unit_name} failed; its journal says why"

    async def describe_processes(self) -> Started:
        cgroup = await self._unit_property("ControlGroup")
        return Started(root_pid=self.keeper and self.keeper.pid, cgroup=cgroup or None)

    async def _unit_property(self, name: str) -> str:
        systemctl = await asyncio.create_subprocess_exec(
            *("systemctl", "show", f"--property={name}", "--value", "--", self.unit_name),
            stdout=asyncio.subprocess.PIPE,
        )
        return (await systemctl.communicate())[0].decode().strip()

    async def launch(self) -> Any:
        # SystemdSpawner waits out `start_timeout` in silence for a unit that has already failed.
        assert self.lease is not None
        folder = self.folder_of(self.lease.lease_id)
        launch = asyncio.ensure_future(super().launch())
        try:
            while not (await asyncio.wait([launch], timeout=1))[0]:
                check_report(folder)
                # The folder is made after an earlier run's failure has been cleared.
                if folder.exists() and await systemd.service_failed(self.unit_name):
                    check_report(folder)
                    raise failed(self.early_exit_message())
            return launch.result()
        finally:
            launch.cancel()

    async def clean_up(self, lease: SpawnerState) -> bool:
        launched = self.folder_of(lease.lease_id).exists()
        gone = await super().clean_up(lease)
        if launched and await systemd.service_running(self.unit_name):
            await systemd.stop_service(self.unit_name)
        return gone


def _literal(path: str) -> str:
    """SystemdSpawner fills in what is between braces, and systemd then splits at spaces."""
    quoted = path.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{quoted}"'.replace("{", "{{").replace("}", "}}")
