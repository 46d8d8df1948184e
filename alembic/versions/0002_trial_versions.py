"""Trial versions and costs, the state of each result, and the database instance of each token."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("asktell_trials", sa.Column("version", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("asktell_trials", sa.Column("cost", sa.Double(), nullable=True))
    op.add_column("asktell_results", sa.Column("state", sa.Text(), nullable=True))
    op.add_column("asktell_tokens", sa.Column("instance_id", sa.Text(), nullable=True))
