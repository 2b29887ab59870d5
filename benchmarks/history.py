"""The service with a term of history and many running leases, against an empty one."""

from __future__ import annotations

import argparse
import asyncio
import sqlite3
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from collections.abc import Awaitable
from contextlib import closing
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import verdict
from benchmarks.campus import Campus, gather, names, term, timed
from fracspawner import settings as settings_files
from fracspawner.keys import Keys
from fracspawner.service.parts import make_runner
from fracspawner.store.tables import Base

USERS, LEASES, RUNNING = 5000, 500_000, 1000
COURSE_SIZE, COURSES_A_FUND = 200, 5
ROUNDS = 60
HELD_UP_MS = 50
TIMED, FLOODER = "student0", "student1"
KINDS = ("admission", "spawn form", "status")


def university(users: int) -> dict[str, Any]:
    today, students = date.today(), names(users)
    weeks = timedelta(weeks=term.WEEKS + 1)
    quota = {"weekly": 5, "from": str(today - weeks), "to": str(today + weeks), "carry_over": True}
    count = -(-users // COURSE_SIZE)
    return {
        "funds": {f"fund{n // COURSES_A_FUND}": {"amount": 10**6} for n in range(count)},
        "courses": {
            f"course{n}": {
                "students": students[n * COURSE_SIZE : (n + 1) * COURSE_SIZE],
                "quota": quota,
                "budget": 10**5,
                "fund": f"fund{n // COURSES_A_FUND}",
            }
            for n in range(count)
        },
    }


class University(Campus):
    def __init__(self, folder: Path, part: float) -> None:
        self.users, self.part = max(2, round(USERS * part)), part
        self.running = names(self.users)[2 :: USERS // RUNNING]
        super().__init__(folder, university(self.users), len(self.running) // 8 + 1)

    def boot(self) -> None:
        runner = make_runner(settings_files.load(self.plan.settings))
        runner.write_now(term.write_history, round(LEASES * self.part))
        runner.close()
        super().boot()
        self.key = f"key {Keys.load(self.folder / 'state').spawner}"
        self.tokens = {name: f"token {self.token_of(name)}" for name in (TIMED, FLOODER)}

    def call(self, path: str, body: object = None, auth: str = "") -> Awaitable[Any]:
        return self.fetch("GET" if body is None else "POST", self.service_url + path, body, auth)

    async def latencies(self) -> dict[str, float]:
        """Medians in ms, for one student who starts and stops again and again."""
        found, person = defaultdict(list), {"user": TIMED, "groups": []}
        for _ in range(ROUNDS):
            lease_id = uuid.uuid4().hex
            request = {**person, "lease_id": lease_id, "options": {"profile": "eighth"}}
            for kind, path, body, auth in (
                ("spawn form", "spawner/offer", person, self.key),
                ("admission", "spawner/admit", request, self.key),
                ("status", f"leases/{lease_id}", None, self.tokens[TIMED]),
                ("release", f"spawner/leases/{lease_id}/release", {}, self.key),
            ):
                found[kind].append(await timed(self.call(path, body, auth)))
                await asyncio.sleep(0.04)
        return {kind: median(found[kind]) * 1000 for kind in KINDS}

    async def beside(self, path: str, auth: str, at_once: int) -> tuple[dict[str, float], float]:
        """The same while others ask for `path` without a pause, and how long they wait for it."""
        waits = []

        async def ask() -> None:
            while not (measuring.done() and waits):
                began = time.perf_counter()
                await asyncio.gather(self.call(path, None, auth), return_exceptions=at_once > 1)
                waits.append(time.perf_counter() - began)

        measuring = asyncio.create_task(self.latencies())
        await asyncio.gather(*(ask() for _ in range(at_once)))
        return await measuring, median(waits)

    def database_size(self) -> tuple[int, int]:
        """Rows and bytes."""
        file = self.folder / "state" / "fracspawner.sqlite"
        counts = " + ".join(f'(SELECT count(*) FROM "{name}")' for name in Base.metadata.tables)
        with closing(sqlite3.connect(file)) as database:
            return database.execute(f"SELECT {counts}").fetchone()[0], file.stat().st_size


@dataclass
class Result:
    latencies: dict[str, dict[str, float]]
    summary: str
    targets: dict[str, bool]


async def measure(campus: University, watch_s: float) -> Result:
    await gather(map(campus.start_server, campus.running), 20)
    await asyncio.sleep(watch_s / 4)
    service = campus.service_process()
    size, before, cpu_s = campus.database_size(), campus.stubs(), sum(service.cpu_times()[:2])
    await asyncio.sleep(watch_s)
    cores = (sum(service.cpu_times()[:2]) - cpu_s) / watch_s
    after = campus.stubs()
    rows, grown = (now - then for now, then in zip(campus.database_size(), size, strict=True))
    latencies = {"": await campus.latencies()}
    latencies["during a report"], report_s = await campus.beside("usage?by=user&format=csv", "", 1)
    flood = (f"users/{FLOODER}/offer", campus.tokens[FLOODER], 20)
    latencies["during a flood"], _ = await campus.beside(*flood)
    status = Path(f"/proc/{service.pid}/status").read_text()
    peak_mib = int(status.partition("VmHWM:")[2].split()[0]) / 1024
    answered, failed = (after[key] - before[key] for key in ("answered", "failed"))
    summary = (
        f"{campus.users:,} users, {round(LEASES * campus.part):,} leases, {after['servers']:,} "
        f"running: {cores:.2f} cores, {peak_mib:.0f} MiB at the peak; {answered / watch_s:.0f} "
        f"reports a second, {failed} failed, and the database grew by {rows:,} rows and "
        f"{grown:,} bytes; usage by user takes {report_s:.2f} s"
    )
    targets = {
        "under half a core": cores < 0.5,
        "under 300 MiB": peak_mib < 300,
        "every report answered": not failed,
        "no row added by polling": rows <= 0,
    }
    for when in ("during a report", "during a flood"):
        added = max(latencies[when][kind] - latencies[""][kind] for kind in KINDS)
        targets[f"under {HELD_UP_MS} ms added {when}"] = added < HELD_UP_MS
    return Result(latencies, summary, targets)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", type=float, nargs="+", default=[0.1, 1], metavar="FRACTION")
    parser.add_argument("--watch", type=float, default=120, metavar="SECONDS")
    args = parser.parse_args()
    print("Servers and agents are stubs.")
    empty, missed = None, 0
    for part in (0, *args.parts):
        with tempfile.TemporaryDirectory() as folder, University(Path(folder), part) as campus:
            result = asyncio.run(measure(campus, args.watch if part else 4))
        empty = empty or result.latencies[""]
        print(result.summary)
        for when, found in result.latencies.items():
            times = [f"{k} {found[k]:.1f} ms ({found[k] / empty[k]:.1f}x)" for k in KINDS]
            print(f"  {when or 'alone':16}{', '.join(times)}", flush=True)
        if part:
            alone = result.latencies[""]
            quick = {f"{k} within twice its empty time": alone[k] <= 2 * empty[k] for k in KINDS}
            missed |= verdict(result.targets | quick)
    return missed


if __name__ == "__main__":
    sys.exit(main())
