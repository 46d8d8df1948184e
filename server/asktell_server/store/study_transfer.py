"""Moves a study to another database by copying its rows."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from asktell.errors import Conflict, NotFound
from asktell_server.store import schema, studies, trials
from asktell_server.store.database import Database

_ROWS_PER_BATCH = 5_000


def move_study(name: str, source: Database, destination: Database) -> int:
    """Copy the study `name` to `destination`, pause it in `source`, and return its trial count.

    The pause keeps the two copies from diverging. Uids and stored responses are copied too, so exported
    tables and retried requests remain valid at the destination.
    """
    with destination.connect() as destination_db:
        # Check before any lock is held, because `source` and `destination` may be the same database.
        _check_name_unused(destination_db, name)
    with source.begin_write() as source_db:
        if (study := studies.find_study(source_db, name, for_update=True)) is None:
            raise NotFound(f"there is no study {name!r}")
        if live_count := trials.count_leased_trials(source_db, study, live_only=True):
            raise Conflict(
                f"workers are running {live_count} trials of {name!r}, whose results would not be moved; "
                "pause the study and let them finish"
            )
        source_id = study.id
        with destination.begin_write() as destination_db:
            studies.lock_study_name(destination_db, name)
            _check_name_unused(destination_db, name)
            studies.insert_study(destination_db, study)
            for table in (table for table in schema.metadata.sorted_tables if "study_id" in table.c):
                _copy_rows(source_db, destination_db, table, table.c.study_id == source_id, study_id=study.id)
                trials.analyze_if_doubled(destination_db, 0, study.trial_count)
            request_filter = schema.requests.c.study == name
            destination_db.execute(schema.requests.delete().where(request_filter))
            _copy_rows(source_db, destination_db, schema.requests, request_filter)
        study.id, study.is_paused = source_id, True
        study.change_number, study.changed_at = study.change_number + 1, study.now
        studies.update_study(source_db, study)
    return study.trial_count


def _check_name_unused(db: Connection, name: str) -> None:
    if studies.find_study(db, name):
        raise Conflict(f"the destination already has a study {name!r}")


def _copy_rows(
    source_db: Connection, destination_db: Connection, table: sa.Table, condition: Any, **overrides: Any
) -> None:
    rows = source_db.execute(sa.select(table).where(condition).execution_options(yield_per=_ROWS_PER_BATCH))
    keys = table.c.keys()  # an insert takes column keys, but `rows.mappings()` would give column names
    for batch in rows.partitions():
        destination_db.execute(
            table.insert(), [dict(zip(keys, row, strict=True)) | overrides for row in batch]
        )
