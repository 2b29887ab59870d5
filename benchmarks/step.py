"""How much metering slows a training step of 2,000 small launches, below the slice's cap.

    python -m benchmarks.step

The simulated driver is made to cost the host what a real one does: about 10 µs for a framework's
launch, and 2.5 µs for each call that records or reads an event. It exits with 1 if a step is slowed
by 0.5% or more.
"""

import argparse
import os
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.clients import Client, build, ending, in_slice, start_together
from fracspawner import simulator
from fracspawner.slice import Limits

LAUNCHES = 2000
EVENT_CALL_NS = 2500
TARGET_PERCENT = 0.5
WARM_STEPS, STEPS = 10, 20
# name: (the cap in percent, options of native/load.c)
CASES = {
    "2 µs kernels, 20% of the card": (25, {"kernel_ns": 2000}),
    "8 µs kernels, and a pause after each step": (50, {"kernel_ns": 8000, "gap_ns": 20_000_000}),
}


def measure(program, card, environment, options):
    """Each step's nanoseconds, and the event calls of an average step."""
    with ending([Client(program, environment, kernels=LAUNCHES, timed=1, **options)]) as [client]:
        start_together([client])
        for _step in range(WARM_STEPS):
            client.line()
        before = card.record().event_calls
        times_ns = [int(client.line()) for _step in range(STEPS)]
        return times_ns, (card.record().event_calls - before) / STEPS


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--launch-ns", type=int, default=10_000, help="the host's time a launch")
    parser.add_argument("--rounds", type=int, default=20)
    args = parser.parse_args()
    print(f"A step of {LAUNCHES:,} launches, on a simulated card. Target: under {TARGET_PERCENT}%")
    missed = False
    with tempfile.TemporaryDirectory(prefix="fracspawner-bench-") as temporary:
        folder = Path(temporary)
        costly = simulator.Card(launch_call_ns=args.launch_ns, event_call_ns=EVENT_CALL_NS)
        machine = simulator.create(folder / "cards", [costly])
        program, card, bare = (
            build("load", folder),
            machine.cards[0],
            machine.environment(os.environ),
        )
        for name, (cap_percent, options) in CASES.items():
            limits = Limits(card.uuid, 4096, compute_bp=100 * cap_percent)
            metered = in_slice(folder / f"slice{cap_percent}", limits, bare)
            # The two take turns, so that a slow moment of the host weighs on both.
            bare_steps, metered_steps = [], []
            for _round in range(args.rounds):
                bare_steps += measure(program, card, bare, options)[0]
                steps, event_calls = measure(program, card, metered, options)
                metered_steps += steps
            bare_ns, metered_ns = map(statistics.median, (bare_steps, metered_steps))
            slowed_percent = 100 * (metered_ns / bare_ns - 1)
            met = slowed_percent < TARGET_PERCENT
            missed |= not met
            print(
                f"  {name:44}{slowed_percent:+.2f}% of {bare_ns / 1e6:.1f} ms, "
                f"{event_calls:.1f} event calls{'' if met else '   MISSED'}",
                flush=True,
            )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
