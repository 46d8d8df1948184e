import json
import math
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import asktell
from asktell import Choice, Float, Int, Ordinal
from asktell.plots import style
from asktell.plots.panels import select_panels
from asktell.plots.snapshot import StudySnapshot


def get_trace(figure, name):
    return next(trace for trace in figure.data if trace.name == name)


def test_importing_asktell_does_not_import_plotting_modules():
    code = (
        "import sys, asktell, asktell.cli; print({'plotly', 'jinja2', 'asktell.plots'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_incumbent_line_excludes_infeasible_and_failed_trials(local, name):
    study = local.study(name, space={"x": Float(0, 9)}, minimize="y", outcomes="c", constraints="c <= 1")
    results = [(5, 0), (1, 2), (6, 0), (math.nan, 0), (3, 0), (4, 0)]
    study.add_many(({"x": x}, {"y": y, "c": c}) for x, (y, c) in enumerate(results))
    figure = study.plot.history()
    assert (get_trace(figure, "best so far").x, get_trace(figure, "best so far").y) == ((1, 5, 6), (5, 3, 3))
    assert (get_trace(figure, "infeasible").x, get_trace(figure, "failed").x) == ((2,), (4,))


def test_extreme_outlier_is_clipped(local, name):
    study = local.study(name, space={"x": Float(0, 20)}, minimize="y")
    study.add_many(({"x": x}, 1e12 if x == 3 else x - 5) for x in range(12))
    clipped_trace = get_trace(study.plot.history(), "off the scale")
    assert clipped_trace.y[0] < 20 and "1e+12" in clipped_trace.hovertext[0]
    assert max(get_trace(study.plot.slices(), "results").y) == 6


def test_subsampled_history_includes_best_trial(local, name):
    study = local.study(name, space={"x": Float(0, 1)}, maximize="y", policy="random")
    study.add_many(({"x": i / 4000}, math.sin(i)) for i in range(4000))
    figure = study.plot.history()
    assert 800 < len(get_trace(figure, "result").x) < 1600
    assert get_trace(figure, "best").x == (study.best().id,)


def test_slice_matches_predictions_through_recommended_point(unimodal_study):
    figure, center = unimodal_study.plot.slices("heat"), unimodal_study.recommend().params
    model_trace = get_trace(figure, "model")
    predictions = unimodal_study.predict(
        [center | {"heat": heat} for heat in model_trace.x], improvement=True
    )
    assert model_trace.y == pytest.approx([prediction.median for prediction in predictions])
    assert get_trace(figure, "90% interval").y[: len(predictions)] == pytest.approx(
        [prediction.low for prediction in predictions]
    )
    assert get_trace(figure, "EI").y == pytest.approx([prediction.improvement for prediction in predictions])
    assert get_trace(figure, "recommended").x[0] == pytest.approx(90, abs=3)


def test_contour_rows_follow_y_parameter(unimodal_study):
    surface, center = (
        unimodal_study.plot.contour("heat", "solvent").data[0],
        unimodal_study.recommend().params,
    )
    (prediction,) = unimodal_study.predict([center | {"heat": surface.x[3], "solvent": "DMF"}])
    assert surface.z[0][3] == pytest.approx(prediction.median)


def test_importance_and_cross_validation_plots_match_model_queries(unimodal_study):
    figure = unimodal_study.plot.importances()
    assert figure.layout.yaxis.ticktext[0].strip() == "heat"
    assert figure.data[0].x == pytest.approx(list(unimodal_study.importances().values()))
    marker_traces = [t for t in unimodal_study.plot.check().data if t.name in ("inside", "outside")]
    plotted_pairs = sorted(pair for t in marker_traces for pair in zip(t.x, t.y, strict=True))
    assert plotted_pairs == sorted((item.observed, item.predicted) for item in unimodal_study.check().trials)


def test_pareto_trace_contains_nondominated_trials(local, name):
    study = local.study(name, space={"x": Float(0, 9)}, minimize="cost", maximize="gain")
    study.add_many(
        ({"x": x}, {"cost": c, "gain": g}) for x, (c, g) in enumerate([(3, 5), (1, 1), (4, 4), (2, 3)])
    )
    assert get_trace(study.plot.pareto(), "Pareto front").x == (1, 2, 3)


def test_timeline_assigns_overlapping_trials_to_separate_rows(empty_study):
    first, second, third = empty_study.ask_batch(3)
    first.report(1, 0.5)
    first.fail("leak")
    second.fail("crash", retry=True)
    figure = empty_study.plot.timeline()
    assert {t.name: t.customdata for t in figure.data} == {
        "failed": (first.uid,),
        "lost": (second.uid,),
        "running": (third.uid,),
    }
    assert len({t.y for t in figure.data}) == 3
    assert empty_study.plot.curves().data[0].y == (0.5,)


def test_unknown_parameter_is_rejected(unimodal_study):
    with pytest.raises(asktell.InvalidArgument, match="did you mean 'heat'"):
        unimodal_study.plot.slices(["haet"])


EDGE_CASE_OPTIONS = {
    "conditional": {
        "space": {
            "k": Choice(["a", None, True]),
            "m": Int(1, 64, log=True, when={"k": ["a"]}),
            "o": Ordinal([1]),
        }
    },
    "mixture": {
        "space": {"a": Float(0, 1), "b": Float(0, 1), "c": Float(0, 1)},
        "constraints": ["a + b + c == 1"],
    },
    "pool": {"space": asktell.Pool([{"a": i, "b": "xy"[i % 2], "c": i % 3 / 7} for i in range(12)])},
    "grid": {
        "space": {"a": Float(0, 1, step=0.3), "b": Ordinal(["low", "high"])},
        "constraints": ["a <= 0.7"],
    },
    "one parameter": {"space": {"a": Float(-1e300, 1e300)}},
    "three objectives": {
        "space": {"a": Float(0, 1), "b": Int(0, 3)},
        "maximize": ["u", "v"],
        "outcomes": "w",
    },
}


@pytest.mark.parametrize("case_name", EDGE_CASE_OPTIONS)
@pytest.mark.parametrize(
    "values", [[], [2.0] * 4, [3.0, -1e300, math.nan, 0.0, 7.0]], ids=["none", "equal", "extreme"]
)
def test_all_panels_are_valid_for_edge_case_studies(local, name, case_name, values):
    from plotly.graph_objects import Figure

    study = local.study(name, minimize="y", seed=1, **EDGE_CASE_OPTIONS[case_name])
    definition = study.definition
    for trial, value in zip(study.ask_batch(5), values, strict=False):
        trial.tell(dict.fromkeys(definition.objectives, value))
    snapshot = StudySnapshot.read(study)
    for panel in select_panels(definition).values():
        plot = panel.build_plot(study, snapshot)
        assert plot.figure or plot.caption
        json.dumps(plot.figure, allow_nan=False)
        if case_name == "conditional":  # Plotly's schema validation is slow
            Figure(plot.figure)


def test_report_omits_contour_for_pool_with_one_feature(local, name, tmp_path):
    pool = asktell.Pool({"ligand": f"L{i}", "angle": i} for i in range(9))
    study = local.study(name, space=pool, maximize="y")
    study.add_many(({"ligand": f"L{i}", "angle": i}, i % 5) for i in range(6))
    study.plot.report(tmp_path / "report.html")
    assert "Two parameters together" not in (tmp_path / "report.html").read_text()


def test_plots_render_after_space_update(local, name):
    study = local.study(name, space={"a": Float(-1, 1), "k": Choice(["p", "q", "r"])}, minimize="y")
    study.add_many(({"a": a, "k": k}, a) for a, k in [(-1, "p"), (0, "q"), (0.5, "r"), (1, "p")])
    study.update(
        space={"a": Float(0.1, 1, log=True), "k": Choice(["p", "q"]), "n": Int(0, 3)}, previous={"n": 0}
    )
    snapshot = StudySnapshot.read(study)
    plotted_names = {
        name
        for name, panel in select_panels(study.definition).items()
        if panel.build_plot(study, snapshot).figure
    }
    assert plotted_names >= {"history", "slices", "contour", "parallel"}


def test_incremental_snapshot_equals_full_read(empty_study):
    first, second = empty_study.ask_batch(2)
    first.tell(1)
    previous = StudySnapshot.read(empty_study)
    first.correct(2)
    second.annotate("cloudy")
    empty_study.ask()
    assert StudySnapshot.read(empty_study, previous).trials == empty_study.trials()


def test_incremental_snapshot_detects_restored_backup(cli):
    with asktell.connect("current.db") as client:
        study = client.study("s", space={"x": Float(0, 1)}, minimize="y", policy="random")
        cli("backup", "--target", "current.db", "backup.db")
        study.add({"x": 0}, 1)
        previous = StudySnapshot.read(study)
    with asktell.connect("backup.db") as client:
        restored = client.study("s")
        for value in (2, 3):
            restored.add({"x": 0}, value)
        assert [trial.value for trial in StudySnapshot.read(restored, previous).trials] == [2, 3]


@given(st.text(alphabet="<>&$ab;#\n"))
def test_label_escapes_html_and_math_delimiters(text):
    assert not set(style.format_label(text)) & set("<>$\n")


def test_report_does_not_overwrite_non_html_file(cli, unimodal_study, dashboard_server, tmp_path):
    (tmp_path / "studies.db").write_text("original content")
    assert ".html" in cli(
        "report", "unimodal", "studies.db", "--target", dashboard_server.database, exit_code=1
    )
    assert (tmp_path / "studies.db").read_text() == "original content"
