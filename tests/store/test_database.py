import asyncio

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import text

from fracspawner.errors import UserError
from fracspawner.service import members
from fracspawner.service.books import Books
from fracspawner.store.database import Unavailable
from fracspawner.store.migrations import VERSION_TABLE
from fracspawner.store.tables import Base, Role
from tests.store.contents import contents
from tests.support.world import HOUR, World


def differences(tx):
    context = MigrationContext.configure(tx.db.connection(), opts={"version_table": VERSION_TABLE})
    return compare_metadata(context, Base.metadata)


def test_the_migrations_build_the_tables_that_the_code_uses(make_world):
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
        Books(world.settings).write_now(lambda tx: None)
    assert world.start("student1")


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
    assert not asyncio.run(world.books.jot(waits))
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
