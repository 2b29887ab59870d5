"""An evening of 200 students on 8 cards in eighths, on demand and always on.

The service's code and its database are real, on a clock that the benchmark turns. The students and
the agents are played, so the times to park and to wake are assumptions, not measurements.
"""

from __future__ import annotations

import argparse
import heapq
import random
import sys
import tempfile
import uuid
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mean
from typing import Any, Literal

from benchmarks import verdict
from fracspawner import settings as settings_files
from fracspawner.backends.base import CardStatus
from fracspawner.errors import Refused
from fracspawner.keys import Keys
from fracspawner.messages.agent import AgentReport, CardReading, Demand, SliceReading
from fracspawner.messages.spawner import StartRequest
from fracspawner.rules.on_demand import HURRIED_PARK_S
from fracspawner.service.admission import gates, starting, status
from fracspawner.service.cards import inventory
from fracspawner.service.leases import lifecycle
from fracspawner.service.leases.activity import Activity
from fracspawner.service.parts import make_runner
from fracspawner.store.tables import Card, Lease
from fracspawner.store.transaction import Tx
from fracspawner.units import HOUR_S

STUDENTS, CARDS = 200, 8
CARD_MIB, SLICE_MIB, PRICE = 16896, 2048, 0.2
BURST_S = (30, 90)
PARK_S = WAKE_S = 2
BEGINS = 1_800_000_000


@dataclass
class Student:
    """Reads, runs a burst of GPU work, and reads again, in one kernel that keeps a full slice."""

    lease_id: str
    state: Literal["reading", "wants", "holds", "parking"] = "reading"
    parked: bool = False
    next_burst_at: int = 0
    busy_until: int = 0
    parked_by: int = 0
    park_after_s: float | None = None
    gpu_s: int = 0

    def reading(self, now: int) -> SliceReading:
        holds = self.state in ("holds", "parking")
        demand = Demand(
            wants=self.state == "wants",
            holds=holds,
            idle_s=max(0, now - self.busy_until) if holds else None,
            parked_mib=SLICE_MIB * self.parked,
        )
        held_mib = SLICE_MIB * holds
        return SliceReading(
            lease_id=self.lease_id, vram_mib=held_mib, counted_mib=held_mib, demand=demand
        )


@dataclass
class Result:
    served: int = 0
    waits_s: list[int] = field(default_factory=list)
    paid: list[float] = field(default_factory=list)
    """For each student who was served, as a part of the always-on price for the evening."""
    gpu_s: int = 0
    most_parked_mib: int = 0
    """Beside any one card."""

    def wait_at(self, part: float) -> int:
        return sorted(self.waits_s)[min(len(self.waits_s) - 1, int(part * len(self.waits_s)))]


class Evening:
    def __init__(self, folder: Path, use: float, on_demand: bool, length_s: int) -> None:
        given = {
            "profiles": {"eighth": {"vram": "1/8", "price": PRICE, "on_demand": on_demand}},
            "parking": {"enabled": True},
            "autostop": {"idle": "never", "max_runtime": "never"},
            "courses": {"class": {"everyone": True}},
            "service": {"state_dir": str(folder)},
        }
        self.now, self.ends, self.use, self.on_demand = BEGINS, BEGINS + length_s, use, on_demand
        self.runner = make_runner(settings_files.load(given), lambda: self.now)
        self.activity, self.keys, self.chance = Activity(), Keys.load(folder), random.Random(1)
        self.by_card: dict[str, list[Student]] = defaultdict(list)
        self.result = Result()

    def play(self) -> Result:
        try:
            self._bring_cards()
            self._start_servers()
            due = [(BEGINS, card_id) for card_id in self.by_card] if self.on_demand else []
            while due and due[0][0] < self.ends:
                self.now, card_id = heapq.heappop(due)
                heapq.heappush(due, (self._step(card_id), card_id))
            self.now = self.ends
            self.runner.write_now(self._count_up)
        finally:
            self.runner.close()
        return self.result

    def _bring_cards(self) -> None:
        write = self.runner.write_now
        cards = [CardReading(uuid=f"GPU-{n}", model="T4", vram_mib=CARD_MIB) for n in range(CARDS)]
        write(inventory.note_machines_cards, cards)
        ids = write(lambda tx: {card.uuid: card.id for card in tx.all(Card)})
        for card in cards:
            write(inventory.note_statuses, [CardStatus(ids[card.uuid], agent_address="agent")])
            write(gates.answer_report, ids[card.uuid], AgentReport(card=card), *self._state)

    @property
    def _state(self) -> tuple[Activity, Keys]:
        return self.activity, self.keys

    def _start_servers(self) -> None:
        def start(tx: Tx, user: str) -> Lease:
            options = {"profile": "eighth"}
            request = StartRequest(user=user, lease_id=uuid.uuid4().hex, options=options)
            lease = starting.admit(tx, request)
            assert isinstance(lease, Lease) and lease.server is not None
            lifecycle.mark_ready(tx, lease.server)
            return lease

        for number in range(STUDENTS):
            try:
                lease = self.runner.write_now(start, f"student{number}")
            except Refused:
                continue
            student = Student(lease.id, next_burst_at=self.now + self._reading_s())
            self.by_card[lease.card_id or ""].append(student)

    def _reading_s(self) -> int:
        return 1 + round(self.chance.expovariate(self.use / (1 - self.use) / mean(BURST_S)))

    def _step(self, card_id: str) -> int:
        """Play this second on one card. Gives the next in which a report could differ."""
        students, now = self.by_card[card_id], self.now
        for student in students:
            if student.state == "parking" and now >= student.parked_by:
                student.state, student.parked = "reading", True
            if student.state == "holds" and now >= student.next_burst_at:
                self._begin_burst(student, now)
            elif student.state == "reading" and now >= student.next_burst_at:
                student.state = "wants"
        report = AgentReport(slices=[student.reading(now) for student in students], parks=True)
        answer = self.runner.write_now(gates.answer_report, card_id, report, *self._state)
        orders = {order.lease_id: order.gate for order in answer.slices}
        for student in students:
            self._obey(student, orders[student.lease_id])
        parked_mib = SLICE_MIB * sum(student.parked for student in students)
        self.result.most_parked_mib = max(self.result.most_parked_mib, parked_mib)
        waited_for = any(student.state == "wants" for student in students)
        times = (time for student in students for time in _times_of(student, waited_for))
        return min(time for time in times if time > now)

    def _obey(self, student: Student, gate: Any) -> None:
        now, student.park_after_s = self.now, gate.park_after_s
        if student.state == "wants" and gate.state == "attached":
            self.result.waits_s.append(now - student.next_burst_at)
            self._begin_burst(student, now + WAKE_S * student.parked)
            student.state, student.parked = "holds", False
        elif student.state == "holds" and now - student.busy_until >= gate.park_after_s:
            student.state, student.parked_by = "parking", now + PARK_S

    def _begin_burst(self, student: Student, at: int) -> None:
        student.busy_until = at + self.chance.randint(*BURST_S)
        student.gpu_s += max(0, min(student.busy_until, self.ends) - at)
        student.next_burst_at = student.busy_until + self._reading_s()

    def _count_up(self, tx: Tx) -> None:
        result, always_on = self.result, PRICE * (self.ends - BEGINS) / HOUR_S
        for student in (each for students in self.by_card.values() for each in students):
            if student.state == "wants":
                result.waits_s.append(self.now - student.next_burst_at)
            if student.gpu_s or not self.on_demand:
                lease = tx.need(Lease, student.lease_id)
                result.paid.append(
                    status.status_of(tx, lease, self.activity, "").charged / always_on
                )
                result.served += 1
                result.gpu_s += student.gpu_s


def _times_of(student: Student, waited_for: bool) -> list[int]:
    """When something about the student next changes, unless the service changes it sooner."""
    if student.state == "parking":
        return [student.parked_by]
    times = [student.next_burst_at]
    if student.state == "holds":
        times.append(student.busy_until + round(student.park_after_s or 0))
        if waited_for:
            times.append(student.busy_until + HURRIED_PARK_S)
    return times


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=4)
    evening_s = round(parser.parse_args().hours * HOUR_S)
    print(f"Students and agents are played. A park and a wake are each taken to last {PARK_S} s.")
    results = {}
    for name, use, on_demand, length_s in (
        ("10% use", 0.1, True, evening_s),
        # With a line on every card this is far slower to play, and it is steady within minutes.
        ("30% use, for a quarter of the evening", 0.3, True, evening_s // 4),
        ("always on", 0.1, False, evening_s),
    ):
        with tempfile.TemporaryDirectory() as folder:
            found = results[name] = Evening(Path(folder), use, on_demand, length_s).play()
        line = f"{name}: {found.served} of {STUDENTS} served, who pay {mean(found.paid):.0%} of "
        line += f"the always-on price (at most {max(found.paid):.0%})"
        if on_demand:
            quick = sum(wait < 5 for wait in found.waits_s) / len(found.waits_s)
            line += (
                f" and use the GPU {found.gpu_s / found.served / length_s:.0%} of the time; "
                f"{quick:.1%} of {len(found.waits_s):,} attaches wait under 5 s (median "
                f"{found.wait_at(0.5)} s, 95th percentile {found.wait_at(0.95)} s, longest "
                f"{found.wait_at(1)} s); at most {found.most_parked_mib // 1024} GiB "
                "parked beside a card"
            )
        print(line, flush=True)
    light = results["10% use"]
    return verdict(
        {
            "all are served": light.served == STUDENTS,
            "95% of attaches wait under 5 s": light.wait_at(0.95) < 5,
            "the mean student pays at most a third": mean(light.paid) <= 1 / 3,
            "every student pays at most a third": max(light.paid) <= 1 / 3,
        }
    )


if __name__ == "__main__":
    sys.exit(main())
