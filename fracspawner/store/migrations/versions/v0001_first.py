"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "alerts",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("card_id", sa.Text(), nullable=True),
        sa.Column("course_id", sa.Text(), nullable=True),
        sa.Column("message", sa.Text(), nullable=False),
        sa.Column("lease_ids", sa.JSON(), nullable=False),
        sa.Column("raised_at", sa.BigInteger(), nullable=False),
        sa.Column("cleared_at", sa.BigInteger(), nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_alerts"),
    )
    op.create_index("ix_alerts_cleared_at", "alerts", ["cleared_at"])
    op.create_table(
        "cards",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("pool", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("uuid", sa.Text(), nullable=True),
        sa.Column("model", sa.Text(), nullable=True),
        sa.Column("vram_mib", sa.BigInteger(), nullable=True),
        sa.Column("simulated", sa.Boolean(), nullable=False),
        sa.Column("context_mib", sa.BigInteger(), nullable=True),
        sa.Column("outside_mib", sa.BigInteger(), nullable=False),
        sa.Column("agent_address", sa.Text(), nullable=True),
        sa.Column("details", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("waiting_for", sa.Text(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("noisy", sa.Boolean(), nullable=False),
        sa.Column("cordoned", sa.Boolean(), nullable=False),
        sa.Column("never_came", sa.Boolean(), nullable=False),
        sa.Column("requested_at", sa.BigInteger(), nullable=False),
        sa.Column("empty_since", sa.BigInteger(), nullable=True),
        sa.Column("gone_at", sa.BigInteger(), nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_cards"),
    )
    op.create_index("ix_cards_gone_at", "cards", ["gone_at"])
    op.create_index("ix_cards_state", "cards", ["state"])
    op.create_table(
        "funds",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("amount", sa.BigInteger(), nullable=False),
        sa.Column("seed", sa.BigInteger(), nullable=True),
        sa.Column("spent", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_funds"),
    )
    op.create_table(
        "courses",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("terms_json", sa.Text(), nullable=False),
        sa.Column("seed", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("fund_id", sa.Text(), nullable=True),
        sa.Column("self_enrolling", sa.Boolean(), nullable=False),
        sa.Column("spent", sa.BigInteger(), nullable=False),
        sa.Column("booked", sa.BigInteger(), nullable=False),
        sa.Column("budget_until", sa.BigInteger(), nullable=True),
        sa.Column("due_at", sa.BigInteger(), nullable=True),
        sa.ForeignKeyConstraint(["fund_id"], ["funds.id"], name="fk_courses_fund_id"),
        sa.PrimaryKeyConstraint("id", name="pk_courses"),
    )
    op.create_index("ix_courses_due_at", "courses", ["due_at"])
    op.create_table(
        "entries",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("course_id", sa.Text(), nullable=False),
        sa.Column("user", sa.Text(), nullable=True),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("amount", sa.BigInteger(), nullable=False),
        sa.Column("payer", sa.Text(), nullable=True),
        sa.Column("grant_id", sa.BigInteger(), nullable=True),
        sa.Column("lease_id", sa.Text(), nullable=True),
        sa.Column("seat_id", sa.BigInteger(), nullable=True),
        sa.Column("corrects_id", sa.BigInteger(), nullable=True),
        sa.Column("start_at", sa.BigInteger(), nullable=True),
        sa.Column("end_at", sa.BigInteger(), nullable=True),
        sa.Column("counts_at", sa.BigInteger(), nullable=False),
        sa.Column("written_at", sa.BigInteger(), nullable=False),
        sa.Column("expires_at", sa.BigInteger(), nullable=True),
        sa.Column("by", sa.Text(), nullable=True),
        sa.Column("why", sa.Text(), nullable=True),
        sa.Column("key", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["course_id"], ["courses.id"], name="fk_entries_course_id"),
        sa.PrimaryKeyConstraint("id", name="pk_entries"),
        sa.UniqueConstraint("key", name="uq_entries_key"),
    )
    op.create_index("ix_entries_counts_at", "entries", ["counts_at"])
    op.create_index(
        "ix_entries_course_id_expires_at",
        "entries",
        ["course_id", "expires_at"],
        sqlite_where=sa.text("expires_at IS NOT NULL"),
        postgresql_where=sa.text("expires_at IS NOT NULL"),
    )
    op.create_index(
        "ix_entries_course_id_user_counts_at", "entries", ["course_id", "user", "counts_at"]
    )
    op.create_index(
        "ix_entries_grant_id",
        "entries",
        ["grant_id"],
        sqlite_where=sa.text("grant_id IS NOT NULL"),
        postgresql_where=sa.text("grant_id IS NOT NULL"),
    )
    op.create_index("ix_entries_lease_id", "entries", ["lease_id"])
    op.create_index(
        "ix_entries_seat_id",
        "entries",
        ["seat_id"],
        sqlite_where=sa.text("seat_id IS NOT NULL"),
        postgresql_where=sa.text("seat_id IS NOT NULL"),
    )
    op.create_table(
        "labs",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("course_id", sa.Text(), nullable=False),
        sa.Column("series", sa.BigInteger(), nullable=True),
        sa.Column("scheduled_by", sa.Text(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("notebook", sa.Text(), nullable=False),
        sa.Column("exam", sa.Boolean(), nullable=False),
        sa.Column("profile", sa.Text(), nullable=False),
        sa.Column("sizes", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("rate", sa.BigInteger(), nullable=False),
        sa.Column("course_pays", sa.Boolean(), nullable=False),
        sa.Column("booked", sa.BigInteger(), nullable=False),
        sa.Column("section", sa.Text(), nullable=False),
        sa.Column("staff", sa.JSON(), nullable=False),
        sa.Column("hub_wide", sa.Boolean(), nullable=False),
        sa.Column("hub_users", sa.JSON(), nullable=False),
        sa.Column("warm_at", sa.BigInteger(), nullable=False),
        sa.Column("start_at", sa.BigInteger(), nullable=False),
        sa.Column("end_at", sa.BigInteger(), nullable=False),
        sa.Column("cancelled_at", sa.BigInteger(), nullable=True),
        sa.Column("opens_at", sa.BigInteger(), nullable=False),
        sa.Column("closes_at", sa.BigInteger(), nullable=False),
        sa.Column("closed_at", sa.BigInteger(), nullable=True),
        sa.ForeignKeyConstraint(["course_id"], ["courses.id"], name="fk_labs_course_id"),
        sa.PrimaryKeyConstraint("id", name="pk_labs"),
    )
    op.create_index("ix_labs_closed_at_opens_at", "labs", ["closed_at", "opens_at"])
    op.create_index("ix_labs_course_id", "labs", ["course_id"])
    op.create_table(
        "leases",
        sa.Column("number", SERIAL, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("user", sa.Text(), nullable=False),
        sa.Column("server_name", sa.Text(), nullable=False),
        sa.Column("course_id", sa.Text(), nullable=True),
        sa.Column("options", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("claimed_by", sa.Text(), nullable=True),
        sa.Column("seat_id", sa.BigInteger(), nullable=True),
        sa.Column("profile", sa.Text(), nullable=False),
        sa.Column("profile_name", sa.Text(), nullable=False),
        sa.Column("pool", sa.Text(), nullable=True),
        sa.Column("vram_mib", sa.BigInteger(), nullable=False),
        sa.Column("compute_bp", sa.BigInteger(), nullable=False),
        sa.Column("cpu_milli", sa.BigInteger(), nullable=True),
        sa.Column("ram_mib", sa.BigInteger(), nullable=True),
        sa.Column("dedicated", sa.Boolean(), nullable=False),
        sa.Column("priority", sa.Boolean(), nullable=False),
        sa.Column("burst", sa.Boolean(), nullable=False),
        sa.Column("image", sa.Text(), nullable=True),
        sa.Column("rate", sa.BigInteger(), nullable=False),
        sa.Column("idle_s", sa.BigInteger(), nullable=True),
        sa.Column("max_runtime_s", sa.BigInteger(), nullable=True),
        sa.Column("gpu_idle_s", sa.BigInteger(), nullable=True),
        sa.Column("notice_s", sa.BigInteger(), nullable=False),
        sa.Column("grace_s", sa.BigInteger(), nullable=False),
        sa.Column("card_id", sa.Text(), nullable=True),
        sa.Column("avoided", sa.JSON(), nullable=False),
        sa.Column("processes", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("queued_at", sa.BigInteger(), nullable=True),
        sa.Column("expires_at", sa.BigInteger(), nullable=True),
        sa.Column("ready_at", sa.BigInteger(), nullable=True),
        sa.Column("seen_at", sa.BigInteger(), nullable=True),
        sa.Column("stopped_at", sa.BigInteger(), nullable=True),
        sa.Column("ended_at", sa.BigInteger(), nullable=True),
        sa.Column("end_reason", sa.Text(), nullable=True),
        sa.Column("end_detail", sa.Text(), nullable=True),
        sa.Column("stop_at", sa.BigInteger(), nullable=True),
        sa.Column("stop_reason", sa.Text(), nullable=True),
        sa.Column("stop_detail", sa.Text(), nullable=True),
        sa.Column("lab_stop_at", sa.BigInteger(), nullable=True),
        sa.Column("lab_stop_reason", sa.Text(), nullable=True),
        sa.Column("lab_stop_detail", sa.Text(), nullable=True),
        sa.Column("job_end_asked_at", sa.BigInteger(), nullable=True),
        sa.Column("hub_must_stop", sa.Boolean(), nullable=False),
        sa.Column("next_options", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("restart_by", sa.BigInteger(), nullable=True),
        sa.Column("billed_until", sa.BigInteger(), nullable=True),
        sa.Column("charged", sa.BigInteger(), nullable=False),
        sa.Column("quota_until", sa.BigInteger(), nullable=True),
        sa.Column("quota_reason", sa.Text(), nullable=True),
        sa.Column("vram_peak_mib", sa.BigInteger(), nullable=True),
        sa.Column("refusals", sa.BigInteger(), nullable=False),
        sa.Column("sampled_s", sa.BigInteger(), nullable=False),
        sa.Column("vram_used_mib_s", sa.BigInteger(), nullable=False),
        sa.Column("saved_ms", sa.BigInteger(), nullable=True),
        sa.ForeignKeyConstraint(["card_id"], ["cards.id"], name="fk_leases_card_id"),
        sa.ForeignKeyConstraint(["course_id"], ["courses.id"], name="fk_leases_course_id"),
        sa.PrimaryKeyConstraint("id", name="pk_leases"),
        sa.UniqueConstraint("number", name="uq_leases_number"),
    )
    op.create_index(
        "ix_leases_claimed_by",
        "leases",
        ["claimed_by"],
        sqlite_where=sa.text("claimed_by IS NOT NULL"),
        postgresql_where=sa.text("claimed_by IS NOT NULL"),
    )
    op.create_index("ix_leases_course_id_ready_at", "leases", ["course_id", "ready_at"])
    op.create_index(
        "ix_leases_lab_stop_at",
        "leases",
        ["lab_stop_at"],
        sqlite_where=sa.text("lab_stop_at IS NOT NULL"),
        postgresql_where=sa.text("lab_stop_at IS NOT NULL"),
    )
    op.create_index(
        "ix_leases_restart_by",
        "leases",
        ["restart_by"],
        sqlite_where=sa.text("restart_by IS NOT NULL"),
        postgresql_where=sa.text("restart_by IS NOT NULL"),
    )
    op.create_index("ix_leases_saved_ms", "leases", ["saved_ms"])
    op.create_index(
        "ix_leases_seat_id",
        "leases",
        ["seat_id"],
        sqlite_where=sa.text("seat_id IS NOT NULL"),
        postgresql_where=sa.text("seat_id IS NOT NULL"),
    )
    op.create_index("ix_leases_state_card_id", "leases", ["state", "card_id"])
    op.create_index("ix_leases_state_course_id", "leases", ["state", "course_id"])
    op.create_index("ix_leases_stopped_at", "leases", ["stopped_at"])
    op.create_index("ix_leases_user_number", "leases", ["user", "number"])
    op.create_index("ix_leases_user_state", "leases", ["user", "state"])
    op.create_table(
        "members",
        sa.Column("course_id", sa.Text(), nullable=False),
        sa.Column("user", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("sections", sa.JSON(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("dropped", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["course_id"], ["courses.id"], name="fk_members_course_id"),
        sa.PrimaryKeyConstraint("course_id", "user", name="pk_members"),
    )
    op.create_index("ix_members_user", "members", ["user"])
    op.create_table(
        "seats",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("lab_id", SERIAL, nullable=False),
        sa.Column("user", sa.Text(), nullable=False),
        sa.Column("listed", sa.Boolean(), nullable=False),
        sa.Column("own_length_s", sa.BigInteger(), nullable=True),
        sa.Column("own_start_at", sa.BigInteger(), nullable=True),
        sa.Column("ready_at", sa.BigInteger(), nullable=True),
        sa.Column("warm_since", sa.BigInteger(), nullable=True),
        sa.Column("charged_until", sa.BigInteger(), nullable=True),
        sa.Column("asked_at", sa.BigInteger(), nullable=True),
        sa.Column("left_at", sa.BigInteger(), nullable=True),
        sa.Column("absent", sa.Boolean(), nullable=False),
        sa.Column("failure", sa.Text(), nullable=True),
        sa.Column("attempts", sa.BigInteger(), nullable=False),
        sa.Column("retry_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["lab_id"], ["labs.id"], name="fk_seats_lab_id"),
        sa.PrimaryKeyConstraint("id", name="pk_seats"),
    )
    op.create_index("ix_seats_lab_id_user", "seats", ["lab_id", "user"], unique=True)
    op.create_index("ix_seats_user", "seats", ["user"])
