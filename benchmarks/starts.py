"""A class starts at once: our hub against a stock one with the same stub spawner."""

from __future__ import annotations

import argparse
import asyncio
import sys
import tempfile
from pathlib import Path

from benchmarks import verdict
from benchmarks.campus import Campus, gather, names, timed
from tests.support.hub import wait_for


def start_class(students: list[str], ours: bool) -> tuple[float, float]:
    """Seconds until all are ready, and the CPU seconds that the hub's own process took."""
    quota = [{"amount": 10, "until": "2999-01-01"}]
    settings = {"courses": {"dl101": {"students": students, "quota": quota, "budget": 10_000}}}
    cards = -(-len(students) // 8) if ours else 0
    with tempfile.TemporaryDirectory() as folder, Campus(Path(folder), settings, cards) as campus:
        before = sum(campus.process.cpu_times()[:2])
        seconds = asyncio.run(timed(gather(map(campus.start_server, students), len(students))))
        cpu_s = sum(campus.process.cpu_times()[:2]) - before
        if ours:
            wait_for(lambda: sum(card["slices"] for card in campus.cards()) == len(students))
        return seconds, cpu_s


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--students", type=int, default=150)
    parser.add_argument("--rounds", type=int, default=10)
    args = parser.parse_args()
    print(f"{args.students} students start at once, with no retries. Servers and agents are stubs.")
    stock, ours = [], []
    for _ in range(args.rounds):
        (stock_s, stock_cpu_s), (ours_s, ours_cpu_s) = (
            start_class(names(args.students), leased) for leased in (False, True)
        )
        stock.append(stock_s)
        ours.append(ours_s)
        print(
            f"  stock {stock_s:.1f} s (hub CPU {stock_cpu_s:.1f} s), "
            f"fracspawner {ours_s:.1f} s (hub CPU {ours_cpu_s:.1f} s): "
            f"{ours_s / stock_s:.2f} times",
            flush=True,
        )
    ratio = sum(ours) / sum(stock)
    print(f"All rounds: {ratio:.2f} times the stock hub")
    return verdict({"at most 1.25 times the stock hub": ratio <= 1.25})


if __name__ == "__main__":
    sys.exit(main())
