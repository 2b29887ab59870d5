"""A slice's kernels run on its own compute units, and on no others.

The driver does not show a queue's mask. So it is read from the runtime, and its effect is seen in
the units that the kernel finds occupied and in the speed of a job that fills the card.
"""

from __future__ import annotations

import time
from statistics import median

from fracspawner.diagnose.doctor.amd.rig import AmdRig
from fracspawner.diagnose.doctor.control import with_no_slice
from fracspawner.diagnose.doctor.outcome import Check, NotRun, advised, expect
from fracspawner.diagnose.doctor.rig import TrialSlice
from fracspawner.diagnose.worker import Worker
from fracspawner.rules import compute_units
from fracspawner.units import WHOLE_CARD_BP

_QUARTER_BP = WHOLE_CARD_BP // 4
_ITERATIONS = 100_000
_BLOCKS_PER_UNIT = 32
"""Several times what a unit holds at once, so that the job's speed follows the count of units."""
_SAMPLES = 10
_SAMPLE_GAP_S = 0.03
_TIMINGS = 5
# A card that is mostly idle may raise its clock, and units are not spread evenly over its engines.
_SLOWEST, _FASTEST = 0.6, 1.5


def mask_arrives(rig: AmdRig) -> str:
    test, units = _second_quarter(rig)
    seen = test.process().call("hsa.queue_units", rig.card.compute_units)
    said = f"a new queue has units {compute_units.write(seen)} of {rig.card.compute_units}"
    expect(set(seen) == units, f"{said}, not {test.limits.compute_units}")
    return said


def occupies_its_units(rig: AmdRig) -> str:
    """The process drops HSA_CU_MASK first, so that only the library can hold it."""
    test, units = _second_quarter(rig)
    with with_no_slice(), rig.outsider() as outsider:
        unmasked = _most_occupied(rig, outsider)
    if unmasked <= len(units):
        raise NotRun(f"with no slice the kernel shows only {unmasked} units occupied")
    worker = test.start()
    worker.call("card.set_variable", "HSA_CU_MASK", None)
    masked = _most_occupied(rig, worker)
    said = f"it occupied {masked} units in a slice of {len(units)}, and {unmasked} in none"
    expect(0 < masked <= len(units), said)
    return said


def speed_follows_units(rig: AmdRig) -> str:
    if rig.simulated:
        raise NotRun("a simulated AMD card runs no kernel, so there is no speed to measure")
    test, units = _second_quarter(rig)
    rig.needs_idle_card()
    with with_no_slice(), rig.outsider() as outsider:
        unmasked_s = _job_s(rig, outsider)
    return judge_speed(unmasked_s / _job_s(rig, test.start()), len(units) / rig.card.compute_units)


def judge_speed(speed: float, part_of_units: float) -> str:
    said = f"{speed:.1%} of the card's speed, on {part_of_units:.1%} of its compute units"
    expect(_SLOWEST <= speed / part_of_units <= _FASTEST, said)
    return said


def _second_quarter(rig: AmdRig) -> tuple[TrialSlice, set[int]]:
    """The first would not show a mask of which only the length arrived."""
    card = (rig.card.compute_units, rig.card.compute_unit_step, _QUARTER_BP)
    units = compute_units.choose(*card, taken=[compute_units.choose(*card)])
    return rig.slice(compute_bp=_QUARTER_BP, compute_units=units), compute_units.parse(units)


def _most_occupied(rig: AmdRig, worker: Worker) -> int:
    worker.call("work.keep_busy", _ITERATIONS, _BLOCKS_PER_UNIT * rig.card.compute_units)
    counts = []
    for _sample in range(_SAMPLES):
        time.sleep(_SAMPLE_GAP_S)
        if (count := rig.card.occupied_units(worker.pid)) is None:
            raise NotRun("the kernel does not give the units that this process occupies")
        counts.append(count)
    return max(counts)


def _job_s(rig: AmdRig, worker: Worker) -> float:
    job = ("work.job", _ITERATIONS, 4, _BLOCKS_PER_UNIT * rig.card.compute_units)
    worker.call(*job)  # It raises the card's clock.
    return float(median(worker.call(*job) for _ in range(_TIMINGS)))


CHECKS = advised(
    "Slices on this card take each other's compute units, or get fewer than their own. Their VRAM "
    "ceilings do not depend on this.",
    [
        Check("share.mask", "A new queue has the slice's compute units.", mask_arrives),
        Check("share.occupancy", "Its kernels occupy no more units than that.", occupies_its_units),
        Check("share.speed", "A quarter of the units gives about a quarter.", speed_follows_units),
    ],
)
