"""`asktell backtest`."""

import math
from pathlib import Path

import pytest

from asktell.backtest.comparison import compute_median_draws

STUDY_FILE = """
name = "<b>screen</b>"
{}
[space]
ligand = {{ type = "choice", values = ["A", "B", "C"] }}
temperature = {{ type = "{}", low = 0, high = 39 }}
"""


@pytest.fixture
def run_backtest(cli):
    def run(settings, *arguments, kind="int", extra_rows=(), **options):
        rows = [
            f"{ligand},{temperature},{100 - 20 * index - abs(temperature - 31)}"
            for index, ligand in enumerate("BCA")
            for temperature in range(40)
        ]
        Path("screen.csv").write_text("\n".join(["ligand,temperature,yield", *rows, *extra_rows]))
        Path("study.toml").write_text(STUDY_FILE.format(settings, kind))
        return cli("backtest", "study.toml", "screen.csv", "--runs", 3, *arguments, **options)

    return run


def test_study_needs_fewer_experiments_than_random_search(run_backtest):
    result = run_backtest('maximize = "yield"\ntarget = 0', "--budget", 20, "-n", 2, "--json")
    (comparison,) = result["comparisons"]
    assert (result["point_count"], result["substituted_count"], comparison["optimum"]) == (120, 0, 100)
    assert comparison["study"]["median"][-1] == 100 > comparison["random"]["median"][-1]
    assert comparison["study"]["median"].index(100) + 1 == comparison["study_experiment_count"]
    assert comparison["random_experiment_count"] == 60
    assert {path.name for path in Path().glob("*.*")} == {"backtest.html", "screen.csv", "study.toml"}
    page = Path("backtest.html").read_text(encoding="utf-8")
    assert "random search" in page and "<b>screen" not in page


def test_missing_points_are_substituted_and_excluded_rows_never_count(run_backtest):
    settings = 'minimize = "yield"\nconstraints = ["temperature >= 10", "yield >= 50"]'
    extra_rows = ["A,99,1", "A,20.5,failed"]
    result = run_backtest(settings, "--budget", 6, "--json", kind="float", extra_rows=extra_rows)
    (comparison,) = result["comparisons"]
    assert (result["point_count"], result["excluded_count"], comparison["optimum"]) == (91, 31, 50)
    assert result["substituted_count"] > 0
    assert min(filter(None, comparison["study"]["best_decile"] + comparison["random"]["best_decile"])) >= 50


def test_matched_objective_is_ranked_by_distance(run_backtest):
    (comparison,) = run_backtest("match = { yield = 45.2 }", "--budget", 4, "--json")["comparisons"]
    assert comparison["optimum"] == 45


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ('maximize = "purity"', [], "'purity': is missing from the table"),
        ('maximize = "yield"\nconstraints = ["temperature >= 50"]', [], "120 rows are outside"),
        ('maximize = "yield"', ["-o", "screen.csv"], "expected an .html file"),
    ],
)
def test_invalid_input_is_refused_without_output(run_backtest, settings, arguments, message):
    assert message in run_backtest(settings, *arguments, exit_code=1)
    assert not Path("backtest.html").exists()


@pytest.mark.parametrize(("point_count", "hit_count"), [(2, 1), (10, 10), (101, 1), (500, 7)])
def test_median_draw_count_is_hypergeometric(point_count, hit_count):
    expected = next(
        n
        for n in range(1, point_count + 1)
        if 2 * math.comb(point_count - hit_count, n) <= math.comb(point_count, n)
    )
    assert compute_median_draws(point_count, hit_count) == expected
