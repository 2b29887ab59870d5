"""Whether this is a card, a driver and a runtime with which slices can work at all."""

from __future__ import annotations

import os

from fracspawner.diagnose.doctor.amd.rig import AmdRig
from fracspawner.diagnose.doctor.machine import LIBRARY_LOADS
from fracspawner.diagnose.doctor.outcome import Check, Failed, expect, mib
from fracspawner.gpu import kfd


def driver_works(rig: AmdRig) -> str:
    for device in (kfd.KFD_DEVICE, rig.card.render_node):
        allowed = os.access(kfd.on_machine(device), os.R_OK | os.W_OK)
        expect(allowed, f"this account cannot open {device}")
    if (used := rig.card_use()) is None:
        raise Failed("it does not give the card's used memory")
    expect(rig.card.processes() is not None, "it does not list its processes")
    return f"{mib(used)} of {mib(rig.total_bytes)} is in use"


def runtime_works(rig: AmdRig) -> str:
    worker = rig.outsider()
    seen = [device["uuid"] for device in worker.call("card.devices")]
    version = worker.call("card.hip_version")
    expect(seen, f"HIP {version} does not show the card, a {rig.card.gfx_name}")
    expect(not rig.uuid or seen == [rig.uuid], f"asked for {rig.uuid}, HIP {version} shows {seen}")
    return f"HIP {version} finds the card by its id" if rig.uuid else f"HIP {version} finds it"


def kind_of_card(rig: AmdRig) -> str:
    if problem := rig.why_it_cannot_be_sliced:
        raise Failed(problem)
    units, step = rig.card.compute_units, rig.card.compute_unit_step
    return f"a whole {rig.card.gfx_name}, with {units} compute units in groups of {step}"


CHECKS: list[Check[AmdRig]] = [
    Check(
        "machine.driver",
        "The driver's devices open, and its files read the card.",
        driver_works,
        "Accounts need the devices' group, usually `render`. The agent takes a card whose files it "
        "cannot read out of service.",
    ),
    Check(
        "machine.runtime",
        "HIP finds the card with no slice.",
        runtime_works,
        "Mend or upgrade ROCm first: the other results mean little until then.",
    ),
    Check(
        "machine.card",
        "The card is of a kind that can be sliced.",
        kind_of_card,
        "A pool with `vendor: amd` leaves it out. On Kubernetes, give it a pool with `places`.",
    ),
    LIBRARY_LOADS,
]
