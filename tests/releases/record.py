"""`python -m tests.releases.record` has the old release live through the day, and keeps the record.

database.sql    its database at the upgrade, which is also what its backup holds
outside.json    the hub's servers, the cards and the other files of its state folder, then
HH-MM.jsonl     what its routes answered: then, and later, had it only been restarted
"""

import asyncio
import json
import random
import shutil
import sqlite3
import sys
import tempfile
import uuid
from contextlib import closing
from pathlib import Path
from unittest import mock

from fracspawner.cli import main as command
from tests.releases import archive, day
from tests.releases.campus import Campus

KEPT = Path(__file__).with_name(archive.RELEASE)
DATABASE = "fracspawner.sqlite"


def answers_file(folder, time):
    return folder / f"{time.replace(':', '-')}.jsonl"


def dump(file):
    with closing(sqlite3.connect(file)) as database:
        return [f"{line}\n" for line in database.iterdump()]


class OldCampus(Campus):
    """Gives the old release's loops the names that they have today."""

    async def boot(self):
        await super().boot()
        self.lab_loops, self.loops.sync_cards = self.usher, self.loops.tend_cards


async def live_through_the_day(state_dir, kept):
    campus = OldCampus(state_dir, "2025-09-09T23:30")
    await campus.boot()
    await day.morning(campus)
    await campus.halt()

    files = {"database-in-use": (state_dir / "database-in-use").read_text()}
    (kept / "outside.json").write_text(json.dumps({**campus.outside(), "files": files}) + "\n")
    settings, backup = state_dir / "settings.yaml", state_dir / "backup"
    settings.write_text(json.dumps({"service": {"state_dir": str(state_dir)}}))
    assert command(["backup", str(backup), "--settings", str(settings)]) == 0
    assert dump(backup) == dump(state_dir / DATABASE)
    (kept / "database.sql").write_text("".join(dump(backup)), encoding="utf-8")

    campus.slow.clear()
    await campus.boot()
    async for time, answers in day.afternoon(campus):
        lines = (json.dumps(each, separators=",:", ensure_ascii=False) for each in answers.items())
        answers_file(kept, time).write_text("\n".join(lines) + "\n", encoding="utf-8")
    await campus.halt()


def record_here(kept):
    """With ids that are the same each time, so that a new record differs only where it must."""
    ids = random.Random(0)
    with (
        tempfile.TemporaryDirectory() as state_dir,
        mock.patch("uuid.uuid4", lambda: uuid.UUID(int=ids.getrandbits(128))),
        mock.patch("secrets.token_hex", lambda size: ids.randbytes(size).hex()),
    ):
        asyncio.run(live_through_the_day(Path(state_dir), kept))


def record_in_the_release():
    with tempfile.TemporaryDirectory() as folder:
        release = archive.unpack(Path(folder))
        shutil.copytree(Path(__file__).parent, release / "tests/releases")
        archive.run_python(release, "-m", "tests.releases.record", str(KEPT))


if __name__ == "__main__":
    record_here(Path(sys.argv[1])) if sys.argv[1:] else record_in_the_release()
