"""Writes a term's worth of ended leases, and their charges, straight into a database."""

from __future__ import annotations

import random
import time
from collections import Counter
from typing import Any

from sqlalchemy import insert

from fracspawner.store.tables import Card, Course, Entry, EntryKind, Fund, Lease, Payer, Server
from fracspawner.store.tables.base import person_ids
from fracspawner.store.transaction import Tx

WEEKS = 14
_RATE = 120_000
_BATCH = 10_000
_CARDS = 20


def write_history(tx: Tx, count: int) -> None:
    """Every student of every course has an equal part, spread over the past weeks."""
    chance, spent = random.Random(0), Counter[str]()
    people = [(key, name) for key, each in tx.settings.courses.items() for name in each.students]
    ids = person_ids(tx.db.connection(), [name for _, name in people])
    span_s = WEEKS * 7 * 86400
    first = int(time.time()) - span_s - 7200
    held = {"pool": "t4", "state": "gone", "requested_at": first, "gone_at": int(time.time())}
    for number in range(_CARDS):
        tx.add(Card(id=f"past{number}", uuid=f"GPU-past{number}", **held))
    for start in range(0, count, _BATCH):
        leases: list[dict[str, Any]] = []
        servers: list[dict[str, Any]] = []
        entries: list[dict[str, Any]] = []
        for number in range(start, min(count, start + _BATCH)):
            course_id, user = people[number % len(people)]
            ready, seconds = first + span_s * number // count, chance.randrange(300, 3600)
            end, amount = ready + seconds, _RATE * seconds // 3600
            spent[course_id] += amount
            whose = {"course_id": course_id, "person_id": ids[user]}
            lease = {"number": number + 1, "id": f"{chance.getrandbits(128):032x}", **whose}
            lease |= {"state": "ended", "end_reason": "user", "rate": _RATE, "charged": amount}
            lease |= {"profile": "eighth", "profile_name": "eighth", "pool": "t4", "vram_mib": 1856}
            lease |= {"compute_bp": 1250, "vram_peak_mib": 1500}
            lease |= {"card_id": f"past{number % _CARDS}"}
            lease |= {"sampled_s": seconds, "vram_used_mib_s": 900 * seconds}
            lease |= {"options": {"profile": "eighth", "course": course_id}}
            lease |= dict.fromkeys(("created_at", "placed_at", "ready_at"), ready)
            lease |= dict.fromkeys(("stopped_at", "ended_at", "billed_until"), end)
            server = {key: lease[key] for key in ("id", "person_id", "state", "ready_at")}
            server |= {"name": "", "notice_s": 300, "grace_s": 30, "seen_at": end}
            servers.append({**server, "end_cause": "asked"})
            leases.append({**lease, "server_id": lease["id"], "saved_ms": 875 * seconds})
            entry = {"kind": EntryKind.CHARGE, "payer": Payer.USER, "amount": amount, **whose}
            entry |= {"start_at": ready, "end_at": end, "counts_at": end - 1, "written_at": end}
            entries.append({**entry, "lease_id": lease["id"]})
        tx.db.execute(insert(Server.__table__), servers)
        tx.db.execute(insert(Lease.__table__), leases)
        tx.db.execute(insert(Entry.__table__), entries)
    for course_id, amount in spent.items():
        course = tx.need(Course, course_id)
        course.spent += amount
        tx.need(Fund, course.fund_id).spent += amount
