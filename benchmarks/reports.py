"""How long each report over a term of history takes, and how much it slows an admission."""

from __future__ import annotations

import argparse
import asyncio
import json
import os
import sys
import tempfile
import time
import uuid
from pathlib import Path
from statistics import median

from benchmarks import verdict
from benchmarks.campus import timed
from benchmarks.history import LEASES, TIMED, University

LEAST_ROUNDS = 40
MOST_SLOWED = 2
REPORTS = (
    "usage?by=department",
    "usage?by=profile",
    "usage?by=hour&format=csv",
    "chargeback",
    "courses/course0/ledger.csv",
    "planning",
    "planning/replay",
)


async def admission_s(campus: University) -> float:
    lease_id = uuid.uuid4().hex
    request = {"user": TIMED, "groups": [], "lease_id": lease_id, "options": {"profile": "eighth"}}
    seconds = await timed(campus.call("spawner/admit", request, campus.key))
    await campus.call(f"spawner/leases/{lease_id}/release", {}, campus.key)
    await asyncio.sleep(0.05)
    return seconds


async def report(campus: University, path: str) -> None:
    while True:
        body = (await campus.call(path)).body
        if path != "planning/replay" or json.loads(body)["result"]:
            return


async def beside(campus: University, path: str) -> tuple[list[float], float]:
    """The admissions' times while the report runs again and again, and the report's own."""
    admissions, reports = list[float](), []
    while len(admissions) < LEAST_ROUNDS:
        running = asyncio.create_task(timed(report(campus, path)))
        while not running.done():
            admissions.append(await admission_s(campus))
        reports.append(running.result())
    return admissions, median(reports)


async def measure(campus: University) -> dict[str, bool]:
    """Each report is compared with admissions just before it, since a machine's load drifts."""
    targets = {}
    for path in REPORTS:
        alone = [await admission_s(campus) for _ in range(LEAST_ROUNDS)]
        during, report_s = await beside(campus, path)
        ratio = median(during) / median(alone)
        print(
            f"{path:28}{report_s:6.1f} s. Admission: {1000 * median(alone):.0f} ms alone, "
            f"{ratio:.2f}x beside it; at worst {1000 * max(alone):.0f} ms of {len(alone)} and "
            f"{1000 * max(during):.0f} ms of {len(during)}. Load {os.getloadavg()[0]:.1f}",
            flush=True,
        )
        targets[f"admission within {MOST_SLOWED}x beside {path}"] = ratio <= MOST_SLOWED
    return targets


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", type=float, default=1, metavar="FRACTION")
    part, began = parser.parse_args().part, time.monotonic()
    with tempfile.TemporaryDirectory() as folder, University(Path(folder), part) as campus:
        print(
            f"{round(LEASES * part):,} leases, written in {time.monotonic() - began:.0f} s, on "
            f"{os.cpu_count()} cores. Agents are stubs.",
            flush=True,
        )
        return verdict(asyncio.run(measure(campus)))


if __name__ == "__main__":
    sys.exit(main())
