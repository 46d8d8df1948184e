"""Concurrent changes of one trial or one definition."""

import itertools
import pickle
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import asktell
from asktell.serialization import pb
from asktell.transport.spool import list_entries
from tests.harness import ASKTELL, Server
from tests.studies import SPACE, assert_rejected, create_small_study, get_trial_states

RESULT_CHANGES = {
    "correct": lambda trial, value: trial.correct(value),
    "params": lambda trial, value: trial.correct(params={"x": value}),
    "edit": lambda trial, value: trial.edit(value),
    "fail": lambda trial, value: trial.edit(failed=True, reason=value),
    "withdraw": lambda trial, value: trial.withdraw(value, note=str(value)),
}


def create_completed_trial(study):
    (trial := study.ask()).tell(18.5)
    return trial


def list_rejection_reasons(client):
    spool = client.connection.spool
    return [entry.rejection_reason for entry in list_entries(spool.directory, spool.location_id)]


def test_stale_result_change_conflicts_with_any_concurrent_change(client, name):
    study = create_small_study(client, name)
    for first_change, second_change in itertools.product(RESULT_CHANGES.values(), repeat=2):
        stale_trial = create_completed_trial(study)
        first_change(study.trial(stale_trial.id), 0.25)
        with assert_rejected(study, asktell.Conflict, "has changed since it was read"):
            second_change(stale_trial, 0.75)
        stale_trial.refresh()
        stale_trial.correct(3.0)
        assert study.trial(stale_trial.id).value == 3.0


def test_withdrawal_conflicts_with_correction_from_another_process(remote, name, shared_target_factory):
    stale_trial = create_completed_trial(study := create_small_study(remote, name))
    command = [
        *ASKTELL,
        "--target",
        shared_target_factory("grpc-sqlite"),
        "tell",
        name,
        "1",
        "81.5",
        "--correct",
    ]
    subprocess.run([*command, "--reason", "digits swapped"], check=True)
    with assert_rejected(study, asktell.Conflict, r"81\.5.*digits swapped"):
        stale_trial.withdraw("18.5 is wrong")


def test_exactly_one_simultaneous_correction_is_stored(client, name):
    trial_id = create_completed_trial(study := create_small_study(client, name)).id
    barrier = threading.Barrier(4)

    def try_correction(value):
        trial = study.trial(trial_id)
        barrier.wait()
        try:
            trial.correct(value)
        except asktell.Conflict:
            return []
        return [value]

    with ThreadPoolExecutor(4) as executor:
        stored_values = [*values for values in executor.map(try_correction, [1.0, 2.0, 3.0, 4.0])]
    assert stored_values == [study.trial(trial_id).value]


def test_object_without_result_may_replace_only_first_result(local, name):
    first, second = (study := create_small_study(local, name)).ask_batch(2)
    for trial in (first, second):
        study.tell(trial.id, 18.5)
    first.correct(81.5)
    study.trial(second.id).correct(81.5)
    with assert_rejected(study, asktell.Conflict, "has changed"):
        second.withdraw()
    assert [trial.value for trial in study.trials()] == [81.5, 81.5]


def test_stale_note_conflicts_only_with_another_note(local, name):
    stale_trial = create_completed_trial(study := create_small_study(local, name))
    study.trial(1).correct(81.5)
    stale_trial.annotate("cloudy")
    with assert_rejected(study, asktell.Conflict, "has changed"):
        stale_trial.edit(1.0)  # `annotate` did not refresh the object's version
    study.trial(1).annotate("clear")
    with assert_rejected(study, asktell.Conflict, "note 'clear'"):
        stale_trial.annotate("very cloudy", {"lot": 1})
    stale_trial.annotate(metadata={"lot": 2})
    assert (study.trial(1).note, study.trial(1).metadata) == ("clear", {"lot": 2})


@pytest.mark.parametrize("change", [lambda trial: trial.cancel(), lambda trial: trial.annotate("spilt")])
def test_version_detects_cancellation_and_note(local, name, change):
    stale_trial = (study := create_small_study(local, name)).ask()
    change(study.trial(1))
    for stale_change in (
        lambda: stale_trial.edit(1.0),
        lambda: stale_trial.edit(note="other"),
        lambda: study.trial(1).cancel(note="other", if_version=stale_trial.version),
    ):
        with assert_rejected(study, asktell.Conflict, "has changed"):
            stale_change()


def test_worker_tell_ignores_reports_leases_notes_and_cancellation(client, name):
    [trial] = (study := create_small_study(client, name)).take().trials
    study.trial(1).report(1, 0.5)
    client.connection.call("Renew", study.build_request(pb.RenewRequest, trial_uids=[trial.uid]))
    study.trial(1).annotate(metadata={"host": "a"})
    study.trial(1).release()
    assert (study.ask().id, study.trial(1).version) == (1, trial.version)
    study.trial(1).cancel(note="slow")
    trial.tell(0.25)
    assert (study.trial(1).value, study.trial(1).note) == (0.25, "slow")


def test_edit_is_atomic_and_repeatable(local, name):
    study = create_small_study(local, name, outcomes="cost")
    (trial := study.ask()).tell({"loss": 1, "cost": 2}, noise={"cost": 0.5})
    with assert_rejected(study, asktell.InvalidArgument, "params"):
        trial.edit(3.0, params={"z": 1}, note="new")
    stale_trial = study.trial(1)
    for copy in (trial, stale_trial):
        copy.edit({"loss": 3}, params={"x": 0.5}, note="new", reason="misread")
    assert (trial.values, trial.noise, trial.params["x"], trial.note) == ({"loss": 3}, {}, 0.5, "new")
    assert [(revision.state, revision.params["x"], revision.reason) for revision in trial.revisions()] == [
        ("completed", trial.asked["x"], ""),
        ("completed", 0.5, "misread"),
    ]


def test_reason_or_note_alone_is_stored_on_finished_trial(local, name):
    completed, failed, withdrawn, cancelled = (study := create_small_study(local, name)).ask_batch(4)
    completed.tell(1.0)
    failed.fail("first")
    withdrawn.tell(1.0)
    withdrawn.withdraw("first")
    cancelled.cancel("first")
    for trial in study.trials():
        trial.edit(reason="second")
        trial.edit(note="checked")
    assert get_trial_states(study) == ["completed", "failed", "cancelled", "cancelled"]
    assert [(trial.reason, trial.note) for trial in study.trials()] == [("", "checked")] + 3 * [
        ("second", "checked")
    ]
    assert [(revision.values, revision.reason) for revision in completed.revisions()] == [
        ({"loss": 1}, ""),
        ({"loss": 1}, "second"),
    ]


def test_late_tell_after_withdrawal_is_rejected_and_spooled(local, name):
    study = create_small_study(local, name)
    with study.take().trials[0] as trial:
        study.trial(1).tell(1.0)
        study.trial(1).withdraw("contaminated")
        with assert_rejected(study, asktell.Conflict, r"2\.0.*withdrawn"):
            trial.tell(2.0)
    [rejection_reason] = list_rejection_reasons(local)
    assert "{'loss': 2.0}" in rejection_reason


def test_rejected_tell_is_spooled_when_script_exits(tmp_path):
    script = """
import asktell, sys
study = asktell.connect(sys.argv[1]).study("small")
trial = study.ask()
study.trial(1).tell(1.0)
study.trial(1).withdraw()
trial.tell(2.0)
"""
    with asktell.connect(tmp_path / "a.db") as client:
        create_small_study(client)
        assert subprocess.run([sys.executable, "-c", script, tmp_path / "a.db"]).returncode == 1
        [rejection_reason] = list_rejection_reasons(client)
        assert "{'loss': 2.0}" in rejection_reason


def test_new_result_after_withdrawal_is_stored(local, name):
    study = create_small_study(local, name)
    for tell in (lambda trial: trial.tell(2.0), lambda trial: study.tell(trial.id, 2.0)):
        (trial := create_completed_trial(study)).withdraw()
        tell(trial)
    assert [trial.value for trial in study.trials()] == [2.0, 2.0]


@pytest.mark.parametrize("identifier", ["object", "id", "uid"])
def test_spooled_tell_does_not_undo_withdrawal(tmp_path, identifier):
    with Server(tmp_path / "a.db") as server, asktell.connect(server.target, patience=0) as client:
        trial = create_small_study(client).ask()
        study = client.study("small")  # a new object, with no record of the assignment
        server.kill()
        with pytest.raises(asktell.Unavailable, match="kept in"):
            trial.tell(18.5) if identifier == "object" else study.tell(getattr(trial, identifier), 18.5)
        spool_directory = client.connection.spool.directory
        shutil.move(spool_directory, tmp_path / "moved-spool")  # as if it were on another host
        server.start()
        with asktell.connect(server.target) as other_client:
            other_client.study("small").tell(1, 18.5).withdraw("contaminated")
            shutil.move(tmp_path / "moved-spool", spool_directory)
            assert other_client.flush() == 0
            assert get_trial_states(other_client.study("small")) == ["cancelled"]
            [rejection_reason] = list_rejection_reasons(other_client)
            assert "withdrawn" in rejection_reason


def test_second_update_from_same_version_conflicts(client, name):
    first = create_small_study(client, name)
    second = pickle.loads(pickle.dumps(first))
    first.update(space=SPACE | {"x": asktell.Float(0, 2)})
    second.read_definition()
    with assert_rejected(first, asktell.Conflict, r"(?s)version 1 to 2.*space\.x"):
        second.update(space=SPACE | {"y": asktell.Float(0, 3)})
    second.update(space=second.definition.space | {"y": asktell.Float(0, 3)})
    second.update(budget=9)
    first.pause()
    first.update(budget=9)  # replaces nothing
    with assert_rejected(first, asktell.Conflict, "version 2 to 4"):
        first.update(budget=10)
    assert [parameter.high for parameter in first.definition.space.values()] == [2, 3]
