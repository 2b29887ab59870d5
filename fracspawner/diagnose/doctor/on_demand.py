"""A process takes its slice at first use, and parks and wakes with its memory intact.

Where the driver cannot park a process that is in no slice, the checks of parking are not run.
"""

from __future__ import annotations

import os
import time
from dataclasses import dataclass
from functools import partial

from fracspawner.diagnose.doctor.gate import TrialGate
from fracspawner.diagnose.doctor.outcome import Check, NotRun, advised, expect, mib
from fracspawner.diagnose.doctor.rig import ROOM, Rig
from fracspawner.units import MIB

DATA_BYTES = 64 * MIB
IMPORT_S = 180
_RELEASE_S = 5


@dataclass(frozen=True)
class Cycle:
    """One park and one wake."""

    park_s: float
    wake_s: float
    freed_bytes: int
    """By NVML's figure for the whole card."""


def needs_parking(rig: Rig) -> None:
    if rig.parking_problem is not None:
        raise NotRun(f"this machine cannot park. {rig.parking_problem}")


def attaches(program: str, rig: Rig) -> str:
    """`program` is a module of probes: `parking`, or `torch_parking`."""
    with TrialGate(rig, 2 * ROOM) as gate:
        gate.worker.call(f"{program}.find_card", timeout_s=IMPORT_S)
        expect(not gate.has_asked, "it asked for the slice when it only looked for a card")
        gate.refuses = True
        error = gate.worker.call(f"{program}.first_use")
        gate.expect_asked()
        expect(error, "it used the card although it was refused")
        used = rig.own_use(gate.worker)
        expect(not used, f"it holds {mib(used or 0)} although it was refused")
        gate.refuses = False
        again = gate.worker.call(f"{program}.first_use")
        expect(not again, f"after one refusal it cannot use the card: {again}")
    return f"it saw the card unasked, and attached after a refusal ({error})"


def parks(program: str, variables: dict[str, str], rig: Rig) -> str:
    needs_parking(rig)
    with TrialGate(rig, 2 * ROOM, **variables) as gate:
        load_data(gate, program)
        cycle = park_and_wake(rig, gate, program)
        gate.park()
        status = gate.worker.finish()
        expect(status == 0, f"it did not exit cleanly while parked {gate.worker.ending()}")
    return describe(cycle)


def load_data(gate: TrialGate, program: str) -> None:
    gate.worker.call(f"{program}.find_card", timeout_s=IMPORT_S)
    gate.worker.call(f"{program}.load", DATA_BYTES, timeout_s=IMPORT_S)


def park_and_wake(rig: Rig, gate: TrialGate, program: str) -> Cycle:
    """Raises Failed unless the memory leaves the card, and comes back unchanged."""
    before = _card_used(rig)
    park_s = gate.park()
    deadline = time.monotonic() + _RELEASE_S
    while (freed := before - _card_used(rig)) < DATA_BYTES or rig.own_use(gate.worker):
        kept = f"it says that it parked, but only {mib(freed)} left the card"
        expect(time.monotonic() < deadline, kept)
        time.sleep(0.05)
    rig.needs_free(gate.slice.ceiling + ROOM)  # A restore with too little room is fatal.
    wake_s = gate.worker.call(f"{program}.wake")
    changed = gate.worker.call(f"{program}.changed", not rig.simulated)
    expect(not changed, f"after the wake, {changed} changed")
    return Cycle(park_s, wake_s, freed)


def describe(cycle: Cycle) -> str:
    return (
        f"it parked in {cycle.park_s:.2f} s, {mib(cycle.freed_bytes)} left the card, and it woke "
        f"in {cycle.wake_s:.2f} s with {mib(DATA_BYTES)} intact"
        + ("; as root, which students are not" if os.geteuid() == 0 else "")
    )


def _card_used(rig: Rig) -> int:
    if (memory := rig.card.memory()) is None:
        raise NotRun("NVML gives no memory reading for this card")
    return int(memory.used)


def _attach_check(name: str, what: str, program: str) -> Check[Rig]:
    claim = f"{what} asks for an on-demand slice at first use, and can ask again if refused."
    return Check(f"demand.{name}", claim, partial(attaches, program))


def _park_check(name: str, what: str, program: str, allocator: str = "") -> Check[Rig]:
    variables = {"PYTORCH_CUDA_ALLOC_CONF": allocator} if allocator else {}
    claim = f"{what} parks, leaves the card, and wakes intact."
    return Check(f"parking.{name}", claim, partial(parks, program, variables))


PARKING_ADVICE = "Leave `parking.enabled` off: students could lose their variables."
CHECKS = [
    *advised(
        "Use profiles without `on_demand` on this machine.",
        [
            _attach_check("driver", "A program on the driver API", "parking"),
            _attach_check("torch", "PyTorch", "torch_parking"),
        ],
    ),
    *advised(
        PARKING_ADVICE,
        [
            _park_check("driver", "A program on the driver API", "parking"),
            _park_check("torch", "PyTorch", "torch_parking"),
            _park_check(
                "torch-expandable",
                "PyTorch with expandable segments",
                "torch_parking",
                "expandable_segments:True",
            ),
            _park_check(
                "torch-async",
                "PyTorch with cudaMallocAsync",
                "torch_parking",
                "backend:cudaMallocAsync",
            ),
        ],
    ),
]
