"""What an attach to a free place adds to a process's first context, on a simulated card.

The hub, the service, its database, the agent and the library are real. New processes take turns in
an on-demand server and an ordinary one, beside a card's worth of other on-demand servers.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from statistics import median, quantiles

from benchmarks import verdict
from tests.agent.kernels import KernelHub
from tests.support.hub import wait_for

SETTINGS = {
    "pools": {"t4": {"vram": "15GiB", "max_cards": 1}},
    "profiles": {"always": {"vram": "1/8"}, "demand": {"vram": "1/8", "on_demand": True}},
    "courses": {"class": {"everyone": True, "quota": [{"amount": 100, "until": "2999-01-01"}]}},
}
SERVERS = 25
MOST_MS = 100


def first_context_ms(hub: KernelHub, user: str) -> float:
    """From before cuInit until a new process has its context."""
    kernel = hub.new_kernel(user)
    try:
        return 1000 * float(kernel.run("seconds_to_open()"))
    finally:
        kernel.end()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=SERVERS)
    rounds, always, demand = parser.parse_args().rounds, [], []
    with tempfile.TemporaryDirectory() as folder, KernelHub(folder, SETTINGS) as hub:
        hub.start("always", profile="always")
        for number in range(SERVERS):
            hub.start(f"student{number}", profile="demand")
        for number in range(rounds):
            # So that no lease lingers from an earlier round, and there is a free place.
            wait_for(lambda: hub.cards()[0]["slices"] == 1)
            always.append(first_context_ms(hub, "always"))
            demand.append(first_context_ms(hub, f"student{number % SERVERS}"))
    added = [each - median(always) for each in demand]
    print(
        f"A first context takes {median(always):.0f} ms always on, and {median(demand):.0f} ms on "
        f"demand. An attach adds {median(added):.0f} ms at the median of {rounds}, "
        f"{quantiles(added, n=10)[-1]:.0f} ms at the 90th percentile, and at most "
        f"{max(added):.0f} ms."
    )
    return verdict({f"the median attach adds under {MOST_MS} ms": median(added) < MOST_MS})


if __name__ == "__main__":
    sys.exit(main())
