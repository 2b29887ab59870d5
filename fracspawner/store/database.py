"""Opens the database for its one writer, and hands out transactions."""

from __future__ import annotations

import fcntl
import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url, text
from sqlalchemy.exc import ArgumentError
from sqlalchemy.orm import Session

from fracspawner.errors import UserError
from fracspawner.settings import Settings
from fracspawner.store import migrations
from fracspawner.store.known_databases import KnownDatabases
from fracspawner.store.tables.base import OfPerson, person_ids

log = logging.getLogger(__name__)

URL_VARIABLE = "FRACSPAWNER_DATABASE_URL"
_JOURNAL_BYTES = 16 * 2**20
_ADVISORY_LOCK = int.from_bytes(b"fracspwn")
# PostgreSQL then drops a client whose machine has died, and its lock, in a minute, not two hours.
_KEEPALIVE = {
    "tcp_keepalives_idle": "30",
    "tcp_keepalives_interval": "10",
    "tcp_keepalives_count": "3",
    "tcp_user_timeout": "60000",
}
_SET_IF_KNOWN = text("SELECT set_config(name, :value, false) FROM pg_settings WHERE name = :name")
_BACKEND = text("SELECT pg_backend_pid()")


class _Session(Session):
    pass


@event.listens_for(_Session, "loaded_as_persistent")
def _keep(session: Session, row: object) -> None:
    """A session forgets rows that nothing refers to, and would read them again."""
    session.info.setdefault("rows", []).append(row)


@event.listens_for(_Session, "before_flush")
def _find_people(session: Session, *_: object) -> None:
    """Give `person_id` to the new rows that were made with a login."""
    theirs = (row for row in session.new if isinstance(row, OfPerson))
    if rows := [row for row in theirs if row.person_id is None and row.user is not None]:
        ids = person_ids(session.connection(), [row.user for row in rows])
        for row in rows:
            row.person_id = ids[row.user]


class Unavailable(UserError):
    """The database cannot be used now."""


def url_of(settings: Settings) -> URL:
    given = os.environ.get(URL_VARIABLE) or settings.service.database_url
    if not given:
        return URL.create("sqlite", database=str(settings.service.state_dir / "fracspawner.sqlite"))
    try:
        url = make_url(given)
    except ArgumentError:
        raise UserError("the database URL is not one such as postgresql://host/name") from None
    if url.drivername in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() not in ("sqlite", "postgresql"):
        raise UserError(f"the database must be SQLite or PostgreSQL, not {url.drivername}")
    return url


def connect(url: URL) -> Engine:
    if url.get_backend_name() != "sqlite":
        # Without the encoding, a database made in the C locale answers with bytes.
        options = {"connect_timeout": 5, "client_encoding": "utf8"}
        return create_engine(url, isolation_level="REPEATABLE READ", connect_args=options)
    engine = create_engine(url, connect_args={"check_same_thread": False, "timeout": 10})

    @event.listens_for(engine, "connect")
    def _prepare(connection: Any, _: object) -> None:
        # The driver's own transactions leave out reads and changes to the schema.
        connection.isolation_level = None
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute(f"PRAGMA journal_size_limit = {_JOURNAL_BYTES}")

    @event.listens_for(engine, "begin")
    def _begin(connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN")

    return engine


class Database:
    """Locked and migrated. Writes go through one connection, which the caller takes in turn."""

    def __init__(self, url: URL, state_dir: Path) -> None:
        known = KnownDatabases(state_dir, url)
        self._file = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        if self._file and not self._file.exists():
            known.refuse_empty()  # Before SQLite makes a new one and deletes the old log.
        with ExitStack() as stack:
            self._writer = stack.enter_context(sole_writer(url))
            self.engine = self._writer.engine
            with self._writer.begin():
                if migrations.version_of(self._writer) is None:
                    known.refuse_empty()
                known.refuse_old()
                migrations.upgrade(self._writer)
            known.set_in_use()
            self._inode = self._inode_now()
            if self._file:
                self._writer.connection.cursor().execute("PRAGMA journal_mode = WAL")
            self._first_link = self._writer.connection.dbapi_connection
            self.close = stack.pop_all().close

    def _inode_now(self) -> int | None:
        with suppress(OSError):
            return self._file.stat().st_ino if self._file else None
        return None

    @property
    def in_place(self) -> bool:
        """False once an SQLite file is moved or deleted. SQLite would go on writing to it."""
        return self._inode_now() == self._inode

    @property
    def intact(self) -> bool:
        """False once the writer's connection is lost. Then it must be opened afresh."""
        writer = self._writer
        usable = self.in_place and not (writer.closed or writer.invalidated)
        return usable and writer.connection.dbapi_connection is self._first_link

    @contextmanager
    def writing(self, durable: bool = True) -> Iterator[Session]:
        """Unless `durable`, the commit does not wait for the disk."""
        if not self.intact:
            raise Unavailable("the connection to the database was lost")
        if self._file:
            level = "FULL" if durable else "NORMAL"
            self._writer.connection.cursor().execute(f"PRAGMA synchronous = {level}")
        with _Session(self._writer, expire_on_commit=False) as session, session.begin():
            if not (durable or self._file):
                session.execute(text("SET LOCAL synchronous_commit = off"))
            yield session

    @contextmanager
    def reading(self) -> Iterator[Session]:
        """One consistent view. Nothing done in it is kept."""
        if not self.in_place:
            raise Unavailable("the database's file was moved or deleted")
        with _Session(self.engine, autoflush=False) as session:
            yield session


@contextmanager
def sole_writer(url: URL) -> Iterator[Connection]:
    """A connection that holds the database's lock for as long as it lasts."""
    with ExitStack() as stack:
        if url.get_backend_name() == "sqlite":
            stack.enter_context(_file_lock(Path(f"{Path(url.database or '').resolve()}.lock")))
        engine = connect(url)
        stack.callback(engine.dispose)
        writer = stack.enter_context(engine.connect())
        if url.get_backend_name() != "sqlite":
            _take_advisory_lock(writer)
        yield writer


def _take_advisory_lock(writer: Connection) -> None:
    """On the writing connection itself, so that losing the lock also stops the writes."""
    with writer.begin():
        for name, value in _KEEPALIVE.items():
            writer.execute(_SET_IF_KNOWN, {"name": name, "value": value})
        if not writer.scalar(text(f"SELECT pg_try_advisory_lock({_ADVISORY_LOCK})")):
            raise Unavailable("another service is using this database")
        backend = writer.scalar(_BACKEND)
    with writer.engine.connect() as other:
        if other.scalar(_BACKEND) == backend:
            log.warning(
                "The database is behind a pooler that shares sessions, such as PgBouncer in "
                "transaction mode. Our lock cannot keep a second service out there, and can keep "
                "this one out after a restart. Connect directly, or use session mode."
            )


@contextmanager
def _file_lock(path: Path) -> Iterator[None]:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Unavailable("another service is using this database") from None
        yield
