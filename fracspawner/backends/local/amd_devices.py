"""The device files through which a server reaches AMD cards, and who may open them."""

from __future__ import annotations

import grp
import os
import pwd
import stat
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fracspawner.backends.limits import cards_of
from fracspawner.errors import UserError
from fracspawner.gpu import kfd
from fracspawner.messages.spawner import LeaseGrant

_OTHERS = stat.S_IROTH | stat.S_IWOTH


@dataclass(frozen=True)
class DeviceFile:
    path: str
    """Where AMD's runtime looks for it."""
    on_machine: Path
    group: int | None
    """The group that a user must be in to open it, usually `render`. None if anyone can."""


def of_lease(grant: LeaseGrant) -> list[DeviceFile]:
    """Empty unless the lease has AMD cards. Raises UserError if one of them is not there."""
    if grant.place is None or grant.place.vendor != "amd":
        return []
    try:
        nodes = {card.uuid: card.render_node for card in kfd.cards()}
        if missing := [uuid for uuid in cards_of(grant) if uuid not in nodes]:
            raise UserError(f"this machine has no AMD card {missing[0]}")
        return [_device(path) for path in (kfd.KFD_DEVICE, *(nodes[x] for x in cards_of(grant)))]
    except (kfd.KfdError, OSError) as error:
        raise UserError(f"the AMD card's devices cannot be found: {error}") from None


def _device(path: str) -> DeviceFile:
    found = (on_machine := kfd.on_machine(path)).stat()
    # Root's group is never handed out: it opens far more than a card.
    needs_group = found.st_mode & _OTHERS != _OTHERS and found.st_gid != 0
    return DeviceFile(path, on_machine, found.st_gid if needs_group else None)


def groups(devices: Sequence[DeviceFile]) -> list[str]:
    """By number, since a container or a unit may not know the name."""
    return sorted({str(device.group) for device in devices if device.group is not None})


def require_access(devices: Sequence[DeviceFile], uid: int) -> None:
    """Raises UserError if this account is seen to lack a device's group. Its user would otherwise
    pay for a card that no program finds."""
    with suppress(KeyError):  # An account or a group with no name cannot be judged.
        account = pwd.getpwuid(uid)
        own = os.getgrouplist(account.pw_name, account.pw_gid)
        for device in devices if uid else ():
            if device.group is not None and device.group not in own and not _has_acl(device):
                raise UserError(
                    f"the account {account.pw_name} cannot open {device.path}. An admin must add "
                    f"it to the group {grp.getgrgid(device.group).gr_name}"
                )


def _has_acl(device: DeviceFile) -> bool:
    """A desktop's login, for one, gives its user the cards that way."""
    with suppress(OSError):
        return "system.posix_acl_access" in os.listxattr(device.on_machine)
    return False
