"""Migrations, and databases that earlier releases wrote."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import asktell
from asktell_server.store import indexes, migrate, schema
from asktell_server.store.database import Database
from tests.store.release import FIXTURE_DIRECTORY, read_study_contents
from tests.studies import create_small_study, get_trial_states


def run_sql_script(database, script):
    if "://" in database:
        import psycopg

        with psycopg.connect(database) as connection:
            connection.execute(script)
    else:
        with closing(sqlite3.connect(database)) as connection:
            connection.executescript(script)


def is_superset(actual, expected):
    """Return whether `actual` contains all of `expected`. A later release may add dictionary keys."""
    if isinstance(expected, dict):
        return all(key in actual and is_superset(actual[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(map(is_superset, actual, expected, strict=True))
    return repr(actual) == repr(expected)


def test_migrated_schema_matches_declared_schema(database):
    with closing(Database(database)) as store, store.connect() as db:
        context = MigrationContext.configure(db, opts={"version_table": migrate.VERSION_TABLE})
        assert compare_metadata(context, indexes.metadata) == []


@pytest.mark.parametrize("revision", migrate.list_revisions())
def test_released_database_and_spool_load_completely(database, revision):
    stem = FIXTURE_DIRECTORY / f"{revision}-{'postgres' if '://' in database else 'sqlite'}"
    run_sql_script(database, stem.with_suffix(".sql").read_text())
    with asktell.connect(database) as client:
        assert is_superset(read_study_contents(client), json.loads(stem.with_suffix(".json").read_text()))
        client.connection.spool.directory.mkdir(parents=True)
        shutil.copy(stem.with_suffix(".Tell"), client.connection.spool.directory)
        study = client.study("kept", budget=30)
        assert {trial.source for trial in study.ask_batch(2)} <= {"ei", "local_ei", "line_ei"}
        assert study.trial(12).value == 0.125


def test_table_rebuild_migration_preserves_child_rows(tmp_path):
    scripts = shutil.copytree(migrate.SCRIPT_DIRECTORY, tmp_path / "100% scripts")
    (scripts / "versions" / "9999_rebuild.py").write_text(
        f"from alembic import op\nrevision, down_revision = '9999', {migrate.list_revisions()[-1]!r}\n"
        "def upgrade():\n    with op.batch_alter_table('asktell_studies', recreate='always'): pass\n"
    )
    with asktell.connect(tmp_path / "a.db") as client:
        create_small_study(client).ask().tell(1.0)
    with closing(Database(str(tmp_path / "a.db"))) as store:
        store.upgrade_schema(scripts)
        with store.connect() as db:
            assert db.scalar(sa.select(sa.func.count()).select_from(schema.results)) == 1
            assert db.exec_driver_sql("PRAGMA foreign_keys").scalar() == 1


def test_unrelated_tables_are_not_modified(database):
    run_sql_script(
        database,
        "CREATE TABLE alembic_version (version_num text); INSERT INTO alembic_version VALUES ('v3.2.0.a');"
        "CREATE TABLE studies (x int); CREATE TABLE trials (x int);",
    )
    with asktell.connect(database) as client:
        (study := create_small_study(client)).ask()
        assert get_trial_states(study) == ["running"]
    with closing(Database(database)) as store, store.connect() as db:
        assert db.exec_driver_sql("SELECT * FROM alembic_version").all() == [("v3.2.0.a",)]


def test_newer_schema_version_is_rejected(database):
    asktell.connect(database).close()
    run_sql_script(database, "UPDATE asktell_version SET version_num = '9999'")
    with pytest.raises(asktell.Conflict, match=f"9999.*{migrate.list_revisions()[-1]}"):
        asktell.connect(database)
