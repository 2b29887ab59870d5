"""Slices for servers that are plain processes on the hub's machine."""

from __future__ import annotations

import os
import pwd
import subprocess

from jupyterhub.spawner import LocalProcessSpawner

from fracspawner.backends.local.under_keeper import KeeperMixin
from fracspawner.messages.spawner import LeaseGrant
from fracspawner.spawner.refusal import StartFailed


class FracSpawner(KeeperMixin, LocalProcessSpawner):
    def unix_owner(self) -> tuple[int, int] | None:
        if type(self).make_preexec_fn is LocalProcessSpawner.make_preexec_fn:
            return account(self.user.name)
        # A subclass decides who the server is only as it starts, so start something small that way.
        printed = subprocess.check_output(
            ["/bin/sh", "-c", "id -u && id -g"],
            env={"PATH": os.defpath},
            preexec_fn=self.make_preexec_fn(self.user.name),
        )
        uid, gid = map(int, printed.split()[-2:])
        return None if uid == os.geteuid() else (uid, gid)

    def run_under(self, keeper_command: list[str], grant: LeaseGrant) -> None:
        name = "shell_cmd" if self.shell_cmd else "cmd"
        self.override(**{name: [*keeper_command, *getattr(self, name)]})

    async def keeper_pid(self) -> int:
        return int(self.pid)


def account(name: str) -> tuple[int, int]:
    try:
        entry = pwd.getpwnam(name)
    except KeyError:
        message = f"This machine has no Unix account {name!r}. Ask your admin to add it."
        raise StartFailed(message) from None
    return entry.pw_uid, entry.pw_gid
