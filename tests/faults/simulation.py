"""Random histories of a course: `python -m tests.faults.simulation COUNT [FIRST_SEED]`.

Those with odd seeds have on-demand servers too, and half of those several pools and cards.
"""

import asyncio
import logging
import sys
import tempfile
import uuid
from collections import Counter
from pathlib import Path
from unittest import mock

from tests.faults.history import History
from tests.faults.on_demand import OnDemandHistory
from tests.faults.pools import PoolsHistory


class Errors(logging.Handler):
    """What the service's background tasks raise is only logged."""

    def __init__(self):
        super().__init__(logging.ERROR)
        self.raised = []

    def emit(self, record):
        self.raised.append(record.exc_info[1] if record.exc_info else AssertionError(record.msg))


def simulate(seed, folder, database_url=None, kind=History):
    """Gives counts of what happened."""
    history, errors = kind(seed, folder, database_url), Errors()
    with (
        mock.patch.object(logging.getLogger("fracspawner"), "handlers", [errors]),
        mock.patch("uuid.uuid4", lambda: uuid.UUID(int=history.ids.getrandbits(128))),
        mock.patch("secrets.token_hex", lambda size: history.ids.randbytes(size).hex()),
    ):
        try:
            asyncio.run(history.play())
            if errors.raised:
                raise errors.raised[0]
        except Exception as error:
            error.add_note(f"{kind.__name__} {seed}, after: {', '.join(history.story)}")
            raise
    return history.seen


def main(count=2000, first=0):
    seen = Counter()
    for number in range(first, first + count):
        kind = (History, OnDemandHistory, History, PoolsHistory)[number % 4]
        # In memory where that can be had: a crash here is the process's, and never the disk's.
        with tempfile.TemporaryDirectory(
            dir="/dev/shm" if Path("/dev/shm").is_dir() else None
        ) as d:
            seen += simulate(number, Path(d), kind=kind)
    print(f"{count:,} histories held:", ", ".join(f"{n:,} {k}" for k, n in sorted(seen.items())))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
