"""How closely compute shares hold, by the simulated card's own record of who ran.

    python -m benchmarks.shares [--peer 'env LD_PRELOAD=other.so CAP=25'] [PART ...]

The card has 2 ms hardware slices and 0.1 ms switches. One slice is measured with no agent, and
several with the real one. It exits with 1 if a figure misses its target.
"""

import argparse
import math
import os
import shlex
import statistics
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from benchmarks.clients import Client, build, ending, in_slice, start_together
from fracspawner import simulator
from fracspawner.slice import Limits

US, MS = 1000, 1_000_000
CAP_PERCENT = 25
WARM_S = 1.6

# name: (options of native/load.c, processes)
WORKLOADS = {
    "20 µs kernels": ({"kernel_ns": 20 * US, "kernels": 500}, 1),
    "100 µs, a wait after each": ({"kernel_ns": 100 * US}, 1),
    "200 µs kernels": ({"kernel_ns": 200 * US, "kernels": 50}, 1),
    "2 ms kernels": ({"kernel_ns": 2 * MS, "kernels": 10}, 1),
    "20 ms, never waited for": ({"kernel_ns": 20 * MS, "sync": 0}, 1),
    "200 ms kernels": ({"kernel_ns": 200 * MS}, 1),
    "20 µs, then 200 ms": (
        {"kernel_ns": 20 * US, "sync": 0, "then_ns": 200 * MS, "after_ns": 2400 * MS},
        1,
    ),
    "grids of 65,536 blocks": ({"kernel_ns": 500 * US, "kernels": 20, "blocks": 65536}, 1),
    "graphs of 20 x 1 ms": ({"kernel_ns": MS, "kernels": 20, "graph": 1}, 1),
    "5 ms of work, 3 ms of CPU": ({"kernel_ns": 100 * US, "kernels": 50, "gap_ns": 3 * MS}, 1),
    "16 streams of 1 ms": ({"kernel_ns": MS, "kernels": 32, "streams": 16}, 1),
    "16 streams of 50 µs": ({"kernel_ns": 50 * US, "kernels": 320, "streams": 16}, 1),
    "16 streams that each fill the card": (
        {"kernel_ns": MS, "kernels": 32, "streams": 16, "blocks": 4096},
        1,
    ),
    "4 threads of 2 ms": ({"kernel_ns": 2 * MS, "threads": 4}, 1),
    "behind a kernel that waits": ({"kernel_ns": MS, "kernels": 2, "delayed": 1}, 1),
    "per-thread stream": ({"kernel_ns": 50 * US, "kernels": 200, "per_thread": 1}, 1),
    "4 processes of 2 ms": ({"kernel_ns": 2 * MS, "kernels": 10}, 4),
    "4 processes of 100 µs": ({"kernel_ns": 100 * US, "kernels": 100}, 4),
}
LIGHT = {
    "2 ms of work, 18 ms of CPU": {"kernel_ns": 100 * US, "kernels": 20, "gap_ns": 18 * MS},
    "50 µs, 400 µs of CPU": {"kernel_ns": 50 * US, "sync": 0, "gap_ns": 400 * US},
}
# Work that takes more of the card's time if its launches are held one by one.
FRAGILE = {
    "autotuning, 2 x 1 ms": {"kernel_ns": MS, "kernels": 2, "delayed": 1},
    "autotuning, 40 x 50 µs": {"kernel_ns": 50 * US, "kernels": 40, "delayed": 1},
    "4 streams of 2 ms": {"kernel_ns": 2 * MS, "kernels": 20, "streams": 4},
    "4 streams of 100 µs": {"kernel_ns": 100 * US, "kernels": 200, "streams": 4},
    "4 streams of 50 ms": {"kernel_ns": 50 * MS, "kernels": 4, "streams": 4},
    "4 streams, filled one after another": {
        "kernel_ns": 2 * MS,
        "kernels": 40,
        "streams": 4,
        "by_stream": 1,
    },
    "4 streams, each filled with 100 ms": {
        "kernel_ns": 10 * MS,
        "kernels": 40,
        "streams": 4,
        "by_stream": 1,
    },
    "4 threads, a stream each": {"kernel_ns": 2 * MS, "kernels": 5, "threads": 4},
}
BUSY = [
    {"kernel_ns": 5 * MS, "kernels": 10},
    {"kernel_ns": 100 * US, "kernels": 500},
    {"kernel_ns": MS, "kernels": 50, "graph": 1},
    {"kernel_ns": 20 * MS, "kernels": 2},
]
# A kernel just over the hardware's turn waits out a neighbour's whole turn for its last moments.
OVER_A_TURN = {"kernel_ns": 2150 * US, "kernels": 12}
PAIRS = {
    "5 ms and 5 ms": (BUSY[0], BUSY[0]),
    "100 µs and graphs": (BUSY[1], BUSY[2]),
    "just over a turn": (OVER_A_TURN, OVER_A_TURN),
}
CROWDED = {
    "50 µs, 50 µs of CPU": {"kernel_ns": 50 * US, "sync": 0, "gap_ns": 50 * US},
    **{name: WORKLOADS[name][0] for name in ("100 µs, a wait after each", "16 streams of 50 µs")},
}


class Bench:
    def __init__(self, folder, seconds, peer):
        self.folder, self.seconds, self.peer = folder, seconds, peer
        self.program = build("load", folder)
        self.missed = 0

    def row(self, name, text, met=True):
        self.missed += not met
        print(f"  {name:44}{text}{'' if met else '   MISSED'}", flush=True)

    def watch(self, card, groups, seconds=None):
        """The part of the time that each group of clients ran for, and that the card was busy."""
        start_together([client for group in groups for client in group])
        time.sleep(WARM_S)
        first = card.record()
        time.sleep(seconds or self.seconds)
        last = card.record()
        ran, span_s = last.delivered_s - first.delivered_s, last.at_s - first.at_s
        for client in (client for group in groups for client in group):
            if client.process.poll() is not None:
                raise RuntimeError(f"a client ended with status {client.process.returncode}")
        parts = [100 * sum(ran[client.pid] for client in group) / span_s for group in groups]
        return parts, 100 * (last.busy_s - first.busy_s) / span_s

    @contextmanager
    def new_card(self, cap_percent=None):
        """A card with no agent, and the environment of a slice of it, or with no cap of none."""
        with tempfile.TemporaryDirectory(dir=self.folder) as name:
            machine = simulator.create(Path(name) / "cards")
            card, environment = machine.cards[0], machine.environment(os.environ)
            if cap_percent:
                limits = Limits(card.uuid, 4096, compute_bp=round(100 * cap_percent))
                environment = in_slice(Path(name) / "slice", limits, environment)
            yield card, environment

    def alone(self, options, processes=1, cap_percent=None, prefix=(), seconds=None):
        """The percentage of a new card that a workload gets, with no agent."""
        with self.new_card(cap_percent) as (card, environment):
            clients = (
                Client(self.program, environment, prefix, **options) for _ in range(processes)
            )
            with ending(clients) as started:
                return self.watch(card, [started], seconds)[1]

    def cap(self):
        print(f"One slice under a cap of {CAP_PERCENT}%, with no agent. Target: within 2 points")
        for name, (options, processes) in WORKLOADS.items():
            # A kernel cannot be split, so the window holds many of the longest.
            longest_s = max(options["kernel_ns"], options.get("then_ns", 0)) / 1e9
            seconds = max(self.seconds, 80 * longest_s)
            got = self.alone(options, processes, CAP_PERCENT, seconds=seconds)
            text = f"{got:5.1f}%"
            if self.peer:
                text += f"   peer {self.alone(options, processes, None, self.peer, seconds):5.1f}%"
            self.row(name, text, abs(got - CAP_PERCENT) <= 2)

    def job(self, options, cap_percent=None):
        """The seconds that a job takes on a new card, and those of them that the card is busy."""
        with (
            self.new_card(cap_percent) as (card, environment),
            ending([Client(self.program, environment, **options)]) as [client],
        ):
            start_together([client])
            began = time.monotonic()
            if client.process.wait():
                raise RuntimeError(f"a client ended with status {client.process.returncode}")
            return time.monotonic() - began, card.record().busy_s

    def fragile(self):
        print("Jobs that holding can harm. Target: within 25% of what the cap alone explains")
        for name, options in FRAGILE.items():
            side_by_side = options.get("streams", 1)
            rounds = 2000 * MS * side_by_side // (options["kernel_ns"] * options["kernels"])
            _, busy_s = self.job(options | {"rounds": rounds})
            ratios = [
                self.job(options | {"rounds": rounds}, cap)[0] / (busy_s * 100 / cap)
                for cap in (CAP_PERCENT, CAP_PERCENT / 2)
            ]
            text = f"{ratios[0]:.2f} times at {CAP_PERCENT}%, {ratios[1]:.2f} at half of that"
            self.row(name, text, max(ratios) <= 1.25)

    def light(self):
        print("Jobs that need less than that cap. Target: within 5% of their speed in no slice")
        for name, options in LIGHT.items():
            free, got = self.alone(options), self.alone(options, 1, CAP_PERCENT)
            self.row(name, f"{got:5.1f}%, and {free:.1f}% in no slice", got >= 0.95 * free)

    def together(self, jobs, measure=None):
        """Slices on one card with its agent. A job is a cap in percent and a workload."""
        from tests.agent.rig import Rig

        with Rig() as rig:
            leases = [rig.lease(1024, compute_bp=round(100 * cap)) for cap, _ in jobs]
            clients = (
                Client(self.program, rig.environment(lease), **options)
                for lease, (_, options) in zip(leases, jobs, strict=True)
            )
            with ending(clients) as started:
                for lease, client in zip(leases, started, strict=True):
                    lease.root_pid = client.pid
                if measure:
                    return measure(started)
                return self.watch(rig.card, [[client] for client in started], 2 * self.seconds)

    def pair(self):
        print("Two slices that fill the card. Target: within 2 points of the time delivered")
        for name, (first, second) in PAIRS.items():
            parts, busy = self.together([(30, first), (70, second)])
            small, large = (100 * part / sum(parts) for part in parts)
            text = f"{small:.1f}% and {large:.1f}%, of a card {busy:.1f}% busy"
            self.row(f"caps of 30% and 70%, {name}", text, abs(small - 30) <= 2)

    def crowded(self):
        print("A slice of 10% beside three busy ones of 25%. Target: within 2 points")
        for name, options in CROWDED.items():
            parts, _ = self.together([(10, options), *[(25, BUSY[0])] * 3])
            self.row(name, f"{parts[0]:5.1f}%", abs(parts[0] - 10) <= 2)

    def eight(self):
        print("Eight busy slices of 12.5%. Targets: the card 90% busy, each within 10% of alone")
        alone = [self.alone(options, 1, 12.5) for options in BUSY]
        parts, busy = self.together([(12.5, options) for options in BUSY * 2])
        speeds = [100 * part / own for part, own in zip(parts, alone * 2, strict=True)]
        self.row("the card is busy", f"{busy:.1f}%", busy >= 90)
        met = all(abs(speed - 100) <= 10 for speed in speeds)
        self.row("speed, of the speed alone", f"{min(speeds):.1f}% to {max(speeds):.1f}%", met)

    def latency(self):
        print("A light slice beside seven busy ones. Target: under 100 ms at p95")
        light = {"kernel_ns": MS, "gap_ns": 20 * MS, "timed": 1}

        def measure(clients):
            start_together(clients)
            return sorted(int(clients[0].line()) / MS for _ in range(math.ceil(60 * self.seconds)))

        times = self.together([(12.5, light), *((12.5, each) for each in (BUSY * 2)[:7])], measure)
        p95 = statistics.quantiles(times, n=20)[-1]
        text = f"median {statistics.median(times):.1f} ms, p95 {p95:.1f} ms"
        self.row("launch and wait for a 1 ms kernel", text, p95 < 100)


def main():
    parts = ["cap", "fragile", "light", "pair", "crowded", "eight", "latency"]
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(parts)}")
    parser.add_argument("--peer", metavar="PREFIX", help="runs another library with a cap of 25%%")
    parser.add_argument("--seconds", type=float, default=4, help="to watch each workload for")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"there is no part {min(unknown)}")
    print("Compute shares, on a simulated card")
    with tempfile.TemporaryDirectory(prefix="fracspawner-bench-") as folder:
        bench = Bench(Path(folder), args.seconds, shlex.split(args.peer or ""))
        for part in args.parts or parts:
            print()
            getattr(bench, part)()
    return int(bench.missed > 0)


if __name__ == "__main__":
    sys.exit(main())
