"""Copies a database, even one that is in use, to an SQLite file, and such a file back."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, MetaData, func, inspect, select
from sqlalchemy.exc import DBAPIError

from fracspawner.errors import UserError
from fracspawner.store import migrations
from fracspawner.store.database import URL_VARIABLE, connect, sole_writer
from fracspawner.store.known_databases import KnownDatabases

_BATCH = 2000


def back_up(url: URL, file: Path, state_dir: Path) -> int:
    """Gives the number of rows. The file appears whole or not at all."""
    if file.exists():
        raise UserError(f"{file} exists; name a new file")
    with _explained(f"cannot read {state_dir}"):
        if other := KnownDatabases(state_dir, url).in_use_instead():
            raise UserError(
                f"the data is in {other}, not in {url}; "
                f"give the hub's settings, and its ${URL_VARIABLE} if it has one"
            )
    with _explained(f"cannot back up to {file}"), _reading(url) as source:
        with tempfile.NamedTemporaryFile(dir=file.parent, prefix=f".{file.name}.") as draft:
            with _engine(_sqlite(Path(draft.name))) as engine, engine.begin() as target:
                rows = _copy(source, target)
            os.link(draft.name, file)
        return rows


def restore(file: Path, url: URL, state_dir: Path) -> int:
    """Into an empty database, which no service may be using."""
    if url.get_backend_name() == "sqlite" and not Path(url.database or "").exists():
        # SQLite deletes a log that has no database, and a crash leaves the last writes in it.
        log = Path(f"{url.database}-wal")
        if log.exists():
            raise UserError(
                f"{log} holds the old database's last writes; put it beside that database, "
                "under the same name with -wal at the end"
            )
    with (
        _explained(f"cannot restore {file}"),
        _reading(_sqlite(file)) as source,
        sole_writer(url) as target,
        target.begin(),
    ):
        if migrations.version_of(target) is not None:
            raise UserError(
                f"the database {url} is not empty; move it aside, or name a new one in the settings"
            )
        rows = _copy(source, target)
        KnownDatabases(state_dir, url).set_restored()
        return rows


def _copy(source: Connection, target: Connection) -> int:
    """At the source's own schema, so that a backup never waits for an upgrade."""
    version = migrations.known_version(source)
    if version is None:
        raise UserError(f"{source.engine.url} holds no data of fracspawner's")
    migrations.upgrade(target, version)
    # SQLite's side has exactly our tables, whatever else shares a PostgreSQL database.
    ours = inspect(target if target.dialect.name == "sqlite" else source).get_table_names()
    ours.remove(migrations.VERSION_TABLE)
    from_schema, to_schema, count = MetaData(), MetaData(), 0
    from_schema.reflect(source, only=ours)
    to_schema.reflect(target, only=ours)
    for table in to_schema.sorted_tables:
        for column in table.columns:
            if hasattr(column.type, "none_as_null"):
                column.type.none_as_null = True
        query = select(from_schema.tables[table.name]).execution_options(yield_per=_BATCH)
        for batch in source.execute(query).mappings().partitions():
            target.execute(table.insert(), [dict(row) for row in batch])
            count += len(batch)
        serial = table.autoincrement_column
        if serial is not None and target.dialect.name == "postgresql":
            sequence = func.pg_get_serial_sequence(table.name, serial.name)
            target.execute(select(func.setval(sequence, func.max(serial))))
    return count


def _sqlite(file: Path) -> URL:
    return URL.create("sqlite", database=str(file))


@contextmanager
def _engine(url: URL) -> Iterator[Engine]:
    engine = connect(url)
    try:
        yield engine
    finally:
        engine.dispose()


@contextmanager
def _reading(url: URL) -> Iterator[Connection]:
    """A connection that sees one consistent snapshot, and does not block the writer."""
    if url.get_backend_name() == "sqlite" and not Path(url.database or "").is_file():
        raise UserError(f"there is no database at {Path(url.database or '').absolute()}")
    with _engine(url) as engine, engine.connect() as connection:
        yield connection


@contextmanager
def _explained(what: str) -> Iterator[None]:
    try:
        yield
    except DBAPIError as error:
        raise UserError(f"{what}: {str(error.orig).strip()}") from None
    except OSError as error:
        raise UserError(f"{what}: {error.strerror}") from None
