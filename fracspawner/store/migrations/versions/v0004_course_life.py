"""The audit, hub accounts, teams, enrolment by LTI, deliveries, and the history for reports."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    _add_tables()
    _add_columns()


def _index(table: str, *columns: str) -> None:
    op.create_index("_".join(("ix", table, *columns)), table, columns)


def _sparse_index(table: str, column: str) -> None:
    present = sa.text(f"{column} IS NOT NULL")
    op.create_index(
        f"ix_{table}_{column}", table, [column], sqlite_where=present, postgresql_where=present
    )


def _add_tables() -> None:
    op.create_table(
        "done_requests",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pk_done_requests"),
    )
    _index("done_requests", "at")
    op.create_table(
        "pool_costs",
        sa.Column("id", _SERIAL, nullable=False),
        sa.Column("pool", sa.Text(), nullable=False),
        sa.Column("since_at", sa.BigInteger(), nullable=False),
        sa.Column("cost_hour", sa.BigInteger()),
        sa.Column("currency", sa.Text()),
        sa.PrimaryKeyConstraint("id", name="pk_pool_costs"),
    )
    op.create_table(
        "changes",
        sa.Column("id", _SERIAL, nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("by_id", sa.BigInteger()),
        sa.Column("by_service", sa.Text()),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("course_id", sa.Text()),
        sa.Column("person_id", sa.BigInteger()),
        sa.Column("subject", sa.Text()),
        sa.Column("before", sa.JSON(none_as_null=True)),
        sa.Column("after", sa.JSON(none_as_null=True)),
        sa.ForeignKeyConstraint(["by_id"], ["people.id"], name="fk_changes_by_id"),
        sa.ForeignKeyConstraint(["person_id"], ["people.id"], name="fk_changes_person_id"),
        sa.PrimaryKeyConstraint("id", name="pk_changes"),
    )
    _sparse_index("changes", "by_id")
    _index("changes", "course_id", "id")
    _sparse_index("changes", "person_id")
    op.create_table(
        "deliveries",
        sa.Column("id", _SERIAL, nullable=False),
        sa.Column("receiver", sa.Text(), nullable=False),
        sa.Column("event", sa.Text(), nullable=False),
        sa.Column("alert_id", _SERIAL),
        sa.Column("queued_at", sa.BigInteger(), nullable=False),
        sa.Column("due_at", sa.BigInteger()),
        sa.Column("tries", sa.BigInteger(), nullable=False),
        sa.Column("tried_at", sa.BigInteger()),
        sa.Column("problem", sa.Text()),
        sa.ForeignKeyConstraint(
            ["alert_id"], ["alerts.id"], name="fk_deliveries_alert_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_deliveries"),
    )
    _index("deliveries", "alert_id")
    _sparse_index("deliveries", "due_at")
    _index("deliveries", "receiver", "tried_at")
    op.create_table(
        "past_departments",
        sa.Column("id", _SERIAL, nullable=False),
        sa.Column("course_id", sa.Text(), nullable=False),
        sa.Column("department", sa.Text(), nullable=False),
        sa.Column("left_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["course_id"], ["courses.id"], name="fk_past_departments_course_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_past_departments"),
    )
    op.create_table(
        "past_quotas",
        sa.Column("id", _SERIAL, nullable=False),
        sa.Column("course_id", sa.Text(), nullable=False),
        sa.Column("terms", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("replaced_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["course_id"], ["courses.id"], name="fk_past_quotas_course_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_past_quotas"),
    )
    _index("past_quotas", "course_id")
    op.create_table(
        "platform_courses",
        sa.Column("id", _SERIAL, nullable=False),
        sa.Column("platform", sa.Text(), nullable=False),
        sa.Column("deployment", sa.Text(), nullable=False),
        sa.Column("context", sa.Text(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("course_id", sa.Text()),
        sa.Column("may_ask", sa.Boolean(), nullable=False),
        sa.Column("first_launch_at", sa.BigInteger(), nullable=False),
        sa.Column("members_url", sa.Text()),
        sa.Column("client_id", sa.Text()),
        sa.Column("resource_link", sa.Text()),
        sa.Column("login_claim", sa.Text()),
        sa.ForeignKeyConstraint(
            ["course_id"], ["courses.id"], name="fk_platform_courses_course_id"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_platform_courses"),
        sa.UniqueConstraint(
            "platform",
            "deployment",
            "context",
            name="uq_platform_courses_platform_deployment_context",
        ),
    )
    _index("platform_courses", "course_id")
    op.create_table(
        "teams",
        sa.Column("id", _SERIAL, nullable=False),
        sa.Column("course_id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("allowance", sa.BigInteger(), nullable=False),
        sa.Column("disbanded_at", sa.BigInteger()),
        sa.ForeignKeyConstraint(
            ["course_id"], ["courses.id"], name="fk_teams_course_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_teams"),
    )
    _index("teams", "course_id")


def _add_columns() -> None:
    op.add_column("alerts", sa.Column("to_announce", sa.Text()))
    _sparse_index("alerts", "to_announce")
    op.add_column("cards", sa.Column("came_at", sa.BigInteger()))
    op.add_column("courses", sa.Column("archived_at", sa.BigInteger()))
    op.add_column("entries", sa.Column("team_id", sa.BigInteger()))
    _sparse_index("entries", "by")
    _sparse_index("entries", "team_id")
    op.add_column("labs", sa.Column("planned_end_at", sa.BigInteger()))
    op.add_column("leases", sa.Column("team_id", sa.BigInteger()))
    op.add_column("leases", sa.Column("placed_at", sa.BigInteger()))
    _sparse_index("leases", "team_id")
    op.add_column("members", sa.Column("hub_role", sa.Text()))
    op.add_column("members", sa.Column("own_role", sa.Text()))
    op.add_column(
        "members", sa.Column("hub_sections", sa.JSON(), server_default="[]", nullable=False)
    )
    op.add_column("members", sa.Column("team_id", sa.BigInteger()))
    op.add_column("people", sa.Column("account", sa.Text()))
    op.add_column("people", sa.Column("former_logins", sa.JSON(none_as_null=True)))
    op.add_column("people", sa.Column("deleted_at", sa.BigInteger()))
    op.add_column("people", sa.Column("erased_at", sa.BigInteger()))
    _index("people", "account")
