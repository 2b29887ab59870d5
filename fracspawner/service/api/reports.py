"""Routes for chargeback, planning and the ledger's CSV."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from fracspawner.errors import Refused
from fracspawner.messages.console import Days
from fracspawner.messages.reasons import Reason
from fracspawner.messages.reports import (
    Chargeback,
    ChargebackQuery,
    Planning,
    PlanningQuery,
    PlanningStep,
    Replay,
    ReplayQuery,
    ReplayResult,
    Trial,
)
from fracspawner.service.api.routing import Call, File, route
from fracspawner.service.api.usage import ACROSS_COURSES, csv_file
from fracspawner.service.courses.permissions import Access
from fracspawner.service.reporting import chargeback, child_process, ledger_export, planning
from fracspawner.service.reporting.spreadsheet import to_csv

T = TypeVar("T")

_ANSWER_WITHIN_S = 20
_FORGET_AFTER_S = 60
_SHORT_REPORT, _REPLAY = asyncio.Lock(), asyncio.Lock()
"""One child process of each kind at a time, which bounds the memory that reports take."""


async def _in_child(turn: asyncio.Lock, call: Call, work: Callable[..., T], *args: Any) -> T:
    async with turn:
        return await child_process.read(call.service.settings, int(call.service.now), work, *args)


@route("GET", "chargeback", Access.ADMIN)
async def read_chargeback(call: Call, query: ChargebackQuery) -> Chargeback | File:
    """What the cards that were held cost, shared among departments and courses."""
    async with ACROSS_COURSES:
        found = await call.runner.read_slow(chargeback.report, query)
    if query.format == "json":
        return found
    content = chargeback.to_csv(found, query.by)
    return csv_file(content, "chargeback", "by", query.by, query.start, query.end)


@route("GET", "courses/{course_id}/ledger.csv", Access.STAFF)
async def export_ledger(call: Call, course_id: str, query: Days) -> File:
    """A course's whole ledger, or the entries that were written on some days, as CSV."""
    content = await _in_child(_SHORT_REPORT, call, ledger_export.to_csv, course_id, query)
    return csv_file(content, "ledger", course_id, query.start, query.end)


@route("GET", "planning", Access.ADMIN)
async def read_planning(call: Call, query: PlanningQuery) -> Planning | File:
    """A pool's demand, cards, waits and lapsed turns over time."""
    found = await _in_child(_SHORT_REPORT, call, planning.over_time, query)
    if query.format == "json":
        return found
    content = to_csv(PlanningStep.model_fields, (vars(each).values() for each in found.steps))
    return csv_file(content, "planning", found.pool, found.start, found.end)


@dataclass
class _RunningReplay:
    """It outlasts the request that began it, for as long as someone asks about it."""

    task: asyncio.Task[ReplayResult]
    asked_at: float = field(default_factory=time.monotonic)


_replays: dict[ReplayQuery, _RunningReplay] = {}


def _forget_if_unwanted(question: ReplayQuery, replay: _RunningReplay) -> None:
    left_s = replay.asked_at + _ANSWER_WITHIN_S + _FORGET_AFTER_S - time.monotonic()
    if left_s > 0:
        asyncio.get_running_loop().call_later(left_s, _forget_if_unwanted, question, replay)
    elif _replays.get(question) is replay:
        _replays.pop(question).task.cancel()


@route("GET", "planning/replay", Access.ADMIN)
async def read_replay(call: Call, query: ReplayQuery) -> Replay | File:
    """How many cards would have kept `percent` of waits under `within` seconds. A large term takes
    minutes: while `result` is null, ask again."""
    question = query.model_copy(update={"format": "json"})
    if (replay := _replays.get(question)) is None:
        work = _in_child(_REPLAY, call, planning.fewest_cards, question)
        replay = _replays[question] = _RunningReplay(asyncio.create_task(work))
        _forget_if_unwanted(question, replay)
    replay.asked_at = time.monotonic()
    await asyncio.wait([replay.task], timeout=_ANSWER_WITHIN_S)
    if not replay.task.done():
        if query.format == "json":
            return Replay(result=None)
        raise Refused(Reason.UNAVAILABLE, "The replay is still running. Ask again.", 503)
    if _replays.get(question) is replay:
        del _replays[question]
    result = replay.task.result()
    if query.format == "json":
        return Replay(result=result)
    content = to_csv(Trial.model_fields, (vars(each).values() for each in result.trials))
    return csv_file(content, "replay", query.pool, query.start, query.end)
