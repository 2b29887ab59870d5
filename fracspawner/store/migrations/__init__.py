"""Alembic's migrations. A released one is never edited."""

from __future__ import annotations

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection

from fracspawner.errors import UserError
from fracspawner.store.tables import Base

VERSION_TABLE = "fracspawner_version"
"""Not Alembic's usual name, which the hub's own database uses."""


def config(connection: Connection | None = None) -> Config:
    found = Config(attributes={"connection": connection})
    found.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return found


def version_of(connection: Connection) -> str | None:
    context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
    return context.get_current_revision()


def known_version(connection: Connection) -> str | None:
    known = {script.revision for script in ScriptDirectory.from_config(config()).walk_revisions()}
    version = version_of(connection)
    if version is not None and version not in known:
        raise UserError(
            f"the database has schema {version}, from a newer fracspawner; upgrade fracspawner, or "
            "restore a backup made by this version"
        )
    return version


def upgrade(connection: Connection, version: str = "head") -> None:
    """Bring a database to today's schema, or refuse it untouched."""
    if known_version(connection) is None and version == "head":
        Base.metadata.create_all(connection, checkfirst=False)
        command.stamp(config(connection), version)
    else:
        command.upgrade(config(connection), version)
