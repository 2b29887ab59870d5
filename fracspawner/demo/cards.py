"""The demo's cards: the machine's own if it has any, and otherwise simulated ones."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import uuid
from pathlib import Path

from fracspawner import simulator
from fracspawner.errors import UserError
from fracspawner.settings import Pool, Settings
from fracspawner.simulator.rocm import VERSION as ROCM_VERSION

_CARDS_IN_A_POOL = 2
_MOST_IN_A_POOL = 16
_DEVICES = {"nvidia": "/dev/nvidia0", "amd": "/dev/kfd"}


def real(settings: Settings) -> list[str]:
    """The names of the machine's cards, of the pools' vendors. No driver is loaded here."""
    lister = [sys.executable, "-m", "fracspawner.agent", "--list"]
    listed = subprocess.run(lister, capture_output=True, text=True)
    vendors = {pool.vendor for pool in settings.pools.values()}
    found = [card for card in json.loads(listed.stdout or "[]") if card["vendor"] in vendors]
    names = [card["model"] for card in found]
    if not names and any(os.path.exists(_DEVICES[vendor]) for vendor in vendors):
        print(
            f"This machine's cards cannot be read, so they are simulated. {listed.stderr.strip()}"
        )
    if names and not any(_fits(card, pool) for card in found for pool in settings.pools.values()):
        raise UserError(
            f"no pool's model matches this machine's cards ({', '.join(sorted(set(names)))}). "
            "Change the model, or add --simulate."
        )
    return names


def _fits(card: dict[str, str], pool: Pool) -> bool:
    return (
        card["vendor"] == pool.vendor and (pool.model or "").casefold() in card["model"].casefold()
    )


def has_amd(settings: Settings) -> bool:
    return any(pool.vendor == "amd" for pool in settings.pools.values())


def simulate(
    settings: Settings, folder: Path, identity: str, rocm: Path | None = None
) -> simulator.Machine:
    """The cards that the pools describe. The same `identity` gives the same UUIDs again.

    `rocm` holds AMD's runtime, without which no program finds an AMD card.
    """
    cards = [
        _card(pool, uuid.uuid5(uuid.NAMESPACE_URL, ascii((identity, name, index))))
        for name, pool in settings.pools.items()
        for index in range(_count(pool))
    ]
    return simulator.create(folder, cards, rocm=rocm)


def _card(pool: Pool, name: uuid.UUID) -> simulator.Card | simulator.AmdCard:
    kind = simulator.AmdCard if pool.vendor == "amd" else simulator.Card
    return kind(
        model=pool.model or kind.model,
        vram_mib=pool.vram_mib or kind.vram_mib,
        uuid=f"GPU-{name.hex[:16]}" if pool.vendor == "amd" else str(name),
    )


def amd_runtime(cache: Path) -> Path | None:
    """Installed there if need be. None on failure: the hub's own pages work without it."""
    print("Getting AMD's runtime. The first time, that is about 450 MB...", flush=True)
    try:
        return simulator.install_rocm(cache / f"rocm-{ROCM_VERSION}")
    except simulator.SimulatorError as error:
        print(f"Programs will find no GPU on the simulated AMD cards: {error}", flush=True)
        return None


def framework_environment(folder: Path) -> dict[str, str]:
    """The variables with which this Python's frameworks use simulated cards. Empty on failure."""
    try:
        return simulator.build_runtime(sys.executable, folder).environment()
    except simulator.NoFramework:
        return {}
    except simulator.SimulatorError as error:
        print(f"Frameworks will find no GPU on the simulated cards: {error}", flush=True)
        return {}


def _count(pool: Pool) -> int:
    return _CARDS_IN_A_POOL if pool.max_cards is None else min(pool.max_cards, _MOST_IN_A_POOL)
