"""Leases for a GPU on demand, and what the line knows of those in it."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for column in (
        sa.Column("on_demand", sa.Boolean(), nullable=False, server_default=sa.false()),
        sa.Column("attach_rate", sa.BigInteger(), nullable=False, server_default="0"),
        sa.Column("saved_offset", sa.BigInteger(), nullable=False, server_default="0"),
        sa.Column("parking_mib", sa.BigInteger(), nullable=False, server_default="0"),
        sa.Column("first_card_id", sa.Text()),
        sa.Column("home_id", sa.Text()),
        sa.Column("turn_began_at", sa.BigInteger()),
        sa.Column("priority_extra", sa.BigInteger(), nullable=False, server_default="0"),
        sa.Column("went_ahead", sa.Boolean(), nullable=False, server_default=sa.false()),
    ):
        op.add_column("leases", column)
    for column in (
        sa.Column("absent", sa.Boolean(), nullable=False, server_default=sa.false()),
        sa.Column("starts_server", sa.Text()),
        sa.Column("missed", sa.Boolean(), nullable=False, server_default=sa.false()),
    ):
        op.add_column("tickets", column)
    present = sa.text("home_id IS NOT NULL")
    op.create_index(
        "ix_leases_home_id", "leases", ["home_id"], sqlite_where=present, postgresql_where=present
    )
