import runpy
from pathlib import Path

import pytest

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"


def test_posterior_example_plots_band_per_setting_and_result_count(tmp_path):
    output_path = tmp_path / "posterior.html"
    runpy.run_path(EXAMPLES_DIRECTORY / "posterior.py")["main"](output_path)
    assert output_path.read_text(encoding="utf-8").count('"fillcolor":"#cfe0f5"') == 12


def test_certainty_bound_holds_pointwise_but_not_jointly(capsys):
    runpy.run_path(EXAMPLES_DIRECTORY / "certainty.py")["main"]()
    bounds, grid_results, _ = (
        [line.split() for line in table.splitlines()[1:]] for table in capsys.readouterr().out.split("\n\n")
    )
    assert [count for _, count in bounds[:3]] == ["10", "196", "4,913"]
    assert all(float(sd) <= 0.5 for _, _, sd, _, _ in grid_results)
    assert float(grid_results[2][4].rstrip("%")) == pytest.approx(19, abs=4)
