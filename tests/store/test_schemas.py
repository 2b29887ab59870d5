import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic.script import ScriptDirectory

from fracspawner import settings
from fracspawner.store import backup, migrations
from fracspawner.store.database import Database, url_of
from tests.faults.checker import Checker
from tests.store.contents import contents
from tests.store.schemas.__main__ import SETTINGS
from tests.store.test_database import differences

VERSIONS = [s.revision for s in ScriptDirectory.from_config(migrations.config()).walk_revisions()]
NOW_DEADLINES = ("stop_", "lab_stop_", "quota_", "budget_until")
"""Columns of schema 0001. tests/releases sees that each such stop is still told, and happens."""


def with_what_moved(tables, table, row):
    """A row, with the columns that schema 0001 had in it and that other tables have now."""

    def find(name, column, value):
        return next((each for each in tables[name] if each[column] == value), {})

    moved = {"user": find("people", "id", row.get("person_id")).get("login")}
    if table == "leases":
        server = find("servers", "id", row["server_id"])
        moved |= {**server, "server_name": server.get("name"), "expires_at": None}
        moved["queued_at"] = find("tickets", "lease_id", row["id"]).get("queued_at")
    return {**{f"{name} is null": value is None for name, value in moved.items()}, **moved, **row}


@pytest.mark.parametrize("version", VERSIONS)
def test_each_schema_migrates_whole(version, tmp_path, database_url, make_world):
    """If its file is missing, run `python -m tests.store.schemas`."""
    kept, url = (
        tmp_path / "kept",
        url_of(settings.load({"service": {"database_url": database_url}})),
    )
    with closing(sqlite3.connect(kept)) as database:
        database.executescript(
            Path(__file__).with_name("schemas").joinpath(f"{version}.sql").read_text()
        )
    backup.restore(kept, url, tmp_path)
    Database(url, tmp_path).close()

    before, after = contents(f"sqlite:///{kept}"), contents(database_url)
    for table in before.keys() - {migrations.VERSION_TABLE}:
        assert len(after[table]) == len(before[table]) > 0, table
        rows = [with_what_moved(after, table, row) for row in after[table]]
        for row in before[table]:
            lasting = {k: v for k, v in row.items() if not k.startswith(NOW_DEADLINES)}
            if table == "leases" and row.get("expires_at"):  # It had no server.
                lasting = {k: v for k, v in lasting.items() if k in after[table][0] or k == "user"}
            assert any(lasting.items() <= new.items() for new in rows), row

    world = make_world(SETTINGS, now="2025-09-10T12:30")
    assert world.read(differences) == []
    world.read(lambda tx: Checker()(tx.db.connection()))
    assert [world.balance(f"student{n}").remaining for n in (1, 2, 3)] == [1.46, 1.08, 1.2]
    assert world.balance("instructor").spent == 0.4
