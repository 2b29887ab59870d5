"""A large lab is warmed and ended, while someone keeps loading the hub's pages."""

from __future__ import annotations

import argparse
import asyncio
import json
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import verdict
from benchmarks.campus import Campus, names, timed
from fracspawner.rules.labs import lead_s

LABS = "services/fracspawner/api/courses/dl101/labs"


async def watch(campus: Campus, lab: str, done: Callable[[Any], bool]) -> tuple[float, str]:
    """The seconds until the instructor's live view satisfies `done`, and words for them."""
    waits: list[float] = []

    async def browse() -> None:
        while True:
            waits.append(await timed(campus.fetch("GET", "hub/login")))
            await asyncio.sleep(0.5)

    began, browsing = time.perf_counter(), asyncio.create_task(browse())
    while not done(live := json.loads((await campus.fetch("GET", f"{lab}/seats")).body)):
        if browsing.done():
            browsing.result()
        if time.perf_counter() - began > 1800:
            raise TimeoutError(live["counts"])
        await asyncio.sleep(3)
    browsing.cancel()
    seconds = time.perf_counter() - began
    return seconds, (
        f"{seconds:.0f} s; the hub's login page took "
        f"{median(waits) * 1000:.0f} ms at the median and {max(waits):.1f} s at worst"
    )


async def hold_lab(campus: Campus, seats: int) -> int:
    ahead_s = lead_s(seats, requests_cards=False)
    start = datetime.now(UTC) + timedelta(seconds=ahead_s)
    wish = {"start": start.isoformat(), "minutes": 60, "profile": "eighth"}
    lab = f"{LABS}/{json.loads((await campus.fetch('POST', LABS, wish)).body)['id']}"
    ready_s, took = await watch(campus, lab, lambda live: live["counts"].get("ready") == seats)
    print(
        f"  Of the {ahead_s} s before the start, {campus.stubs()['servers']:,} were ready in {took}"
    )

    await campus.fetch("PATCH", lab, {"start": "now"})
    await watch(campus, lab, lambda live: all(seat["charged"] for seat in live["seats"]))
    await campus.fetch("POST", f"{lab}/end", {})
    stopped_s, took = await watch(
        campus,
        lab,
        lambda _: not campus.stubs()["servers"] and not any(c["slices"] for c in campus.cards()),
    )
    print(f"  After the end, all were stopped and their places free in {took}")
    return verdict({"ready by the start": ready_s <= ahead_s, "stopped in 120 s": stopped_s <= 120})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seats", type=int, default=1000)
    seats = parser.parse_args().seats
    cards, quota = -(-seats // 8), [{"amount": 10, "until": "2999-01-01"}]
    settings = {
        "courses": {"dl101": {"students": names(seats), "quota": quota, "budget": 10_000}},
        "service": {"starts_in_flight": 20},
    }
    print(f"{seats:,} seats on {cards} cards. Servers and agents are stubs.", flush=True)
    with tempfile.TemporaryDirectory() as folder, Campus(Path(folder), settings, cards) as campus:
        return asyncio.run(hold_lab(campus, seats))


if __name__ == "__main__":
    sys.exit(main())
