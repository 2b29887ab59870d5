"""Which vendor's card a command is for, and the AMD cards that it may choose from."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from fracspawner.diagnose.worker import ProbeError, Unavailable, Worker
from fracspawner.errors import UserError
from fracspawner.gpu import kfd
from fracspawner.units import shown

_AMD_UUID = re.compile(r"GPU-[0-9a-f]{16}", re.IGNORECASE)


def choose_vendor(wanted: str | None = None, card: str | None = None) -> str:
    """The one asked for, or that of the card's UUID. Otherwise NVIDIA, unless only AMD has cards.

    A broken NVIDIA driver still counts, so that the command goes on to say what is wrong with it.
    """
    if wanted:
        return wanted
    if card and card.upper().startswith(("GPU-", "MIG-")):
        return "amd" if _AMD_UUID.fullmatch(card) else "nvidia"
    if not kfd.has_driver():
        return "nvidia"
    try:
        with Worker() as worker:
            has_nvidia_card = worker.call("card.devices")
    except Unavailable:
        return "amd"
    except ProbeError:
        return "nvidia"
    return "nvidia" if has_nvidia_card or not visible_amd_cards() else "amd"


def all_amd_cards() -> list[kfd.KfdCard]:
    """Those whose devices are here. A container's files list the machine's others too."""
    try:
        return [card for card in kfd.cards() if card.has_render_node]
    except kfd.KfdError as error:
        raise UserError(str(error)) from None


def visible_amd_cards() -> list[kfd.KfdCard]:
    """Those that HIP would show this process, in its order."""
    cards = _listed(all_amd_cards(), os.environ.get("ROCR_VISIBLE_DEVICES"))
    for_hip = os.environ.get("HIP_VISIBLE_DEVICES") or os.environ.get("CUDA_VISIBLE_DEVICES")
    return _listed(cards, for_hip)


def choose_amd_card(wanted: str | None) -> kfd.KfdCard:
    """By its number or its UUID, and by default the first. Raises UserError."""
    if not kfd.has_driver():
        raise UserError("there is no AMD driver here: /sys/class/kfd was not found")
    if not (cards := visible_amd_cards()):
        raise UserError("no AMD card is visible: see /dev/dri and ROCR_VISIBLE_DEVICES")
    if card := _named(cards, "0" if wanted is None else wanted):
        return card
    known = "; ".join(f"{n}: {each.model}, {each.uuid or 'no id'}" for n, each in enumerate(cards))
    raise UserError(f"there is no card {shown(wanted)}. There are {known}")


def _listed(cards: Sequence[kfd.KfdCard], setting: str | None) -> list[kfd.KfdCard]:
    """As in AMD's runtime, a list ends at its first entry that names no card."""
    if setting is None:
        return list(cards)
    chosen: list[kfd.KfdCard] = []
    for name in setting.split(","):
        if (card := _named(cards, name.strip())) is None or card in chosen:
            break
        chosen.append(card)
    return chosen


def _named(cards: Sequence[kfd.KfdCard], name: str) -> kfd.KfdCard | None:
    for index, card in enumerate(cards):
        if name == str(index) or (card.uuid and name.lower() == card.uuid.lower()):
            return card
    return None
