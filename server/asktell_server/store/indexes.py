"""The partial indexes. They are separate from `schema` because declaring one imports both SQL dialects."""

import sqlalchemy as sa

from asktell_server.store.schema import metadata, trials

__all__ = ["metadata"]


def _declare_partial_index(name: str, *column_keys: str, where: str) -> None:
    columns = [trials.c[key] for key in ("study_id", *column_keys)]
    sa.Index(f"ix_asktell_{name}", *columns, sqlite_where=sa.text(where), postgresql_where=sa.text(where))


_declare_partial_index("queue", "is_requeued", "number", where="state = 'queued'")
_declare_partial_index("running", "expires_at", where="state = 'running'")
_declare_partial_index("scores", "score", where="score IS NOT NULL")
_declare_partial_index("repeats", "key", where="repeat_of IS NOT NULL")
