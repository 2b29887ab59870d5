"""What only a card can tell about parking, beyond the doctor's single cycle."""

from __future__ import annotations

import time
from statistics import median

from fracspawner.diagnose.acceptance.rig import AcceptanceRig
from fracspawner.diagnose.doctor.control import with_no_slice
from fracspawner.diagnose.doctor.gate import TrialGate
from fracspawner.diagnose.doctor.on_demand import (
    PARKING_ADVICE,
    describe,
    load_data,
    needs_parking,
    park_and_wake,
)
from fracspawner.diagnose.doctor.outcome import Check, advised, expect, mib
from fracspawner.diagnose.doctor.rig import ROOM, SLACK

_CYCLES, _SHORT_CYCLES = 100, 3
_CYCLES_FOR_S = 180
_LONGEST_STALL_S = 1
_NEED_THE_CARD = ("cuMemcpyDtoH", "cuMemAlloc", "cuLaunchKernel")


def cycles(rig: AcceptanceRig) -> str:
    needs_parking(rig)
    wanted = _SHORT_CYCLES if rig.short else _CYCLES
    with TrialGate(rig, 2 * ROOM) as gate:
        load_data(gate, "torch_parking")
        deadline = time.monotonic() + _CYCLES_FOR_S
        done = [park_and_wake(rig, gate, "torch_parking")]
        while len(done) < wanted and time.monotonic() < deadline:
            done.append(park_and_wake(rig, gate, "torch_parking"))
    park_s, wake_s = [each.park_s for each in done], [each.wake_s for each in done]
    grown = done[-1].freed_bytes - done[0].freed_bytes
    rig.figures |= {
        "cycles": len(done),
        "park_median_s": median(park_s),
        "park_longest_s": max(park_s),
        "wake_median_s": median(wake_s),
        "wake_longest_s": max(wake_s),
        "grown_bytes": grown,
    }
    expect(grown <= SLACK, f"it holds {mib(grown)} more after {len(done)} cycles")
    return (
        f"{len(done)} cycles with its tensors intact; the median park took {median(park_s):.2f} s "
        f"and the median wake {median(wake_s):.2f} s"
    )


def dataloader(rig: AcceptanceRig) -> str:
    """Forked workers inherit the driver's open files, which can keep the memory on the card."""
    needs_parking(rig)
    with TrialGate(rig, 2 * ROOM) as gate:
        load_data(gate, "torch_parking")
        gate.worker.call("torch_parking.read_an_epoch")
        cycle = park_and_wake(rig, gate, "torch_parking")
        expect(gate.worker.call("torch_parking.read_an_epoch"), "the next epoch's batches changed")
    return describe(cycle)


def neighbour(rig: AcceptanceRig) -> str:
    needs_parking(rig)
    rig.needs_idle_card()
    other = rig.outsider_on_card()
    with TrialGate(rig) as gate:
        load_data(gate, "parking")
        other.call("parking.time_small_kernels")
        time.sleep(rig.seconds(2))
        usual_s = other.call("parking.slowest_kernel_s")
        for _cycle in range(_SHORT_CYCLES):
            park_and_wake(rig, gate, "parking")
        stalled_s = other.call("parking.slowest_kernel_s")
    rig.figures |= {"neighbour_usual_s": usual_s, "neighbour_stalled_s": stalled_s}
    said = (
        f"a neighbour's slowest small kernel took {stalled_s * 1000:.1f} ms, "
        f"and {usual_s * 1000:.1f} ms with nobody parking"
    )
    expect(stalled_s <= usual_s + _LONGEST_STALL_S, said)
    return said


def blocking(rig: AcceptanceRig) -> str:
    """NVIDIA does not list the calls that block, so the report does."""
    needs_parking(rig)
    rig.needs_free(2 * ROOM)
    with with_no_slice():
        seen = rig.outsider().call("parking.blocking_calls")
    rig.figures |= {"calls_blocked": seen["blocked"], "calls_returned": seen["returned"]}
    hasty = [name for name in _NEED_THE_CARD if name not in seen["blocked"]]
    expect(not hasty, f"{', '.join(hasty)} did not wait for the wake")
    return f"{len(seen['blocked'])} calls wait for the wake, but not {', '.join(seen['returned'])}"


_CHECKS = [
    Check("parking.cycles", f"PyTorch parks and wakes {_CYCLES} times, and does not grow.", cycles),
    Check("parking.dataloader", "PyTorch parks with persistent DataLoader workers.", dataloader),
    Check("parking.neighbour", "Parking stalls no neighbour for over a second.", neighbour),
    Check("parking.blocking", "The driver holds a parked process's work until it wakes.", blocking),
]
CHECKS = advised(PARKING_ADVICE, _CHECKS)
