"""All that the agent must know of a card's vendor."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from fracspawner.agent import kfd, nvml
from fracspawner.agent.readings import GpuProcess, OpenCard
from fracspawner.messages.agent import CardReading


@dataclass(frozen=True)
class Vendor:
    """Its functions may block, and raise CardError."""

    source: str
    """What the readings come from, as messages call it."""
    survey: Callable[[], tuple[list[CardReading], list[str]]]
    open_card: Callable[[str | None], OpenCard]
    processes_elsewhere: Callable[[str | None], list[GpuProcess]]
    takes_turns: bool
    """Whether slices have the whole card in turn, and time their work. The probe, the meter,
    refunds and burst all rest on that. Otherwise each runs on compute units of its own."""
    can_park: bool


NVIDIA = Vendor(
    "NVML", nvml.survey, nvml.open_card, nvml.processes_elsewhere, takes_turns=True, can_park=True
)
AMD = Vendor(
    "KFD", kfd.survey, kfd.open_card, kfd.processes_elsewhere, takes_turns=False, can_park=False
)
VENDORS = {"nvidia": NVIDIA, "amd": AMD}
