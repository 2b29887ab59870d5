"""What kind of thing a card is, from its readings. A missing reading never counts as idle."""

from __future__ import annotations

from typing import Literal

from fracspawner.diagnose.check.survey import Survey, SurveyedCard
from fracspawner.units import format_size

Kind = Literal[
    "slice",
    "whole_card",
    "shared_card",
    "unexplained_load",
    "mig",
    "vgpu",
    "cpu_profile",
    "no_gpu",
    "unknown",
]

_IDLE_PERCENT = 10
# Memory that the driver lists under no process. The first is less than the smallest context.
_UNLISTED_MIB = 80
_UNLISTED_PER_PROCESS_MIB = 16
_UNLISTED_FOR_A_DESKTOP_MIB = 400
_UNLISTED_ON_AMD_MIB = 448
_RESERVE_FRACTION = 0.03
_CAPPED_BELOW = 0.9


def kind(found: Survey) -> Kind:
    if found.broken or not found.device.get("measured", True):
        return "unknown"
    if found.limits and not found.limits.card_uuid:
        return "cpu_profile"
    if not found.cards:
        return "no_gpu"
    if found.limits or (found.status or {}).get("card"):
        return "whole_card" if is_dedicated(found) else "slice"
    return card_kind(found.cards[0])


def is_dedicated(found: Survey) -> bool:
    """The hub's lease leaves no room on the card for anyone else."""
    status = found.status or {}
    card_mib = (status.get("card") or {}).get("vram_mib")
    if not card_mib or status.get("compute_percent") != 100:
        return False
    return bool(status["vram_mib"] >= _CAPPED_BELOW * card_mib)


def card_kind(card: SurveyedCard) -> Kind:
    if card.mig:
        return "mig"
    if card.vgpu:
        return "vgpu"
    if card.layer or capped_by_another(card):
        return "slice"
    if unexplained(card):
        return "unexplained_load"
    if any(process.owner == "another user" for process in card.processes or []):
        return "shared_card"
    return "unknown" if card.busy_percent is None and card.used_mib is None else "whole_card"


def capped_by_another(card: SurveyedCard) -> bool:
    """The runtime offers much less than the card has: MPS or another sharing layer is at work."""
    return card.vram_mib is not None and card.usable_mib < _CAPPED_BELOW * card.vram_mib


def unexplained(card: SurveyedCard) -> list[str]:
    """The load that belongs to no process on this system, in words."""
    seen = [process for process in card.processes or [] if process.owner != "unseen"]
    signs = []
    if card.used_mib is not None and all(process.vram_mib is not None for process in seen):
        rest_mib = card.used_mib - sum(process.vram_mib or 0 for process in seen)
        if rest_mib > _unlisted_mib(card):
            signs.append(f"{format_size(rest_mib)} of its memory is in use")
    could_be_them = any(process.working is not False for process in seen)
    if (card.busy_percent or 0) > _IDLE_PERCENT and not could_be_them:
        signs.append(f"it is {card.busy_percent}% busy")
    return signs


def _unlisted_mib(card: SurveyedCard) -> float:
    processes = card.processes or []
    allowed_mib = _UNLISTED_ON_AMD_MIB if card.vendor == "amd" else _UNLISTED_MIB
    allowed_mib += _UNLISTED_PER_PROCESS_MIB * len(processes)
    if any(process.owner == "desktop" for process in processes):
        allowed_mib += _UNLISTED_FOR_A_DESKTOP_MIB
    return allowed_mib + card.reserve_in_used * _RESERVE_FRACTION * (card.vram_mib or 0)
