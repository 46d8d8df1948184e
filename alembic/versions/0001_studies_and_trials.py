"""Studies, trials and their results."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "asktell_identity",
        sa.Column("uid", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("uid", name=op.f("pk_asktell_identity")),
    )
    op.create_table(
        "asktell_requests",
        sa.Column("study", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("response", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("study", "id", name=op.f("pk_asktell_requests")),
    )
    op.create_table(
        "asktell_studies",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("uid", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("finished", sa.Text(), nullable=False),
        sa.Column("turn_holder", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("asks", sa.Integer(), nullable=False),
        sa.Column("spent", sa.Integer(), nullable=False),
        sa.Column("queued", sa.Integer(), nullable=False),
        sa.Column("running", sa.Integer(), nullable=False),
        sa.Column("completed", sa.Integer(), nullable=False),
        sa.Column("failed", sa.Integer(), nullable=False),
        sa.Column("stopped", sa.Integer(), nullable=False),
        sa.Column("lost", sa.Integer(), nullable=False),
        sa.Column("cancelled", sa.Integer(), nullable=False),
        sa.Column("change", sa.BigInteger(), nullable=False),
        sa.Column("paused", sa.Boolean(), nullable=False),
        sa.Column("optimizer_state", sa.LargeBinary(), nullable=False),
        sa.Column("turn_expires", sa.Double(), nullable=False),
        sa.Column("created", sa.Double(), nullable=False),
        sa.Column("changed", sa.Double(), nullable=False),
        sa.CheckConstraint(
            "size = queued + running + completed + failed + stopped + lost + cancelled",
            name=op.f("ck_asktell_studies_counts"),
        ),
        sa.CheckConstraint(
            "spent BETWEEN 0 AND running + completed + failed + stopped",
            name=op.f("ck_asktell_studies_spent"),
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_asktell_studies")),
        sa.UniqueConstraint("name", name=op.f("uq_asktell_studies_name")),
        sa.UniqueConstraint("uid", name=op.f("uq_asktell_studies_uid")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "asktell_tokens",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("studies", sa.Text(), nullable=True),
        sa.Column("created", sa.Double(), nullable=False),
        sa.Column("revoked", sa.Double(), nullable=True),
        sa.CheckConstraint("role IN ('read', 'work', 'admin')", name=op.f("ck_asktell_tokens_role")),
        sa.PrimaryKeyConstraint("digest", name=op.f("pk_asktell_tokens")),
    )
    op.create_table(
        "asktell_definitions",
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.Column("created", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id"],
            ["asktell_studies.id"],
            name=op.f("fk_asktell_definitions_asktell_studies"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("study_id", "version", name=op.f("pk_asktell_definitions")),
    )
    op.create_table(
        "asktell_trials",
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("uid", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("worker", sa.Text(), nullable=False),
        sa.Column("session", sa.Text(), nullable=False),
        sa.Column("handout", sa.Integer(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("reports", sa.Integer(), nullable=False),
        sa.Column("change", sa.BigInteger(), nullable=False),
        sa.Column("charged", sa.Boolean(), nullable=False),
        sa.Column("returned", sa.Boolean(), nullable=False),
        sa.Column("lapsed", sa.Boolean(), nullable=False),
        sa.Column("asked", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("note", sa.Text(), nullable=True),
        sa.Column("metadata", sa.Text(), nullable=True),
        sa.Column("repeat_of", sa.Integer(), nullable=True),
        sa.Column("created", sa.Double(), nullable=False),
        sa.Column("started", sa.Double(), nullable=True),
        sa.Column("finished", sa.Double(), nullable=True),
        sa.Column("lease", sa.Double(), nullable=True),
        sa.Column("expires", sa.Double(), nullable=True),
        sa.Column("score", sa.Double(), nullable=True),
        sa.CheckConstraint(
            "NOT (charged AND state IN ('queued', 'lost', 'cancelled'))",
            name=op.f("ck_asktell_trials_charged"),
        ),
        sa.CheckConstraint("state <> 'completed' OR revision > 0", name=op.f("ck_asktell_trials_result")),
        sa.CheckConstraint("state = 'completed' OR score IS NULL", name=op.f("ck_asktell_trials_score")),
        sa.CheckConstraint(
            "state IN ('queued', 'running', 'completed', 'failed', 'stopped', 'lost', 'cancelled')",
            name=op.f("ck_asktell_trials_state"),
        ),
        sa.ForeignKeyConstraint(
            ["study_id"],
            ["asktell_studies.id"],
            name=op.f("fk_asktell_trials_asktell_studies"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("study_id", "number", name=op.f("pk_asktell_trials")),
        sa.UniqueConstraint("uid", name=op.f("uq_asktell_trials_uid")),
    )
    op.create_index("ix_asktell_changes", "asktell_trials", ["study_id", "change"], unique=False)
    op.create_index(
        "ix_asktell_queue",
        "asktell_trials",
        ["study_id", "returned", "number"],
        unique=False,
        sqlite_where=sa.text("state = 'queued'"),
        postgresql_where=sa.text("state = 'queued'"),
    )
    op.create_index(
        "ix_asktell_repeats",
        "asktell_trials",
        ["study_id", "key"],
        unique=False,
        sqlite_where=sa.text("repeat_of IS NOT NULL"),
        postgresql_where=sa.text("repeat_of IS NOT NULL"),
    )
    op.create_index(
        "ix_asktell_running",
        "asktell_trials",
        ["study_id", "expires"],
        unique=False,
        sqlite_where=sa.text("state = 'running'"),
        postgresql_where=sa.text("state = 'running'"),
    )
    op.create_index(
        "ix_asktell_scores",
        "asktell_trials",
        ["study_id", "score"],
        unique=False,
        sqlite_where=sa.text("score IS NOT NULL"),
        postgresql_where=sa.text("score IS NOT NULL"),
    )
    op.create_table(
        "asktell_reports",
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("step", sa.Double(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id", "number"],
            ["asktell_trials.study_id", "asktell_trials.number"],
            name=op.f("fk_asktell_reports_asktell_trials"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("study_id", "number", "step", name=op.f("pk_asktell_reports")),
    )
    op.create_index("ix_asktell_steps", "asktell_reports", ["study_id", "step"], unique=False)
    op.create_table(
        "asktell_results",
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("outcomes", sa.Text(), nullable=False),
        sa.Column("params", sa.Text(), nullable=True),
        sa.Column("noise", sa.Text(), nullable=True),
        sa.Column("gradient", sa.Text(), nullable=True),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("handout", sa.Integer(), nullable=False),
        sa.Column("created", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id", "number"],
            ["asktell_trials.study_id", "asktell_trials.number"],
            name=op.f("fk_asktell_results_asktell_trials"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("study_id", "number", "revision", name=op.f("pk_asktell_results")),
    )
    op.execute(sa.table("asktell_identity", sa.column("uid")).insert().values(uid=secrets.token_hex(16)))
