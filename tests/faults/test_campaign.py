"""A short fault-injection campaign, and negative tests of its checker."""

import pytest

from benchmarks.faults.campaign import Settings, run_campaign
from benchmarks.faults.checker import count_violations
from tests.studies import create_small_study


def test_no_result_is_lost_duplicated_or_wrong_under_all_fault_types(tmp_path, postgres):
    report = run_campaign(tmp_path, postgres, Settings(worker_count=4, fault_count=15, policy="ei", seed=1))
    assert not any(report["violations"].values()), report
    assert len(report["faults"]) == 9


@pytest.mark.parametrize(
    ("defect", "violation"),
    [({"has_idempotency": False, "loss_rate": 0.15}, "doubled"), ({"has_spool": False}, "lost")],
)
def test_campaign_detects_disabled_safeguard(tmp_path, defect, violation):
    def count_for_seed(seed):
        (directory := tmp_path / str(seed)).mkdir()
        settings = Settings(worker_count=4, fault_count=4, evaluation_seconds=0.02, seed=seed, **defect)
        return run_campaign(directory, None, settings)["violations"][violation]

    assert any(map(count_for_seed, range(20)))


@pytest.mark.parametrize(
    ("index", "change", "expected"),
    [
        (0, {}, {}),
        (0, {"params": {"x": 0.0, "y": 0.0}}, {"wrong": 1}),
        (0, {"key": "another trial's"}, {"wrong": 1}),
        (0, {"value": 999.0}, {"wrong": 1}),
        (1, {"replaces": 7.0}, {"wrong": 1}),
        (1, {"kind": "withdrawal"}, {"wrong": 1}),
        (2, {"value": 3.0}, {"lost": 1}),
        (2, {"event": "rejected"}, {"rejected": 1}),
    ],
)
def test_checker_detects_mismatch_between_log_and_database(local, name, index, change, expected):
    study = create_small_study(local, name, minimize="loss", budget=1)
    (trial := study.ask()).tell(1.0)
    trial.correct(2.0)
    obtained = {"event": "obtained", "params": trial.params, "key": trial.key}
    events = [
        obtained | {"kind": "tell", "value": 1.0},
        obtained | {"kind": "correction", "value": 2.0, "replaces": 1.0},
        {"event": "acknowledged", "value": 2.0},
    ]
    events[index] |= change
    assert {kind: count for kind, count in count_violations(events, study).items() if count} == expected
