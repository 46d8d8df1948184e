"""`python -m tests.store.release` adds database and spool fixtures of the current schema to `released/`."""

import json
import re
import sqlite3
import subprocess
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import asktell
from asktell.cli.output import to_jsonable
from asktell_server.store import migrate
from tests.harness import Postgres, find_postgres_bin_directory

FIXTURE_DIRECTORY = Path(__file__).with_name("released")


def populate_database(client):
    """Create the fixture study, and return its running trial."""
    space = {
        "t °C": asktell.Float(60, 120),
        "n": asktell.Int(5, 240, step=5),
        "kind": asktell.Choice(["a", 1, None]),
        "rate": asktell.Float(1e-4, 1, log=True, when={"kind": ["a"]}),
    }
    study = client.study(
        "kept", space=space, maximize="yield", outcomes="cost", constraints="cost <= 9", budget=30, seed=1
    )
    for index in range(7):
        study.ask().tell({"yield": 0.1 * index, "cost": index}, noise=0.01)
    study.update(budget=40)
    study.trial(1).correct(-0.0, "a typing error")
    study.trial(2).withdraw("spilt")
    study.trial(3).annotate("nul \0", {"batch": 7})
    nan, failed, retried, cancelled, running = study.ask_batch(5)
    nan.tell(float("nan"))
    failed.fail("it broke")
    retried.fail("pre-empted", retry=True)
    cancelled.cancel()
    running.report(1, 0.5)
    study.add({"t °C": 130, "n": 5, "kind": None}, 1e308)
    return running


def read_study_contents(client):
    """Return all user-visible data of the fixture study as JSON values."""
    study = client.study("kept")
    trials = [to_jsonable(trial) | {"revisions": to_jsonable(trial.revisions())} for trial in study.trials()]
    status = study.status()
    summary = {
        "counts": status.counts,
        "spent": status.spent,
        "version": status.version,
        "best": study.best().id,
    }
    space = {name: to_jsonable(parameter) for name, parameter in study.definition.space.items()}
    return json.loads(json.dumps({"trials": trials, "curves": study.curves(), "space": space, **summary}))


def write_fixtures(target, name):
    with asktell.connect(target) as client:
        running = populate_database(client)
        (FIXTURE_DIRECTORY / f"{name}.json").write_text(json.dumps(read_study_contents(client)) + "\n")
        request = running.study.build_request(
            asktell.serialization.pb.TellRequest, request_id="r", trial_uid=running.uid, value=0.125
        )
        entry = client.connection.spool.write_entry("Tell", request)
        (FIXTURE_DIRECTORY / f"{name}.Tell").write_bytes(entry.path.read_bytes())
        entry.remove()
        with suppress(OSError):
            entry.path.parent.rmdir()


if __name__ == "__main__":
    revision = migrate.list_revisions()[-1]
    with tempfile.TemporaryDirectory() as directory:
        write_fixtures(f"{directory}/a.db", f"{revision}-sqlite")
        with closing(sqlite3.connect(f"{directory}/a.db")) as connection:
            (FIXTURE_DIRECTORY / f"{revision}-sqlite.sql").write_text("\n".join(connection.iterdump()) + "\n")
    with Postgres() as cluster:
        write_fixtures(url := cluster.create_database(), f"{revision}-postgres")
        dump = subprocess.check_output(
            [find_postgres_bin_directory() / "pg_dump", "--inserts", "--no-owner", url], text=True
        )
        (FIXTURE_DIRECTORY / f"{revision}-postgres.sql").write_text(re.sub(r"(?m)^(--.*|\\.*|)\n", "", dump))
