"""Under any sequence of worker operations, acknowledged results persist and the counts are consistent."""

import itertools
import secrets
from collections import Counter
from contextlib import suppress

import sqlalchemy as sa
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    invariant,
    multiple,
    rule,
    run_state_machine_as_test,
)

import asktell
from asktell_server.store.database import Database
from asktell_server.store.schema import trials
from tests.studies import SPACE, create_small_study, take_snapshot

BUDGET = 6


def test_trial_lifecycle_preserves_invariants(database):
    store, counter = Database(database), itertools.count()

    class TrialStateMachine(RuleBasedStateMachine):
        assigned_trials = Bundle("assigned_trials")

        def __init__(self):
            super().__init__()
            self.name = secrets.token_hex(8)
            self.study = create_small_study(anonymous_client, self.name, budget=BUDGET)
            self.acknowledged_results = []

        @rule(target=assigned_trials, client_index=st.sampled_from([0, 1, 2]), count=st.integers(1, 3))
        def take_trials(self, client_index, count):
            return multiple(
                *[anonymous_client, *named_clients][client_index].study(self.name).take(count).trials
            )

        @rule()
        def advance_past_lease(self):
            with store.begin_write() as db:
                db.execute(sa.update(trials).values(expires_at=trials.c.expires_at - 61))

        @rule(trial=assigned_trials)
        def tell_result(self, trial):
            snapshot_before = take_snapshot(self.study)
            try:
                trial.tell(value := float(next(counter)))
            except asktell.Conflict:
                assert self.study.trial(trial.id).revisions()  # a conflict requires an existing result
                assert take_snapshot(self.study) == snapshot_before
            else:
                self.acknowledged_results.append((trial.key, value))

        @rule(trial=assigned_trials, action=st.sampled_from(["fail", "retry", "release", "hold", "cancel"]))
        def end_without_result(self, trial, action):
            options = {"retry": ("fail", {"retry": True}), "hold": ("release", {"hold": True})}
            method, arguments = options.get(action, (action, {}))
            with suppress(asktell.Conflict):
                getattr(trial, method)(**arguments)

        @rule()
        def enqueue_point(self):
            self.study.enqueue({"x": 1 / (2 + next(counter)), "y": 0.5})

        @invariant()
        def check_consistency(self):
            status, stored_trials = self.study.status(), self.study.trials()
            assert sorted(
                (trial.key, trial.value) for trial in stored_trials if trial.state == "completed"
            ) == sorted(self.acknowledged_results)
            assert Counter(trial.state for trial in stored_trials) == +Counter(status.counts)
            assert status.counts["running"] <= status.spent <= BUDGET
            assert (
                max(
                    Counter(
                        trial.key for trial in stored_trials if trial.state in ("queued", "running")
                    ).values(),
                    default=1,
                )
                == 1
            )
            assert (status.best and status.best.value) == min(
                (value for _, value in self.acknowledged_results), default=None
            )

    with (
        asktell.connect(database) as anonymous_client,
        asktell.connect(database, worker="rig") as first_worker,
        asktell.connect(database, worker="rig") as second_worker,
    ):
        named_clients = first_worker, second_worker
        run_state_machine_as_test(
            TrialStateMachine, settings=settings(max_examples=15, stateful_step_count=30)
        )
    store.close()


def test_late_result_keeps_original_context(local, name):
    study = create_small_study(local, name, space=SPACE | {"humidity": asktell.Float(0, 100, context=True)})
    first_trial = study.ask({"humidity": 10})
    first_trial.release()
    second_trial = study.ask({"humidity": 90})
    first_trial.tell(1.0)
    second_trial.tell(2.0)
    assert [(trial.params["humidity"], trial.value) for trial in study.trials()] == [(10, 1.0), (90, 2.0)]
    assert (second_trial.params["x"], study.status().spent) == (first_trial.params["x"], 1)


def test_replicate_does_not_inherit_parameter_overrides(local, name):
    study = create_small_study(local, name)
    first = study.ask()
    first.release()
    second, asked = study.ask(), first.params
    first.tell(1.0, params={"x": 0.125})
    second.tell(2.0)
    assert [trial.params for trial in study.trials()] == [asked | {"x": 0.125}, asked]


def test_unreadable_spool_entry_does_not_block_ask(local, name):
    with asktell.connect(local.connection.endpoint.target) as client:
        (client.connection.spool.directory / "1-a.Tell").mkdir(parents=True)
        assert create_small_study(client, name).ask().state == "running"
