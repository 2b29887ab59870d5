"""Ten kernels share four places through parks and wakes, while things are killed at random.

    python -m tests.agent.parking_proof --wakes 1000 --seed 1

The hub, the service, the agent, the library and the processes are real, and the card is simulated.
The seed fixes each kernel's pauses and the order of the kills, but not how they interleave.
"""

import argparse
import random
import tempfile
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise

import psutil
from sqlalchemy import text

from fracspawner import settings
from fracspawner.store.database import connect, url_of
from fracspawner.units import MIB
from tests.agent.kernels import KernelHub
from tests.faults.checker import Checker
from tests.support.hub import wait_for

USERS = [f"student{number}" for number in range(10)]
PLACES, SLICE_MIB, RESERVE_MIB = 4, 512, 256
BALLAST_MIB = 380
"""With its context, a kernel then has 480 MiB, so that the card cannot hold a fifth."""
PRICE_MICRO_S = 1000
SETTINGS = {
    "pools": {"t4": {"vram": f"{PLACES * SLICE_MIB + RESERVE_MIB}MiB", "max_cards": 1}},
    "profiles": {
        "small": {"vram": f"{SLICE_MIB}MiB", "compute": 25, "price": 3.6, "on_demand": True}
    },
    "admission": {"reserve": f"{RESERVE_MIB}MiB"},
    "parking": {"enabled": True, "after": "1s"},
    "autostop": {"grace": "1s"},
    "courses": {"dl101": {"students": USERS, "quota": [{"amount": 100, "until": "2999-01-01"}]}},
}
_STALLED_S = 180


class Student:
    """Runs a cell now and then, and starts another kernel when theirs is killed."""

    def __init__(self, hub, user, seed):
        self._hub, self._user, self._random = hub, user, random.Random(f"{seed} {user}")
        self.kernel = hub.new_kernel(user)
        self._killed = None
        self.answers = Counter()

    def kill_kernel(self):
        self._killed = self.kernel
        self._killed.kill()

    def work(self, done):
        while not done.is_set():
            try:
                self.kernel.begin(f"use({BALLAST_MIB})")
                self.answers[self.kernel.answer(_STALLED_S)] += 1
            except (EOFError, ConnectionError):
                assert self._killed is self.kernel, f"a kernel died\n{self.kernel.stderr()}"
                self.kernel.end()
                if not done.is_set():
                    self.kernel = self._hub.new_kernel(self._user)
            # Some cells come just as the kernel parks.
            done.wait(self._random.choice([0.2, 1.0, 1.1, 1.2, 2, 2.5]))


def kill_one(hub, students, kind, choose):
    """False if there is none of that kind just now."""
    if kind == "kernel":
        choose.choice(students).kill_kernel()
        return True
    victim = hub.service_process() if kind == "service" else next(iter(hub.agents()), None)
    with suppress(psutil.NoSuchProcess):
        if victim is not None:
            victim.kill()
            return True
    return False


def play(hub, students, wakes, kills, choose):
    """Spreads the kills over the wakes. Returns the most kernels seen on the card at once."""
    card, done, most = hub.machine.cards[0], threading.Event(), 0
    due = sorted(choose.uniform(0.05, 0.9) * wakes for _ in kills)
    woken, woken_at, kills = 0, time.monotonic(), list(kills)
    self_tests = 1  # Each new agent wakes a process of its own, which is not counted.
    with ThreadPoolExecutor(len(students)) as pool:
        working = [pool.submit(student.work, done) for student in students]
        try:
            while (woken < wakes or kills) and not any(each.done() for each in working):
                record = card.record()
                sizes = record.used_bytes.values()
                most = max(most, sum(size > BALLAST_MIB * MIB for size in sizes))
                if (count := record.restores - self_tests) > woken:
                    woken, woken_at = count, time.monotonic()
                assert time.monotonic() < woken_at + _STALLED_S, "nothing wakes any more"
                if kills and woken >= due[-len(kills)]:
                    time.sleep(choose.uniform(0, 0.3))
                    if kill_one(hub, students, kills[0], choose):
                        self_tests += kills.pop(0) != "kernel"
                time.sleep(0.02)
        finally:
            done.set()
            for student in students:
                student.kill_kernel()
    for each, student in zip(working, students, strict=True):
        student.kernel.end()
        each.result()
    return most


def check_ledger(hub):
    """Returns the number of paid leases, and their seconds."""
    engine = connect(url_of(settings.load(hub.plan.settings)))
    with engine.connect() as connection:
        Checker(reserve_mib=RESERVE_MIB)(connection)
        paid = connection.execute(text("SELECT * FROM leases WHERE rate > 0 AND ready_at > 0"))
        spans = defaultdict(list)
        for lease in paid:
            spans[lease.home_id].append((lease.ready_at, lease.stopped_at))
        spent = connection.scalar(text("SELECT sum(amount) FROM entries WHERE kind != 'grant'"))
    engine.dispose()
    assert len(spans) == len(USERS) and None not in spans, "not every server was served"
    for own in spans.values():
        for earlier, later in pairwise(sorted(own)):
            assert earlier[1] <= later[0], f"a second was charged twice: {earlier}, {later}"
    seconds = sum(end - start for own in spans.values() for start, end in own)
    assert spent == seconds * PRICE_MICRO_S > 0
    return sum(map(len, spans.values())), seconds


def prove(folder, wakes, seed, kills):
    """`kills` counts each of `kernel`, `agent` and `service`. Returns the run's figures."""
    choose, order = random.Random(seed), list(Counter(kills).elements())
    choose.shuffle(order)
    with KernelHub(folder, SETTINGS) as hub:
        card = hub.machine.cards[0]
        card.set_checkpoints(checkpoint_ms=50, restore_ms=50)
        for user in USERS:
            hub.start(user, profile="small")
        students, began = [Student(hub, user, seed) for user in USERS], time.monotonic()
        most = play(hub, students, wakes, order, choose)
        took_s, record = time.monotonic() - began, card.record()
        hub.wait_until_ready()
        assert all(hub.server(user) for user in USERS), "a server was stopped"
        wait_for(lambda: hub.cards()[0]["slices"] == 0, "every slice to be given back")
        leases, paid_s = check_ledger(hub)
        assert "Traceback" not in hub.log(), hub.log()

    answers = sum((student.answers for student in students), Counter())
    assert set(answers) == {True}, f"a buffer changed, or a call failed: {answers}"
    assert (record.fatal_restores, record.fatal_checkpoints, record.blocked_calls) == (0, 0, 0)
    assert (record.refused_allocations, most) == (0, PLACES), "the card was overfilled, or unused"
    return {
        "seconds": round(took_s),
        "cells": answers[True],
        "parks, self-tests included": record.checkpoints,
        "wakes, self-tests included": record.restores,
        "kills": dict(kills),
        "peak MiB": f"{record.peak_used_bytes // MIB} of {card.vram_mib}",
        "paid leases": leases,
        "paid seconds": paid_s,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--wakes", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", metavar="FOLDER", help="for the hub's log and database")
    options = parser.parse_args()
    rare = max(1, options.wakes // 100)
    kills = {"kernel": 5 * rare, "agent": rare, "service": rare}
    with tempfile.TemporaryDirectory() as folder:
        figures = prove(options.keep or folder, options.wakes, options.seed, kills)
    for name, figure in figures.items():
        print(f"{name}: {figure}")


if __name__ == "__main__":
    main()
