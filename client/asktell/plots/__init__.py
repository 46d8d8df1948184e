"""Plotly figures of a study. The HTML report and the dashboard use the same plot functions."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

lazy from plotly.graph_objects import Figure  # slow to import, and the dashboard does not need it

from asktell.plots import model_plots, progress, style
from asktell.plots.parallel_coordinates import plot_parallel_coordinates
from asktell.plots.pareto import plot_pareto_front
from asktell.plots.report import render_report
from asktell.plots.slices import plot_slices
from asktell.plots.snapshot import StudySnapshot

if TYPE_CHECKING:
    from asktell.study import Study


@dataclass(frozen=True)
class Plots:
    """The type of `study.plot`. `outcome` defaults to the first objective."""

    study: Study

    def history(self, outcome: str | None = None) -> Figure:
        """Plot `outcome` against the trial id, with the best feasible value so far."""
        return self._build_figure(progress.plot_history, outcome)

    def slices(
        self, parameters: Sequence[str] | str | None = None, outcome: str | None = None, columns: int = 3
    ) -> Figure:
        """Plot the posterior, the results and expected improvement along each of `parameters`."""
        return self._build_figure(
            plot_slices, [parameters] if isinstance(parameters, str) else parameters, outcome, columns
        )

    def contour(self, x: str | None = None, y: str | None = None, outcome: str | None = None) -> Figure:
        """Plot the posterior median over the parameters `x` and `y`, by default the two most important."""
        return self._build_figure(model_plots.plot_contour, x, y, outcome)

    def importances(self, outcome: str | None = None) -> Figure:
        """Plot each parameter's contribution to the variance of `outcome`."""
        return self._build_figure(model_plots.plot_importances, outcome)

    def check(self, outcome: str | None = None) -> Figure:
        """Plot leave-one-out predictions against observed values."""
        return self._build_figure(model_plots.plot_cross_validation, outcome)

    def parallel(self, outcome: str | None = None) -> Figure:
        """Plot the results in parallel coordinates, highlighting the best in `outcome`."""
        return self._build_figure(plot_parallel_coordinates, outcome)

    def pareto(self, x: str | None = None, y: str | None = None) -> Figure:
        """Plot the outcome `y` against the outcome `x`, highlighting the Pareto front."""
        return self._build_figure(plot_pareto_front, x, y)

    def curves(self) -> Figure:
        """Plot the learning curves of the latest and the best trials."""
        return self._build_figure(progress.plot_learning_curves)

    def timeline(self) -> Figure:
        """Plot each trial's start time, duration and state, grouped by worker."""
        return self._build_figure(progress.plot_timeline)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the figures, the stopping advice and the best trials to a self-contained HTML file."""
        Path(path).write_text(render_report(self.study, StudySnapshot.read(self.study)), encoding="utf-8")

    def _build_figure(self, build_plot: Callable[..., style.Plot], *arguments: Any) -> Figure:
        plot = build_plot(self.study, StudySnapshot.read(self.study), *arguments)
        if plot.figure:
            return Figure(plot.figure).update_layout(template="plotly_white")
        hidden_axis = {"visible": False}
        annotation = {"text": style.format_label(plot.caption, 200), "showarrow": False}
        return Figure(
            layout={
                "template": "none",
                "height": 160,
                "xaxis": hidden_axis,
                "yaxis": hidden_axis,
                "annotations": [annotation],
            }
        )
