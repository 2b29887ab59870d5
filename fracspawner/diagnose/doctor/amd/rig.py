"""The AMD card under test, and the kernel's view of its slices from outside."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import Any

from fracspawner import slice as slices
from fracspawner.diagnose.doctor.outcome import NotRun
from fracspawner.diagnose.doctor.rig import BaseRig
from fracspawner.diagnose.vendors import all_amd_cards, choose_amd_card, visible_amd_cards
from fracspawner.diagnose.worker import ProbeError, Worker, without_slice
from fracspawner.gpu import kfd
from fracspawner.units import MIB

_MOST_READINGS = 10
_READING_GAP_S = 0.15


class AmdRig(BaseRig):
    vendor = "amd"

    def _find_card(self, card: str | None) -> None:
        self.card = choose_amd_card(card)
        self.uuid = self.card.uuid or ""
        self.model, self.total_bytes = self.card.model, self.card.vram_bytes
        self.card_count = len(visible_amd_cards())

    def _versions(self) -> dict[str, Any]:
        hip = None
        with suppress(ProbeError), self.outsider() as worker:
            hip = worker.call("card.hip_version")
        return {"driver": kfd.driver_version(), "cuda": None, "hip": hip}

    @property
    def why_it_cannot_be_sliced(self) -> str | None:
        if not self.uuid:
            return "it has no unique id, by which a slice could be given it"
        if sum(each.uuid == self.uuid for each in kfd.cards()) > 1:
            return "it is a partition of a card"
        return None if self.total_bytes else "an integrated GPU has no memory of its own to divide"

    def _limits(self, processes: int, room: int) -> slices.Limits:
        """There is no charge for a context. The little that HIP takes comes out of the room."""
        if self.why_it_cannot_be_sliced:
            raise NotRun("this card cannot be sliced: see machine.card")
        return slices.Limits(self.uuid, room // MIB, vendor="amd")

    def _card_variables(self) -> dict[str, str]:
        name = self.uuid or str(all_amd_cards().index(self.card))
        return slices.whole_card_variables("amd", [name])

    def with_no_library(self, environment: dict[str, str]) -> dict[str, str]:
        """The mask goes too, since the runtime would keep to it with no library."""
        return {
            name: value
            for name, value in without_slice(environment).items()
            if name != "HSA_CU_MASK"
        }

    def own_use(self, worker: Worker) -> int | None:
        return (self.card.processes() or {}).get(worker.pid)

    def card_use(self) -> int | None:
        return self.card.used_bytes()

    def settled_card_use(self) -> int | None:
        """The driver frees a process's memory a moment after it has ended."""
        used = self.card_use()
        for _reading in range(_MOST_READINGS):
            time.sleep(_READING_GAP_S)
            earlier, used = used, self.card_use()
            if used == earlier:
                break
        return used

    def _free_bytes(self) -> int:
        return self.total_bytes - (self.card_use() or 0)

    def _busy_percent(self) -> int | None:
        return self.card.busy_percent()
