"""Profiles with several pools or several cards, and AMD's compute units."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    column: sa.Column[Any]
    for column in (
        sa.Column("compute_units", sa.BigInteger()),
        sa.Column("compute_unit_step", sa.BigInteger()),
        sa.Column("group_id", sa.Text()),
        sa.Column("traded_in", sa.Boolean(), nullable=False, server_default=sa.false()),
    ):
        op.add_column("cards", column)
    for column in (
        sa.Column("preferred_pool", sa.Text()),
        sa.Column("cards", sa.BigInteger(), nullable=False, server_default="1"),
        sa.Column("other_card_ids", sa.JSON(), nullable=False, server_default="[]"),
        sa.Column("compute_units", sa.Text()),
    ):
        op.add_column("leases", column)
    op.add_column("labs", sa.Column("split", sa.JSON(none_as_null=True)))
