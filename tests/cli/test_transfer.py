import dataclasses
import math

import asktell
from asktell.domain.records import TrialRecord

SPACE = {"x": asktell.Float(0, 1)}


def dump_study(study):
    fields = [field.name for field in dataclasses.fields(TrialRecord)]
    trials = [([getattr(trial, name) for name in fields], trial.revisions()) for trial in study.trials()]
    return repr((study.uid, study.definition, study.status().spent, study.curves(), trials))


def create_populated_study(client):
    study = client.study("moved", space=SPACE, minimize="loss", budget=9, seed=3)
    completed, failed, lost, pending = study.ask_batch(4)
    completed.report(1, 0.7)
    completed.tell(0.1 + 0.2, noise=0.01, gradient={"x": 2.0})
    completed.correct(0.4, "a typo")
    completed.annotate("cloudy \0", {"batch": 7})
    failed.tell(math.nan)
    lost.fail("power cut", retry=True)
    study.update(budget=20)
    return study, pending


def test_move_round_trip_is_lossless(cli, database):
    with asktell.connect(database) as destination, asktell.connect("asktell.db") as source:
        destination.study("other", space=SPACE, minimize="loss").add({"x": 0.5}, 1.0)
        study, pending = create_populated_study(source)
        expected_dump = dump_study(study)
        cli("move", "moved", database)
        moved_study = destination.study("moved", budget=9)  # matches definition version 1
        assert dump_study(moved_study) == dump_study(study) == expected_dump
        assert (study.status().paused, moved_study.status().paused) == (True, False)
        study.resume()
        assert [trial.params for trial in moved_study.ask_batch(2)] == [
            trial.params for trial in study.ask_batch(2)
        ]
        moved_study.tell(pending.uid, 0.2)
        source.delete("moved")
        cli("move", "moved", "asktell.db", "--target", database)
        assert dump_study(source.study("moved")) == dump_study(moved_study)
        assert len(destination.study("other").trials()) == 1


def test_move_is_rejected_on_duplicate_name_or_active_lease(cli):
    with asktell.connect("asktell.db") as source, asktell.connect("new.db") as destination:
        study, _ = create_populated_study(source)
        assert "already has" in cli("move", "moved", "asktell.db", exit_code=1)
        with study.take().trials[0]:
            assert "let them finish" in cli("move", "moved", "new.db", exit_code=1)
        assert (destination.studies(), study.status().paused) == ([], False)
