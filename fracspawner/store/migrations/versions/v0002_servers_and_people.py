"""People get ids, and servers, tickets and deadlines move out of the table of leases."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_WITH_USER = ("members", "seats", "entries", "leases")
_TO_SERVERS = (
    *("claimed_by", "processes", "idle_s", "max_runtime_s", "gpu_idle_s", "notice_s", "grace_s"),
    *("seen_at", "job_end_asked_at", "hub_must_stop", "next_options", "restart_by"),
)
_TO_OTHERS = (
    *("queued_at", "expires_at", "quota_until", "quota_reason"),
    *("stop_at", "stop_reason", "stop_detail", "lab_stop_at", "lab_stop_reason", "lab_stop_detail"),
)
# A lease kept its `expires_at` unless a server started under it.
_HAD_SERVER = "expires_at IS NULL"


def upgrade() -> None:
    _add_people()
    _add_servers()
    # SQLite alters a table by making it anew, which it cannot do while another refers to it.
    kept = ", ".join(("id", "state", "seat_id", "created_at", *_TO_OTHERS))
    op.execute(f"CREATE TEMPORARY TABLE old_leases AS SELECT {kept} FROM leases")
    _trim_leases()
    _add_tickets()
    _add_deadlines()
    op.execute("DROP TABLE old_leases")
    _give_funds_their_own_end()


def _sparse_index(table: str, column: str) -> None:
    present = sa.text(f"{column} IS NOT NULL")
    name = f"ix_{table}_{column}"
    op.create_index(name, table, [column], sqlite_where=present, postgresql_where=present)


def _refer_to_people(batch: Any, table: str) -> None:
    batch.drop_column("user")
    batch.create_foreign_key(f"fk_{table}_person_id", "people", ["person_id"], ["id"])
    if table != "entries":
        batch.alter_column("person_id", nullable=False)


def _add_people() -> None:
    op.create_table(
        "people",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("login", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_people"),
        sa.UniqueConstraint("login", name="uq_people_login"),
    )
    logins = " UNION ".join(f'SELECT "user" AS login FROM {table}' for table in _WITH_USER)
    op.execute(
        f"INSERT INTO people (login) SELECT login FROM ({logins}) AS known "
        "WHERE login IS NOT NULL ORDER BY login"
    )
    for table in _WITH_USER:
        op.add_column(table, sa.Column("person_id", sa.BigInteger()))
        person = f'SELECT id FROM people WHERE login = {table}."user"'
        op.execute(f"UPDATE {table} SET person_id = ({person})")

    op.drop_index("ix_members_user")
    with op.batch_alter_table("members") as batch:
        batch.drop_constraint("pk_members", type_="primary")
        _refer_to_people(batch, "members")
        batch.create_primary_key("pk_members", ["course_id", "person_id"])
    op.create_index("ix_members_person_id", "members", ["person_id"])

    op.drop_index("ix_seats_user")
    op.drop_index("ix_seats_lab_id_user")
    with op.batch_alter_table("seats") as batch:
        _refer_to_people(batch, "seats")
    op.create_index("ix_seats_person_id", "seats", ["person_id"])
    op.create_index("ix_seats_lab_id_person_id", "seats", ["lab_id", "person_id"], unique=True)

    op.drop_index("ix_entries_course_id_user_counts_at")
    with op.batch_alter_table("entries") as batch:
        _refer_to_people(batch, "entries")
    columns = ["course_id", "person_id", "counts_at"]
    op.create_index("ix_entries_course_id_person_id_counts_at", "entries", columns)
    _sparse_index("entries", "corrects_id")


def _cause(reason: str, detail: str) -> str:
    """Schema 0001 told some causes apart only by the sentence that it stored."""
    return f"""CASE
        WHEN {reason} = 'user' AND {detail} IS NULL THEN 'asked'
        WHEN {reason} = 'user' AND {detail} LIKE 'You asked for it to stop %' THEN 'job_ended'
        WHEN {reason} = 'user' AND {detail} LIKE 'It was found to be %' THEN 'vanished'
        WHEN {reason} = 'user' THEN 'exited'
        WHEN {reason} = 'idle' AND {detail} LIKE 'Its GPU was unused%' THEN 'gpu_unused'
        WHEN {reason} = 'staff' AND {detail} = 'Its card is being drained.' THEN 'drain'
        WHEN {reason} = 'lab_start' AND {detail} LIKE 'It starts again on %' THEN 'onto_seat'
        WHEN {reason} = 'lab_start' AND {detail} LIKE 'It is an exam%' THEN 'exam'
        WHEN {reason} = 'lab_start' THEN 'lab_needs_place'
        ELSE {reason} END"""


def _add_servers() -> None:
    op.create_table(
        "servers",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("person_id", sa.BigInteger(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("claimed_by", sa.Text()),
        sa.Column("processes", sa.JSON(none_as_null=True)),
        sa.Column("idle_s", sa.BigInteger()),
        sa.Column("max_runtime_s", sa.BigInteger()),
        sa.Column("gpu_idle_s", sa.BigInteger()),
        sa.Column("notice_s", sa.BigInteger(), nullable=False),
        sa.Column("grace_s", sa.BigInteger(), nullable=False),
        sa.Column("ready_at", sa.BigInteger()),
        sa.Column("seen_at", sa.BigInteger()),
        sa.Column("job_end_asked_at", sa.BigInteger()),
        sa.Column("end_cause", sa.Text()),
        sa.Column("hub_must_stop", sa.Boolean(), nullable=False),
        sa.Column("next_options", sa.JSON(none_as_null=True)),
        sa.Column("restart_by", sa.BigInteger()),
        sa.ForeignKeyConstraint(["person_id"], ["people.id"], name="fk_servers_person_id"),
        sa.PrimaryKeyConstraint("id", name="pk_servers"),
    )
    same = ", ".join(("id", "person_id", "state", "ready_at", *_TO_SERVERS))
    op.execute(
        f"INSERT INTO servers ({same}, name, end_cause) "
        f"SELECT {same}, server_name, {_cause('end_reason', 'end_detail')} "
        f"FROM leases WHERE {_HAD_SERVER}"
    )
    op.create_index("ix_servers_state", "servers", ["state"])
    op.create_index("ix_servers_person_id_state", "servers", ["person_id", "state"])
    _sparse_index("servers", "restart_by")
    _sparse_index("servers", "claimed_by")
    op.add_column("leases", sa.Column("server_id", sa.Text()))
    op.execute(f"UPDATE leases SET server_id = id WHERE {_HAD_SERVER}")


def _trim_leases() -> None:
    for columns in ("claimed_by", "lab_stop_at", "restart_by", "user_number", "user_state"):
        op.drop_index(f"ix_leases_{columns}")
    with op.batch_alter_table("leases") as batch:
        for column in ("server_name", *_TO_SERVERS, *_TO_OTHERS):
            batch.drop_column(column)
        _refer_to_people(batch, "leases")
        batch.create_foreign_key("fk_leases_server_id", "servers", ["server_id"], ["id"])
    op.create_index("ix_leases_person_id_number", "leases", ["person_id", "number"])
    op.create_index("ix_leases_person_id_state", "leases", ["person_id", "state"])
    _sparse_index("leases", "server_id")


def _add_tickets() -> None:
    op.create_table(
        "tickets",
        sa.Column("lease_id", sa.Text(), nullable=False),
        sa.Column("queued_at", sa.BigInteger(), nullable=False),
        sa.Column("for_restart_of", sa.Text()),
        sa.ForeignKeyConstraint(["lease_id"], ["leases.id"], name="fk_tickets_lease_id"),
        sa.PrimaryKeyConstraint("lease_id", name="pk_tickets"),
    )
    op.execute(
        "INSERT INTO tickets (lease_id, queued_at) "
        "SELECT id, queued_at FROM old_leases WHERE queued_at IS NOT NULL"
    )


def _add_deadlines() -> None:
    op.create_table(
        "deadlines",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("server_id", sa.Text()),
        sa.Column("lease_id", sa.Text()),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("cause", sa.Text(), nullable=False),
        sa.Column("detail", sa.Text()),
        sa.ForeignKeyConstraint(["lease_id"], ["leases.id"], name="fk_deadlines_lease_id"),
        sa.ForeignKeyConstraint(["server_id"], ["servers.id"], name="fk_deadlines_server_id"),
        sa.PrimaryKeyConstraint("id", name="pk_deadlines"),
    )
    op.create_index("ix_deadlines_at", "deadlines", ["at"])
    _sparse_index("deadlines", "server_id")
    _sparse_index("deadlines", "lease_id")
    at_work, lab = "state IN ('starting', 'running')", _cause("lab_stop_reason", "lab_stop_detail")
    for owner, at, cause, detail, which in (
        ("lease_id", "quota_until", "quota_reason", "NULL", "state = 'running'"),
        ("server_id", "stop_at", _cause("stop_reason", "stop_detail"), "stop_detail", at_work),
        ("lease_id", "lab_stop_at", lab, "NULL", f"(state = 'held' OR {at_work})"),
        (
            "lease_id",
            "expires_at",
            "'wait_lapsed'",
            "NULL",
            "state = 'waiting' AND seat_id IS NULL",
        ),
        ("lease_id", "expires_at", "'turn_lapsed'", "NULL", "state = 'held' AND seat_id IS NULL"),
    ):
        op.execute(
            f"INSERT INTO deadlines ({owner}, at, cause, detail) "
            f"SELECT id, {at}, {cause}, {detail} FROM old_leases "
            f"WHERE {at} IS NOT NULL AND {which} ORDER BY created_at, id"
        )


def _give_funds_their_own_end() -> None:
    """A course's `budget_until` was the earlier of its budget's end and its fund's. So a fund lasts
    at least until the latest of its courses' times, and the next forecast says exactly."""
    op.add_column("funds", sa.Column("runs_out_at", sa.BigInteger()))
    op.create_index("ix_funds_runs_out_at", "funds", ["runs_out_at"])
    op.create_index("ix_courses_fund_id", "courses", ["fund_id"])
    op.execute(
        "UPDATE funds SET runs_out_at = "
        "(SELECT max(budget_until) FROM courses WHERE fund_id = funds.id)"
    )
    op.execute(
        "UPDATE courses SET budget_until = NULL "
        "WHERE budget_until = (SELECT runs_out_at FROM funds WHERE funds.id = fund_id)"
    )
