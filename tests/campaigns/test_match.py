"""Objectives that are matched to a value."""

from pathlib import Path

import numpy as np
import pytest

from asktell import Float, InvalidArgument
from asktell.plots.report import render_report
from asktell.plots.snapshot import StudySnapshot
from tests.studies import assert_rejected

SPACE = {"x": Float(0, 1)}


def test_ranking_and_target_use_the_distance(local, name):
    study = local.study(name, space=SPACE, match={"pH": 7.4}, target=0.05)
    study.add_many(({"x": ph / 10}, ph) for ph in (9.0, 7.0, 7.5, 2.0))
    assert (study.best().value, study.status().best.id, study.status().finished) == (7.5, 3, "")
    assert [trial.id for trial in study.pareto()] == [3]
    assert [trial.id for trial in StudySnapshot.read(study).rank_results("pH")] == [3, 2, 1, 4]
    study.update(match={"pH": 6.98})
    assert study.best().id == 2 and "reached the target" in study.status().finished
    with assert_rejected(study, InvalidArgument, "cannot change"):
        study.update(match=None, maximize="pH")


@pytest.mark.parametrize(
    "settings", [{"target": -1}, {"thresholds": {"pH": 0}}, {"early_stopping": True}, {"policy": "thompson"}]
)
def test_setting_that_needs_a_direction_is_rejected(local, name, settings):
    with pytest.raises(InvalidArgument, match=f"^{next(iter(settings))}"):
        local.study(name, space=SPACE, match={"pH": 7.4}, **settings)


def test_queries_describe_the_outcome_and_rank_by_distance(local, name):
    study = local.study(name, space=SPACE, match={"y": 0.5}, seed=0)
    study.add_many(({"x": x}, x * x) for x in np.linspace(0, 1, 16))
    recommendation = study.recommend()
    assert (recommendation.params["x"], recommendation.mean) == pytest.approx((0.5**0.5, 0.5), abs=0.005)
    assert study.predict([{"x": 0.9}])[0].mean == pytest.approx(0.81, abs=0.01)
    assert [optimum.value for optimum in study.optimum(5)] == pytest.approx([0.5] * 5, abs=0.005)
    assert min(study.chance_to_beat(0.48), study.chance_to_beat(0.52)) > 0.95
    assert study.advice(0.01).chance > 0.9 and study.advice(0.1).stop
    assert "value to match" in render_report(study, StudySnapshot.read(study))


def test_match_trades_off_against_another_objective(local, name):
    study = local.study(name, space=SPACE, minimize="cost", match={"y": 0.5}, seed=0)
    study.add_many(({"x": x}, (x, x)) for x in np.linspace(0, 1, 11))
    assert [trial.id for trial in study.pareto()] == [1, 2, 3, 4, 5, 6]
    assert study.recommend().params["x"] == pytest.approx(0.25, abs=0.05)
    assert 0 < study.ask().params["x"] < 0.5
    assert "closer to 0.5 is better" in render_report(study, StudySnapshot.read(study))


def test_study_file_is_drafted_from_a_table_with_bounds(cli):
    Path("runs.csv").write_text("acid,pH\n0.1,>9\n0.3,7.9\n0.6,7.2\n0.9,4\n")
    cli("init", "runs.csv", "--match", "ph=7.4", "-o", "study.toml")
    cli("import", "study.toml", "runs.csv")
    assert cli("best", "study.toml", "--json")["values"] == {"pH": 7.2}
