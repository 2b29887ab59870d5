"""A lease's folder on the machine, which its container mounts read-only.

It holds what a pod's init container brings, and the keeper.
"""

from __future__ import annotations

import shutil
from dataclasses import replace
from pathlib import Path

from fracspawner.backends.limits import limits_of, whole_cards
from fracspawner.backends.local.keeper import built_keeper
from fracspawner.container.init import fill
from fracspawner.messages.spawner import LeaseGrant

KEEPER_NAME = "keeper"
AGENTS_DIR = "/run/fracspawner-agents"
"""Where a container mounts the folder of the agents' sockets."""


def folder_of(run_dir: Path, lease_id: str) -> Path:
    return run_dir / "containers" / lease_id


def has_slice(grant: LeaseGrant) -> bool:
    """Whether its container loads the library."""
    return grant.place is not None and not whole_cards(grant)


def agent_socket(grant: LeaseGrant) -> Path | None:
    """On the machine. None for a profile with no slice."""
    address = grant.place and grant.place.agent_address
    return Path(address.removeprefix("unix:")) if address else None


def prepare(folder: Path, grant: LeaseGrant) -> None:
    """Any user ID in the container can read the folder, and no other account on the machine can."""
    limits = limits_of(grant) if has_slice(grant) else None
    if limits and (socket := agent_socket(grant)):
        limits = replace(limits, agent_address=f"unix:{AGENTS_DIR}/{socket.name}")
    folder.parent.mkdir(mode=0o700, exist_ok=True)
    fill(folder, limits)
    shutil.copyfile(built_keeper(), folder / KEEPER_NAME)
    (folder / KEEPER_NAME).chmod(0o555)
    for path in (folder, *folder.rglob("*")):  # Whatever the hub's umask.
        path.chmod(path.stat().st_mode | (0o555 if path.is_dir() else 0o444))
