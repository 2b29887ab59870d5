"""What a route's function is given: who calls, and the means to act for them."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Concatenate, ParamSpec, TypeVar

from fracspawner.service.api.repeats import KeyedRequest
from fracspawner.service.courses import archived
from fracspawner.service.courses.permissions import Caller
from fracspawner.service.parts import Service
from fracspawner.service.runtime.versions import Expected
from fracspawner.store.transaction import Actor, Source, Tx

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Call:
    service: Service
    caller: Caller
    as_staff: bool = True
    """What it changes goes on record in the caller's name."""
    expected: Expected = field(default_factory=Expected)
    request: KeyedRequest | None = None
    edited_course: str | None = None
    """Its writes are refused if this course is archived."""

    @property
    def runner(self) -> CallRunner:
        return CallRunner(self)

    def check_version(self, version: str | None, thing: str) -> None:
        """Refuse an edit that was made on an older copy. Call it inside the write."""
        self.expected.check(version, thing)

    def note_presence(self) -> None:
        """The caller is there to take their turn, if they are in the line."""
        self.service.activity.presence.note(self.caller.name, self.service.now)


class CallRunner:
    """The service's runner, with writes that know their actor and mark their request as done."""

    def __init__(self, call: Call) -> None:
        self._call, self._runner = call, call.service.runner
        self.read, self.read_slow = self._runner.read, self._runner.read_slow

    async def write(self, work: Callable[Concatenate[Tx, P], T], *a: P.args, **k: P.kwargs) -> T:
        return await self._write(self._runner.write, lambda tx: work(tx, *a, **k))

    async def write_first(
        self, work: Callable[Concatenate[Tx, P], T], *a: P.args, **k: P.kwargs
    ) -> T:
        return await self._write(self._runner.write_first, lambda tx: work(tx, *a, **k))

    async def write_unsynced(self, work: Callable[[Tx], T]) -> T:
        return await self._write(self._runner.write_unsynced, work)

    async def _write(
        self, write: Callable[[Callable[[Tx], T]], Awaitable[T]], work: Callable[[Tx], T]
    ) -> T:
        call = self._call

        def for_caller(tx: Tx) -> T:
            archived.check_open(tx.course(call.edited_course))
            if call.request is not None:
                call.request.mark(tx)
            return work(
                tx.acting_as(Actor(Source.STAFF, call.caller.name)) if call.as_staff else tx
            )

        result = await write(for_caller)
        if call.request is not None:
            call.request.written = True
        return result
