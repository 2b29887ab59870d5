"""Decides from the kernel's files whether an AMD card can be served, and samples one that can."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import replace

from fracspawner.agent.readings import CardError, GpuProcess, NoDriver, Sample
from fracspawner.gpu import SIMULATED_SUFFIX, kfd
from fracspawner.messages.agent import CardReading
from fracspawner.units import MIB

_DRIVER_BYTES = 384 * MIB
"""Allowed for firmware and page tables, which count as used and are in no process's file."""
_HOST_PID_NAMESPACE = 0xEFFFFFFC
"""The inode that Linux gives its first PID namespace."""


class ServedCard:
    """A whole card. Making one raises CardError if slices cannot be put on it."""

    def __init__(self, card: kfd.KfdCard, machines_cards: list[kfd.KfdCard]) -> None:
        if card.uuid is None:
            raise CardError(f"{card.model} has no unique id, by which a slice could be given it")
        if sum(other.uuid == card.uuid for other in machines_cards) > 1:
            raise CardError(f"{card.model} is partitioned, and only whole cards can be sliced")
        if not card.vram_bytes:
            raise CardError(f"{card.model} has no VRAM: an integrated GPU cannot be sliced")
        if not card.has_render_node:
            raise CardError(f"{card.model}'s device, {card.render_node}, is missing here")
        self._card = card
        self.reading = CardReading(
            uuid=card.uuid,
            model=card.model[:200],
            vram_mib=card.vram_bytes // MIB,
            simulated=card.model.endswith(SIMULATED_SUFFIX),
            vendor="amd",
            compute_units=card.compute_units,
            compute_unit_step=card.compute_unit_step,
        )

    def sample_memory(self) -> Sample:
        if not self._card.is_listed():
            self._card = _find(self.reading.uuid, _cards())
        card = self._card
        if (used_bytes := card.used_bytes()) is None:
            raise CardError(f"the driver does not give the memory of {card.model}")
        return Sample(
            used_bytes,
            card.processes(),
            None,
            driver_bytes=_DRIVER_BYTES,
            has_our_pids=_sees_host_pids() or None,
        )

    def sample(self) -> Sample:
        """A process's percent is the part of the compute units that it fills at this instant."""
        sample, card = self.sample_memory(), self._card
        units = {pid: card.occupied_units(pid) for pid in sample.process_bytes or ()}
        percents = None
        if sample.process_bytes is not None and None not in units.values():
            percents = {
                pid: min(100, -(-100 * count // max(1, card.compute_units)))
                for pid, count in units.items()
                if count
            }
        return replace(sample, process_percent=percents, busy_percent=card.busy_percent())

    def close(self) -> None:
        """Nothing is kept open."""


def open_card(uuid: str | None) -> ServedCard:
    """With no UUID, the only card whose device is here. A container's files list the others too."""
    cards = _cards()
    if uuid is None:
        if len(here := [card for card in cards if card.has_render_node]) != 1:
            raise CardError(f"the agent should see exactly one card, and sees {len(here)}")
        return ServedCard(here[0], cards)
    return ServedCard(_find(uuid, cards), cards)


def _find(uuid: str, cards: list[kfd.KfdCard]) -> kfd.KfdCard:
    if (card := next((card for card in cards if card.uuid == uuid), None)) is None:
        raise CardError(f"the driver no longer lists the card {uuid}", lost=True)
    return card


def survey() -> tuple[list[CardReading], list[str]]:
    """The cards that can be sliced, and why each of the others cannot."""
    cards, readings, problems = _cards(), [], []
    for index, card in enumerate(cards):
        try:
            readings.append(ServedCard(card, cards).reading)
        except CardError as error:
            problems.append(f"AMD card {index}: {error}")
    return readings, problems


def processes_elsewhere(uuid: str | None) -> list[GpuProcess]:
    """Each process that holds memory on the machine's other AMD cards, in a pool or not."""
    return [
        GpuProcess(pid, size, card.uuid or card.render_node)
        for card in _cards()
        if card.uuid != uuid
        for pid, size in (card.processes() or {}).items()
        if size
    ]


def _cards() -> list[kfd.KfdCard]:
    if not kfd.has_driver():
        raise NoDriver("there is no AMD driver (/sys/class/kfd is missing)")
    try:
        return kfd.cards()
    except kfd.KfdError as error:
        raise CardError(str(error)) from None


def _sees_host_pids() -> bool:
    with suppress(OSError):
        return os.stat("/proc/self/ns/pid").st_ino == _HOST_PID_NAMESPACE
    return False
