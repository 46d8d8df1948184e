"""Table declarations, completed by `indexes`. Alembic creates the tables, and a test compares the two."""

import json
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from asktell.domain.censored import Censored
from asktell.domain.records import STATES


class Json(sa.TypeDecorator[Any]):
    """ASCII JSON in a text column. Unlike native types, it preserves NaN, NUL, key order and exact floats."""

    impl = sa.Text
    cache_ok = True
    encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
    _decode = json.JSONDecoder().raw_decode

    @classmethod
    def decode(cls, text: str) -> Any:
        return cls._decode(text)[0]

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> str | None:
        return None if value is None else self.encode(value)

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Any:
        return None if value is None else self.decode(value)


class ParamsJson(Json):
    """A point. Its arrays are read as tuples, which are the values of a `Choice` that JSON lacks."""

    cache_ok = True

    @classmethod
    def decode(cls, text: str) -> Any:
        params = cls._decode(text)[0]
        if "[" not in text:
            return params
        return {name: tuple(value) if type(value) is list else value for name, value in params.items()}


class OutcomesJson(Json):
    """Outcome values by name. A censored one is an object such as `{"upper": 0.1}`."""

    cache_ok = True

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> str | None:
        return self.encode(
            {name: item.get_arguments() if type(item) is Censored else item for name, item in value.items()}
        )

    @classmethod
    def decode(cls, text: str) -> Any:
        outcomes = cls._decode(text)[0]
        if ":{" not in text:
            return outcomes
        return {name: Censored(**item) if type(item) is dict else item for name, item in outcomes.items()}


class CurrentTime(FunctionElement[float]):
    """Seconds since the epoch on the database's clock, which all servers share."""

    type = sa.Double()
    inherit_cache = True


@compiles(CurrentTime, "sqlite")
def _compile_sqlite_time(*args: Any, **options: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400)"


@compiles(CurrentTime, "postgresql")
def _compile_postgres_time(*args: Any, **options: Any) -> str:
    return "CAST(extract(epoch FROM clock_timestamp()) AS double precision)"  # now() is per transaction


metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(referred_table_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ck": "ck_%(table_name)s_%(constraint_name)s",
    }
)


def _declare_table(name: str, *elements: Any, **options: Any) -> sa.Table:
    # The prefix lets the tables share a database with another tool's `studies` and `trials`.
    return sa.Table(f"asktell_{name}", metadata, *elements, **options)


def _declare_columns(
    column_type: Any, *names: str, nullable: bool = False, **names_by_key: str
) -> list[sa.Column[Any]]:
    """Return columns of `column_type`. Each entry of `names_by_key` is `python_key="sql_name"`."""
    names_by_key = {name: name for name in names} | names_by_key
    return [sa.Column(name, column_type, key=key, nullable=nullable) for key, name in names_by_key.items()]


def _declare_study_foreign_key() -> sa.Column[int]:
    return sa.Column("study_id", sa.ForeignKey("asktell_studies.id", ondelete="CASCADE"), primary_key=True)


def _declare_trial_foreign_key() -> list[Any]:
    parent_columns = ["asktell_trials.study_id", "asktell_trials.number"]
    return [
        sa.Column("study_id", sa.Integer, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.ForeignKeyConstraint(["study_id", "number"], parent_columns, ondelete="CASCADE"),
    ]


identity = _declare_table("identity", sa.Column("uid", sa.Text, primary_key=True))

# rows.py documents the columns of `studies`, `trials` and `results`.
studies = _declare_table(
    "studies",
    sa.Column("id", sa.Integer, primary_key=True),
    *_declare_columns(sa.Text, "uid", "name", definition_digest="digest", finish_reason="finished"),
    *_declare_columns(sa.Integer, definition_version="version", trial_count="size"),
    *_declare_columns(sa.Integer, ask_count="asks", spent_budget="spent"),
    *(sa.Column(state, sa.Integer, key=f"{state}_count", nullable=False) for state in STATES),
    *_declare_columns(sa.BigInteger, change_number="change"),
    *_declare_columns(sa.Boolean, is_paused="paused"),
    *_declare_columns(sa.LargeBinary, "optimizer_state"),
    *_declare_columns(sa.Text, suggestion_lock_owner="turn_holder"),
    *_declare_columns(sa.Double, suggestion_lock_expires_at="turn_expires"),
    *_declare_columns(sa.Double, created_at="created", changed_at="changed"),
    sa.UniqueConstraint("uid"),
    sa.UniqueConstraint("name"),
    sa.CheckConstraint(f"size = {' + '.join(STATES)}", name="counts"),
    sa.CheckConstraint("spent BETWEEN 0 AND running + completed + failed + stopped", name="spent"),
    sqlite_autoincrement=True,
)

definitions = _declare_table(
    "definitions",
    _declare_study_foreign_key(),
    sa.Column("version", sa.Integer, primary_key=True),
    *_declare_columns(sa.LargeBinary, "body"),
    *_declare_columns(sa.Double, created_at="created"),
)

trials = _declare_table(
    "trials",
    _declare_study_foreign_key(),
    sa.Column("number", sa.Integer, primary_key=True),
    *_declare_columns(sa.Text, "uid", "key", "state", "source", "worker", "session"),
    *_declare_columns(sa.Integer, "handout", "revision", "version"),
    *_declare_columns(sa.Integer, failed_attempt_count="attempts", report_count="reports"),
    *_declare_columns(sa.BigInteger, change_number="change"),
    *_declare_columns(sa.Boolean, is_charged="charged", is_requeued="returned", is_in_grace_period="lapsed"),
    *_declare_columns(ParamsJson, asked_params="asked"),
    *_declare_columns(Json, "reason", "note", "metadata", nullable=True),
    *_declare_columns(sa.Integer, "repeat_of", nullable=True),
    *_declare_columns(sa.Double, created_at="created"),
    *_declare_columns(sa.Double, started_at="started", finished_at="finished", nullable=True),
    *_declare_columns(sa.Double, "score", "cost", lease_seconds="lease", expires_at="expires", nullable=True),
    sa.UniqueConstraint("uid"),
    sa.CheckConstraint(f"state IN {STATES}", name="state"),
    sa.CheckConstraint("state <> 'completed' OR revision > 0", name="result"),
    sa.CheckConstraint("state = 'completed' OR score IS NULL", name="score"),
    sa.CheckConstraint("NOT (charged AND state IN ('queued', 'lost', 'cancelled'))", name="charged"),
    sa.Index("ix_asktell_changes", "study_id", "change_number"),
)

# Append-only: a correction or withdrawal inserts a new revision.
results = _declare_table(
    "results",
    *_declare_trial_foreign_key(),
    sa.Column("revision", sa.Integer, primary_key=True),
    *_declare_columns(OutcomesJson, "outcomes"),
    *_declare_columns(ParamsJson, "params", nullable=True),
    *_declare_columns(Json, "noise", "gradient", "reason", nullable=True),
    *_declare_columns(sa.Integer, "handout"),
    *_declare_columns(sa.Text, "state", nullable=True),
    *_declare_columns(sa.Double, created_at="created"),
)

reports = _declare_table(
    "reports",
    *_declare_trial_foreign_key(),
    sa.Column("step", sa.Double, primary_key=True),
    *_declare_columns(Json, "value"),
    sa.Index("ix_asktell_steps", "study_id", "step"),
)

# The response to each mutating request. That of DeleteStudy outlives the study, so there is no foreign key.
requests = _declare_table(
    "requests",
    sa.Column("study", sa.Text, primary_key=True),
    sa.Column("id", sa.Text, primary_key=True),
    *_declare_columns(sa.LargeBinary, "digest", "response"),
)

# tokens.py documents the columns.
tokens = _declare_table(
    "tokens",
    sa.Column("digest", sa.Text, primary_key=True),
    *_declare_columns(sa.Text, "name", "role"),
    *_declare_columns(Json, "studies", nullable=True),
    *_declare_columns(sa.Double, "created"),
    *_declare_columns(sa.Double, "revoked", nullable=True),
    *_declare_columns(sa.Text, "instance_id", nullable=True),
    sa.CheckConstraint("role IN ('read', 'work', 'admin')", name="role"),
)
