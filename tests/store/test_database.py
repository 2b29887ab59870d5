import asyncio
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import text
from sqlalchemy.exc import OperationalError

from fracspawner import settings
from fracspawner.errors import UserError
from fracspawner.service.courses import members
from fracspawner.service.parts import make_runner
from fracspawner.store import migrations
from fracspawner.store.database import Unavailable, sole_writer, url_of
from fracspawner.store.migrations import VERSION_TABLE
from fracspawner.store.tables import Base, Role
from tests.store.contents import contents
from tests.support.world import HOUR, World


def differences(tx):
    context = MigrationContext.configure(tx.db.connection(), opts={"version_table": VERSION_TABLE})
    return compare_metadata(context, Base.metadata)


def test_the_migrations_build_the_tables_that_the_code_uses(make_world, database_url):
    url = url_of(settings.load({"service": {"database_url": database_url}}))
    with sole_writer(url) as connection, connection.begin():
        migrations.upgrade(connection, "0001")
    assert make_world().read(differences) == []


def test_a_newer_schema_is_refused_untouched(make_world, database_url):
    world = make_world()
    world.run("student1", HOUR)
    world.write(lambda tx: tx.db.execute(text(f"UPDATE {VERSION_TABLE} SET version_num = '9999'")))
    before = contents(database_url)
    with pytest.raises(UserError, match="schema 9999, from a newer fracspawner"):
        world.restart()
    assert contents(database_url) == before


def test_a_second_service_cannot_write(make_world):
    world = make_world()
    with pytest.raises(Unavailable, match="another service"):
        make_runner(world.settings).write_now(lambda tx: None)
    assert world.start("student1")


def test_nor_can_one_that_has_a_link_to_the_file(tmp_path):
    world = World(tmp_path, url=f"sqlite:///{tmp_path}/books")
    (tmp_path / "link").symlink_to(tmp_path / "books")
    with pytest.raises(Unavailable, match="another service"):
        World(tmp_path / "second", url=f"sqlite:///{tmp_path}/link")
    world.close()


def test_lost_books_are_not_replaced_by_empty_ones_unasked(make_world, database_url, caplog):
    world = make_world()
    world.run("student1", HOUR)
    world.close()
    url = url_of(world.settings)
    if url.get_backend_name() == "sqlite":
        Path(url.database).unlink()
    else:
        with sole_writer(url) as connection, connection.begin():
            connection.execute(text("DROP SCHEMA public CASCADE; CREATE SCHEMA public"))
    with pytest.raises(Unavailable, match="missing or empty; put it back"):
        world.restart()
    assert "missing or empty" in caplog.text
    (world.settings.service.state_dir / "database-in-use").unlink()
    world.restart()
    assert world.balance("student1").spent == 0


def test_a_write_that_the_database_refuses_is_logged_once(make_world, caplog):
    def fail(tx):
        raise OperationalError("INSERT", {}, OSError("disk I/O error"))

    world = make_world()
    for _ in range(3):
        with pytest.raises(Unavailable):
            world.write(fail)
    assert caplog.text.count("Cannot use the database: disk I/O error") == 1


def test_a_step_that_fails_is_undone_whole(make_world):
    def enrol_and_fail(tx, course):
        members.enrol(tx, course, "newcomer", Role.STUDENT, "staff")
        tx.db.flush()
        raise ZeroDivisionError

    world = make_world()
    with pytest.raises(ZeroDivisionError):
        world.on_course(enrol_and_fail)
    assert "newcomer" not in world.on_course(members.students)


def test_only_a_jotting_does_not_wait_for_the_disk(make_world):
    def waits(tx):
        if tx.db.bind.dialect.name == "sqlite":
            return tx.db.scalar(text("PRAGMA synchronous")) == 2
        return tx.db.scalar(text("SHOW synchronous_commit")) == "on"

    world = make_world()
    assert not asyncio.run(world.runner.write_unsynced(waits))
    assert world.write(waits)


def test_the_books_go_on_when_postgresql_comes_back(tmp_path, postgres):
    world = World(tmp_path, url=postgres.new_database())
    lease = world.start("student1")
    postgres.stop()
    try:
        with pytest.raises(Unavailable):
            world.wait(HOUR)
    finally:
        postgres.start()
    assert world.lease(lease).charged == 0.12
    assert world.read(lambda tx: tx.db.scalar(text("SELECT count(*) FROM leases"))) == 1
    world.close()


def test_postgresql_is_told_to_watch_the_client_that_has_the_lock(postgres, caplog):
    url = url_of(settings.load({"service": {"database_url": postgres.new_database()}}))
    with sole_writer(url) as connection:
        changed = connection.scalars(text("SELECT name FROM pg_settings WHERE source = 'session'"))
        assert {"tcp_keepalives_idle", "tcp_user_timeout"} <= set(changed)
    assert "pooler" not in caplog.text
