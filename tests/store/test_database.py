"""Transactions on both engines, and Postgres's planner statistics."""

from contextlib import closing

import pytest
import sqlalchemy as sa

import asktell
from asktell_server.store import schema, studies
from asktell_server.store.database import Database
from tests.studies import create_small_study


def test_keyboard_interrupt_in_query_releases_write_lock(database):
    def execute_and_interrupt(cursor, statement, parameters, context):
        if "asktell_identity" in statement:
            cursor.execute(statement, parameters)
            raise KeyboardInterrupt

    with asktell.connect(database, patience=0) as client, closing(Database(database)) as store:
        study = create_small_study(client)
        sa.event.listen(store.engine, "do_execute", execute_and_interrupt)
        with pytest.raises(KeyboardInterrupt) as interrupt, store.begin_write() as db:
            studies.find_study(db, study.name, for_update=True)
            studies.get_database_uid(db)
        assert study.ask().id == 1
        assert interrupt.tb is not None  # the traceback still refers to the unfinished cursor


def test_failed_write_is_rolled_back(database):
    def save_response(request_id, error=None):
        with store.begin_write() as db:
            studies.save_response(db, "study", request_id, b"", b"")
            if error:
                raise error

    with closing(Database(database)) as store:
        for error in (ValueError, KeyboardInterrupt):
            with pytest.raises(error):
                save_response("rolled-back", error)
        save_response("committed")
    with closing(Database(database)) as store, store.connect() as db:
        assert db.scalars(sa.select(schema.requests.c.id)).all() == ["committed"]


def test_bulk_insert_updates_postgres_statistics(postgres):
    with asktell.connect(url := postgres.create_database()) as client, closing(Database(url)) as store:
        create_small_study(client, "first").ask().tell(1.0)
        with store.connect() as db:
            db.exec_driver_sql("ANALYZE")
            create_small_study(client, "second").add_many([({"x": 0.5, "y": 0}, 1.0)] * 1_000)
            for table in (schema.trials, schema.results):
                query = f"EXPLAIN (FORMAT JSON) SELECT * FROM {table.name} WHERE study_id = 2"
                assert db.exec_driver_sql(query).scalar()[0]["Plan"]["Plan Rows"] > 500
