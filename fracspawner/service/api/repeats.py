"""Carries out a request with an `Idempotency-Key` once, however often it is sent.

That it was done is written in the transaction that did it. Its answer, which may name people, is
kept in memory alone, so a repeat that comes after a restart is told only that it was done.
"""

from __future__ import annotations

import asyncio
import hashlib
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

from sqlalchemy import delete

from fracspawner.errors import Refused
from fracspawner.messages.reasons import Reason
from fracspawner.service.runtime.transactions import TransactionRunner
from fracspawner.store.tables import DoneRequest
from fracspawner.store.transaction import Tx
from fracspawner.units import DAY_S

HEADER = "Idempotency-Key"
_KEPT_S = DAY_S
_ANSWERS_KEPT = 200


def digest_of(caller: str, key: str, method: str, address: str, body: bytes) -> str:
    return hashlib.sha256(json.dumps([caller, key, method, address]).encode() + body).hexdigest()


@dataclass
class KeyedRequest:
    digest: str
    written: bool = False
    """One of its writes has been committed."""

    def mark(self, tx: Tx) -> None:
        if self.written:
            return
        tx.db.execute(delete(DoneRequest).where(DoneRequest.at < tx.now - _KEPT_S))
        tx.add(DoneRequest(digest=self.digest, at=tx.now))

    def unmark(self, tx: Tx) -> None:
        tx.db.execute(delete(DoneRequest).where(DoneRequest.digest == self.digest))

    def was_done(self, tx: Tx) -> bool:
        done = tx.db.get(DoneRequest, self.digest)
        return done is not None and done.at >= tx.now - _KEPT_S


class Repeats:
    def __init__(self, runner: TransactionRunner) -> None:
        self._runner = runner
        self._answers: dict[str, Any] = {}
        self._under_way: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def once(self, request: KeyedRequest, carry_out: Callable[[], Awaitable[Any]]) -> Any:
        async with self._under_way.setdefault(request.digest, asyncio.Lock()):
            if await self._runner.read(request.was_done):
                if request.digest in self._answers:
                    return self._answers[request.digest]
                raise Refused(Reason.ALREADY_DONE, "This was done when it was first sent.", 409)
            try:
                answer = await carry_out()
            except Refused:
                if request.written:
                    await self._runner.write(request.unmark)
                raise
            if request.written:
                self._answers[request.digest] = answer
                if len(self._answers) > _ANSWERS_KEPT:
                    del self._answers[next(iter(self._answers))]
            return answer
