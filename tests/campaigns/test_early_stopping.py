import math

import pytest

from asktell import Float


def create_study_with_curves(client, name, curves, sign=1, **settings):
    objective_setting = {"minimize" if sign > 0 else "maximize": "loss"}
    study = client.study(
        name, space={"x": Float(0, 1)}, seed=0, **objective_setting | {"early_stopping": True} | settings
    )
    for curve in reversed(curves):  # worst first, so that no trial is stopped
        assert run_trial(study, curve, sign)[1] is None
    return study


def run_trial(study, curve, sign=1):
    """Report `curve` for 12 steps. Return the trial, and the step at which it was stopped or `None`."""
    trial = study.ask()
    for step in range(1, 13):
        if trial.report(step, sign * curve(step)):
            return trial, step
    trial.tell(sign * curve(12))
    return trial, None


def make_curve(asymptote):
    return lambda step: asymptote + 1 / step


BASELINE_CURVES = [make_curve(0.1), make_curve(0.2), make_curve(0.3)]


@pytest.mark.parametrize("sign", [1, -1])
def test_underperforming_trial_is_stopped_with_last_reported_value(client, name, sign):
    study = create_study_with_curves(client, name, BASELINE_CURVES, sign)
    trial, step = run_trial(study, make_curve(1.0), sign)
    assert (step, trial.state, trial.value) == (3, "stopped", sign * (1 + 1 / 3))
    assert trial.report(4, 0.0)
    assert study.status().spent == 4
    assert run_trial(study, make_curve(0.05), sign)[1] is None


def test_stopping_rank_threshold_grows_with_saved_steps(client, name):
    study = create_study_with_curves(client, name, BASELINE_CURVES)
    assert run_trial(study, make_curve(0.15))[1] == 3
    for _ in range(5):
        run_trial(study, make_curve(1.0))
    assert run_trial(study, make_curve(0.15))[1] is None


@pytest.mark.parametrize("sign", [1, -1])
def test_improving_trial_continues_until_improvement_rate_is_too_low(local, name, sign):
    study = create_study_with_curves(local, name, BASELINE_CURVES, sign)
    assert 3 < run_trial(study, lambda step: 0.2 + 8 / step, sign)[1] < 9
    assert run_trial(study, lambda step: 4 / step - 0.3, sign)[1] is None


def test_stopped_trial_is_excluded_from_best(local, name):
    study = create_study_with_curves(local, name, BASELINE_CURVES)
    trial, _ = run_trial(study, make_curve(1.0))
    trial.tell(-5.0)
    assert (trial.state, study.best().id) == ("stopped", 3)


def test_stopping_requires_opt_in_and_completed_trial(local, name):
    assert (
        run_trial(
            create_study_with_curves(local, name, BASELINE_CURVES, early_stopping=False), make_curve(9.0)
        )[1]
        is None
    )
    assert run_trial(create_study_with_curves(local, name + "b", []), make_curve(9.0))[1] is None
    assert (
        run_trial(create_study_with_curves(local, name + "c", BASELINE_CURVES[:1]), make_curve(9.0))[1] == 3
    )


def test_slow_starting_trial_continues_if_similar_curve_finished_best(local, name):
    study = create_study_with_curves(local, name, [*BASELINE_CURVES[:2], lambda step: 3 - step / 4])
    assert run_trial(study, lambda step: 2.9 - step / 4)[1] is None


def test_single_nan_or_late_regression_does_not_stop_trial(local, name):
    study = create_study_with_curves(local, name, BASELINE_CURVES)
    assert run_trial(study, lambda step: math.nan if step == 5 else make_curve(0.1)(step))[1] is None
    assert run_trial(study, lambda step: 9.0 if step > 8 else 0.0)[1] is None


def test_stopped_and_diverged_trials_distort_no_prediction_and_break_no_ask(local, name):
    study = create_study_with_curves(local, name, BASELINE_CURVES)
    stopped, _ = run_trial(study, make_curve(5.0))
    assert run_trial(study, lambda step: math.nan)[1] == 3
    assert study.predict([stopped.params])[0].mean < 1
    assert study.ask().source != "fallback"
