"""Gathers what the runtime, the driver, the slice and the hub each say. It makes no context.

A source that does not answer leaves a sentence in `problems`, and the others are still asked.
"""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import quote

from fracspawner import rest
from fracspawner import slice as slices
from fracspawner.diagnose.probes import amd_load
from fracspawner.diagnose.vendors import all_amd_cards, choose_vendor, visible_amd_cards
from fracspawner.diagnose.worker import ProbeError, Unavailable, Worker, without_slice
from fracspawner.errors import Refused, UserError
from fracspawner.gpu import kfd
from fracspawner.units import MIB

_HUB_TIMEOUT_S = 10
_NEEDED_OF_STATUS = {"profile_name", "now", "price", "paced", "notice_s", "grace_s"}


@dataclass(frozen=True)
class CardProcess:
    owner: Literal["you", "another user", "desktop", "unseen"]
    vram_mib: int | None
    working: bool | None


@dataclass(frozen=True)
class SurveyedCard:
    """A card that CUDA or HIP shows. What is None could not be read."""

    model: str
    uuid: str
    usable_mib: int
    """What the runtime gives this process as the total."""
    mps: bool = False
    integrated: bool = False
    vram_mib: int | None = None
    """The whole card's."""
    used_mib: int | None = None
    reserve_in_used: bool = False
    """`used_mib` includes what the driver keeps for itself, as an old one's reading does."""
    busy_percent: int | None = None
    mig: bool = False
    vgpu: bool = False
    processes: list[CardProcess] | None = None
    other_users: int = 0
    layer: str | None = None
    """The file name of another sharing layer's library."""
    vendor: str = "nvidia"
    compute_units: int | None = None
    """Of an AMD card."""


@dataclass
class Survey:
    cards: list[SurveyedCard] = field(default_factory=list)
    driver: str | None = None
    cuda: str | None = None
    limits: slices.Limits | None = None
    usage: slices.Usage | None = None
    status: dict[str, Any] | None = None
    """The service's answer, with the fields of `messages.server.Status`."""
    on_hub: bool = False
    broken: bool = False
    """Something that should say what is here failed."""
    problems: list[str] = field(default_factory=list)
    vendor: str = "nvidia"
    hip: str | None = None
    """Its version."""

    @property
    def device(self) -> dict[str, Any]:
        """What the hub says that the server has, with the fields of `messages.devices.Device`."""
        return (self.status or {}).get("device") or {}


def survey() -> Survey:
    found = Survey()
    try:
        if here := slices.current():
            found.limits, found.usage = here.limits, here.usage()
    except slices.SliceError as error:
        found.broken = True
        found.problems.append(f"Your slice is broken, so tell your admin: {error}.")
    if service := rest.from_a_server(_HUB_TIMEOUT_S):
        found.on_hub, found.status = True, _status(found, service)
    if not found.device.get("measured", True):
        return found
    try:
        has_card = found.limits and found.limits.card_uuid
        known = found.limits.vendor if found.limits and has_card else found.device.get("vendor")
        found.vendor = choose_vendor(known)
        if found.vendor == "amd":
            found.cards = _amd_cards(found)
            return found
    except UserError as error:
        found.broken = True
        found.problems.append(f"AMD's driver cannot be read: {error}.")
        return found
    devices = _devices(found)
    readings = _readings(found, [device["uuid"] for device in devices])
    found.cards = [_card(device, readings.get(device["uuid"], {})) for device in devices]
    return found


def _status(found: Survey, service: rest.RestClient) -> dict[str, Any] | None:
    """Asking does not count as activity."""
    try:
        status = service.call("GET", f"leases/{quote(os.environ[rest.LEASE_VARIABLE])}")
        if isinstance(status, dict) and status.keys() >= _NEEDED_OF_STATUS:
            return status
        why = "its answer could not be read"
    except (rest.ServiceUnavailable, Refused) as error:
        why = str(error).removesuffix(".")
    found.problems.append(f"The hub did not say who shares the card or when you stop: {why}.")
    return None


def _amd_cards(found: Survey) -> list[SurveyedCard]:
    """Without a HIP runtime, the kernel's files still say what a program would get."""
    found.driver, cards = kfd.driver_version(), visible_amd_cards()
    ceiling_mib = found.limits.vram_mib if found.limits else None
    usable = [(card, ceiling_mib or card.vram_bytes // MIB) for card in cards]
    try:
        with Worker(vendor="amd") as worker:
            devices, found.hip = worker.call("card.devices"), worker.call("card.hip_version")
        by_uuid = {card.uuid or "": card for card in reversed([*cards, *all_amd_cards()])}
        shown = [(by_uuid.get(each["uuid"], by_uuid.get("")), each) for each in devices]
        usable = [(card, each["total_bytes"] // MIB) for card, each in shown if card]
        if cards and not devices and not found.limits:
            found.broken = True
            found.problems.append(
                f"HIP {found.hip} does not show the {cards[0].model}. Your account may not be "
                f"allowed to open {kfd.KFD_DEVICE}, or this HIP may not support the card."
            )
    except Unavailable as error:
        if cards:
            found.problems.append(f"Programs in this environment cannot use the card: {error}.")
    except ProbeError as error:
        found.broken = True
        found.problems.append(f"The HIP runtime does not start: {error}.")
    if not (cards or usable or found.limits):
        found.problems.append("No AMD card is visible: see /dev/dri and ROCR_VISIBLE_DEVICES.")
    return [
        SurveyedCard(card.model, card.uuid or "", mib, **_with_processes(amd_load.read(card)))
        for card, mib in usable
    ]


def _with_processes(reading: dict[str, Any]) -> dict[str, Any]:
    if (rows := reading.get("processes")) is None:
        return reading
    return reading | {"processes": [CardProcess(**row) for row in rows]}


def _devices(found: Survey) -> list[dict[str, Any]]:
    try:
        with Worker() as worker:
            devices: list[dict[str, Any]] = worker.call("card.devices")
            if devices:
                found.cuda = worker.call("card.cuda_version")
                layer = worker.call("routes.interposer")
                for device in devices:
                    device["layer"] = None if layer in slices.LIBRARY_NAMES.values() else layer
    except Unavailable:
        found.problems.append("No NVIDIA driver is installed here (libcuda.so.1 was not found).")
        return []
    except ProbeError as error:
        found.broken = True
        found.problems.append(f"The CUDA driver does not start: {error}.")
        return []
    setting = os.environ.get("CUDA_VISIBLE_DEVICES")
    if not devices and setting is not None and found.limits is None:
        found.problems.append(f"CUDA_VISIBLE_DEVICES is {setting!r}, which may hide the cards.")
    return devices


def _readings(found: Survey, uuids: list[str]) -> dict[str, dict[str, Any]]:
    """In a slice NVML shows the slice's memory, so the card is read from outside if possible."""
    if not uuids:
        return {}
    try:
        with Worker(without_slice(os.environ)) as worker:
            inside = worker.call("card.in_slice")
            answer = worker.call("load.read", uuids)
    except ProbeError as error:
        found.problems.append(f"The card's load could not be read from NVML: {error}.")
        return {}
    found.driver = answer["driver"]
    if inside:
        return {uuid: {"busy_percent": x["busy_percent"]} for uuid, x in answer["cards"].items()}
    return dict(answer["cards"])


def _card(device: dict[str, Any], reading: dict[str, Any]) -> SurveyedCard:
    """`reading` is from `probes.load`, and has some or all of the card's other fields."""
    reading = _with_processes(reading)
    # CUDA shows a partition under its card's name and the profile's: "A100 MIG 1g.5gb".
    reading["mig"] = reading.get("mig") or "MIG" in device["name"].split()
    from_cuda = {name: device[name] for name in ("uuid", "mps", "integrated", "layer")}
    return SurveyedCard(
        device["name"], usable_mib=device["total_bytes"] // MIB, **from_cuda, **reading
    )
