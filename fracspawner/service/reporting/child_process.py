"""Runs a report in a process of its own, at low priority.

A report that is mostly Python would share the interpreter's lock with every start and stop. The
child reads the database by itself, and ends if the service does.
"""

from __future__ import annotations

import asyncio
import os
import pickle
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy.exc import InterfaceError, OperationalError
from sqlalchemy.orm import Session

from fracspawner.errors import Refused
from fracspawner.messages.reasons import Reason
from fracspawner.settings import Settings
from fracspawner.store.database import Unavailable, connect, url_of
from fracspawner.store.transaction import Tx

P = ParamSpec("P")
T = TypeVar("T")

_NICENESS = 10


async def read(
    settings: Settings, now: int, work: Callable[Concatenate[Tx, P], T], *a: P.args, **k: P.kwargs
) -> T:
    """`work` must be a module's own function. Cancelling this ends the child."""
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec(
        sys.executable, "-m", __name__, stdin=pipe, stdout=pipe
    )
    assert child.stdin is not None and child.stdout is not None
    try:
        child.stdin.write(pickle.dumps((settings, now, work, a, k)))
        answer = await child.stdout.read()
        await child.wait()
    finally:
        child.stdin.close()
        with suppress(ProcessLookupError):
            child.kill()
    if child.returncode:
        message = (
            f"The report's process ended with status {child.returncode}, perhaps for lack of "
            "memory. See the hub's log, or choose fewer days."
        )
        raise Refused(Reason.UNAVAILABLE, message, 503)
    outcome, value = pickle.loads(answer)
    if outcome == "refused":
        raise Refused(*value)
    if outcome == "unavailable":
        raise Unavailable(value)
    found: T = value
    return found


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _main() -> None:
    settings, now, work, args, keywords = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    os.nice(_NICENESS)
    answer: tuple[str, Any]
    try:
        with Session(connect(url_of(settings)), autoflush=False) as session:
            answer = "done", work(Tx(session, settings, now), *args, **keywords)
    except Refused as refusal:
        answer = "refused", (refusal.reason, refusal.message, refusal.status)
    except (OperationalError, InterfaceError) as error:
        answer = "unavailable", str(error.orig)
    pickle.dump(answer, sys.stdout.buffer)


if __name__ == "__main__":
    _main()
