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

_CARDS_IN_A_POOL = 2
_MOST_IN_A_POOL = 16


def real(settings: Settings) -> list[str]:
    """The names of the machine's cards. The driver is never loaded into this process."""
    lister = [sys.executable, "-m", "fracspawner.agent", "--list"]
    listed = subprocess.run(lister, capture_output=True, text=True)
    names = [card["model"] for card in json.loads(listed.stdout or "[]")]
    if not names and os.path.exists("/dev/nvidia0"):
        print(
            f"This machine's cards cannot be read, so they are simulated. {listed.stderr.strip()}"
        )
    models = [(pool.model or "").casefold() for pool in settings.pools.values()]
    if names and not any(model in name.casefold() for name in names for model in models):
        raise UserError(
            f"no pool's model matches this machine's cards ({', '.join(sorted(set(names)))}). "
            "Change the model, or add --simulate."
        )
    return names


def simulate(settings: Settings, folder: Path, identity: str) -> simulator.Machine:
    """The cards that the pools describe. The same `identity` gives the same UUIDs again."""
    cards = [
        simulator.Card(
            model=pool.model or simulator.Card.model,
            vram_mib=pool.vram_mib or simulator.Card.vram_mib,
            uuid=str(uuid.uuid5(uuid.NAMESPACE_URL, ascii((identity, name, index)))),
        )
        for name, pool in settings.pools.items()
        for index in range(_count(pool))
    ]
    return simulator.create(folder, cards)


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
