"""Keeps a server on this machine to its lease's cards, although it can open every card's device."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from fracspawner import slice as slices
from fracspawner.backends.limits import limits_of, whole_cards
from fracspawner.messages.spawner import LeaseGrant
from fracspawner.settings import Settings


def prepare(
    folder: Path, grant: LeaseGrant, settings: Settings, owner: tuple[int, int] | None
) -> None:
    """Make the lease's folder, with the libraries that its server is to load."""
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o755)  # Whatever the hub's umask.
    for path, limits in _slices(folder, grant, settings).items():
        slices.prepare(path, limits, owner=owner)


def environment(
    folder: Path, grant: LeaseGrant, settings: Settings, base: Mapping[str, str]
) -> dict[str, str]:
    """The variables to set on top of `base`."""
    if grant.place and (uuids := whole_cards(grant)):
        return slices.whole_card_variables(grant.place.vendor, uuids)
    variables: dict[str, str] = {}
    for path, limits in _slices(folder, grant, settings).items():
        variables |= slices.environment(path, limits, {**base, **variables})
    return variables


def library(folder: Path, grant: LeaseGrant) -> Path | None:
    """The one that the server must be seen to have loaded."""
    return None if whole_cards(grant) else folder / slices.LIBRARY_NAMES[limits_of(grant).vendor]


def _slices(folder: Path, grant: LeaseGrant, settings: Settings) -> dict[Path, slices.Limits]:
    """By folder, from the outermost to the lease's own.

    A library guards one vendor's driver. So the lease's slice is inside an empty one for the other
    vendor, if the hub has its cards: a variable alone would not outlast a tutorial's first cell.
    """
    if whole_cards(grant):
        return {}
    own = limits_of(grant)
    others = sorted({pool.vendor for pool in settings.pools.values()} - {own.vendor})
    return {folder / f"no-{name}": slices.Limits(vendor=name) for name in others} | {folder: own}
