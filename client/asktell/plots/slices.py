"""The slice plot: a grid of subplots with the posterior along one parameter each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from asktell.domain import validation
from asktell.domain.records import TrialRecord
from asktell.plots import style
from asktell.plots.slice_data import INSUFFICIENT_DATA_PLOT, ModelSlice, compute_slices
from asktell.plots.snapshot import StudySnapshot, subsample_trials
from asktell.plots.style import BLUE, GRAY, GREEN, Json, Plot

if TYPE_CHECKING:
    from asktell.study import Study

_MAX_SLICE_COUNT = 12
_MAX_MARKER_COUNT = 120
_GRID_SIZE = 41
_POSTERIOR_HEIGHT_PX = 170
_EI_HEIGHT_PX = 44
_LABEL_HEIGHT_PX = 62
_GUTTER_FRACTION = 0.12  # of a column's width


def plot_slices(
    study: Study,
    snapshot: StudySnapshot,
    parameters: Sequence[str] | None = None,
    outcome: str | None = None,
    columns: int = 4,
) -> Plot:
    """Plot the posterior along each of `parameters`, with the others fixed at the recommended point."""
    outcome, space = snapshot.resolve_outcome(outcome), snapshot.definition.space
    for parameter in parameters or ():
        validation.validate_member(parameter, space, "parameters", "parameter")
    if not snapshot.has_enough_results(outcome):
        return INSUFFICIENT_DATA_PLOT
    if not parameters:
        names = space if len(space) <= _MAX_SLICE_COUNT else snapshot.get_importances(study, outcome)
        parameters = list(names)[:_MAX_SLICE_COUNT]
    if not (slices := compute_slices(study, snapshot, outcome, [[name] for name in parameters], _GRID_SIZE)):
        return Plot(None, "No result has these parameters.")
    ranked = snapshot.rank_results(outcome)
    trials = subsample_trials(ranked, _MAX_MARKER_COUNT, {trial.id for trial in ranked[:15]})
    sign, is_objective = snapshot.get_sign(outcome), outcome in snapshot.definition.objectives
    is_positive = all(prediction.low > 0 for model_slice in slices for prediction in model_slice.predictions)
    y_axis = style.build_outcome_axis(outcome, [trial.values[outcome] for trial in trials if is_positive])
    if is_objective and "type" not in y_axis and outcome not in snapshot.definition.match:
        max_loss = style.compute_outlier_threshold([-sign * trial.values[outcome] for trial in trials])
        trials = [trial for trial in trials if -sign * trial.values[outcome] <= max_loss]
    row_count = math.ceil(len(slices) / validation.validate_int(columns, "columns", 1))
    grid = _SubplotGrid(row_count, math.ceil(len(slices) / row_count), _EI_HEIGHT_PX if is_objective else 0)
    traces: list[Json] = []
    layout: Json = {}
    for index, model_slice in enumerate(slices):
        layout |= grid.build_axes(index, model_slice.scales[0].build_axis(), y_axis)
        x_name, y_name, ei_name = _get_axis_names(index)
        slice_traces = _build_slice_traces(model_slice, trials, outcome)
        traces += [trace | {"xaxis": x_name, "yaxis": y_name} for trace in slice_traces]
        if is_objective:
            traces.append(_build_ei_trace(model_slice) | {"xaxis": x_name, "yaxis": ei_name})
    return style.build_plot(
        style.merge_legend_entries(traces),
        "Each parameter varies while the others stay at the star. Fainter results lie further from it."
        + " Where expected improvement (EI) is high, a trial is worth most." * is_objective
        + style.format_subset_caption(len(slices), len(space), "parameters"),
        height=grid.height_px + 100,
        meta={"min_width": 200 * grid.column_count},
        **layout,
    )


def _get_axis_names(index: int, infix: str = "") -> tuple[str, str, str]:
    """Return Plotly's names for the x axis, the outcome axis and the EI axis of subplot `index`."""
    x, y = (f"x{infix}{index + 1}", f"y{infix}{2 * index + 1}") if index else (f"x{infix}", f"y{infix}")
    return x, y, f"y{infix}{2 * index + 2}"


@dataclass(frozen=True)
class _SubplotGrid:
    row_count: int
    column_count: int
    ei_height_px: int
    """0 omits the EI subplots."""

    @property
    def row_height_px(self) -> int:
        return _POSTERIOR_HEIGHT_PX + self.ei_height_px + _LABEL_HEIGHT_PX

    @property
    def height_px(self) -> int:
        return self.row_count * self.row_height_px - _LABEL_HEIGHT_PX

    def build_axes(self, index: int, x_axis: Json, y_axis: Json) -> Json:
        """Return the layout entries of subplot `index`. The y axes are shared, and labeled in column 0."""
        row, column = divmod(index, self.column_count)
        top_px = self.height_px - row * self.row_height_px
        bottom_px = top_px - _POSTERIOR_HEIGHT_PX
        x_name, y_name, ei_name = _get_axis_names(index)

        def position_y_axis(axis: Json, low_px: float, high_px: float, shared_name: str) -> Json:
            axis = axis | {"domain": [low_px / self.height_px, high_px / self.height_px], "anchor": x_name}
            axis |= {"matches": shared_name} if index else {}
            return axis | {"showticklabels": False, "title": None} if column else axis

        grid_width = self.column_count - _GUTTER_FRACTION
        x_domain = [column / grid_width, (column + 1 - _GUTTER_FRACTION) / grid_width]
        axes = [
            x_axis | {"domain": x_domain, "anchor": ei_name if self.ei_height_px else y_name},
            position_y_axis(y_axis, bottom_px, top_px, "y"),
        ]
        if self.ei_height_px:
            ei_axis = style.build_axis("EI", showticklabels=False, showgrid=False, rangemode="tozero")
            axes.append(position_y_axis(ei_axis, bottom_px - self.ei_height_px, bottom_px - 6, "y2"))
        return dict(zip(_get_axis_names(index, "axis"), axes, strict=False))


def _build_slice_traces(model_slice: ModelSlice, trials: Sequence[TrialRecord], outcome: str) -> list[Json]:
    (scale,), (x,), predictions = model_slice.scales, model_slice.positions, model_slice.predictions
    median_trace = style.build_line_trace("model", x, (p.median for p in predictions), width=2.5)
    median_trace |= {"hovertext": model_slice.format_tooltips(), "hoverinfo": "text"}
    interval_color = style.format_rgba(BLUE, 0.2)
    if scale.is_categorical:
        marker = {"color": BLUE, "size": 18, "symbol": "line-ew-open", "line": {"width": 3}}
        median_trace |= {"mode": "markers", "marker": marker}
        interval_trace = style.build_interval_trace(x, predictions, interval_color, 18)
    else:
        polygon_y = [p.low for p in predictions] + [p.high for p in reversed(predictions)]
        interval_trace = style.build_line_trace("90% interval", [*x, *reversed(x)], polygon_y, width=0)
        interval_trace |= {"fill": "toself", "fillcolor": interval_color}
    plotted = [trial for trial in trials if scale.get_trial_position(trial) is not None]
    result_trace = style.build_marker_trace(
        "results",
        plotted,
        map(scale.get_trial_position, plotted),
        (trial.values[outcome] for trial in plotted),
        color=GRAY,
        size=6,
        opacity=[round(0.35 + 0.65 * model_slice.compute_proximity(trial), 2) for trial in plotted],
    )
    center_x = scale.get_position(model_slice.center[scale.name])
    center_trace = style.build_star_trace(
        model_slice.center_label, center_x, model_slice.center_prediction.median
    )
    return [interval_trace, result_trace, median_trace, center_trace]


def _build_ei_trace(model_slice: ModelSlice) -> Json:
    improvements = [
        prediction.improvement if is_feasible else 0
        for prediction, is_feasible in zip(model_slice.predictions, model_slice.feasible_mask, strict=True)
    ]
    trace = {
        "name": "EI",
        "x": model_slice.positions[0],
        "y": improvements,
        "hovertemplate": "EI %{y:.3g}<extra></extra>",
    }
    if model_slice.scales[0].is_categorical:
        return trace | {"type": "bar", "width": 0.3, "marker": {"color": style.format_rgba(GREEN, 0.6)}}
    return trace | {
        "type": "scatter",
        "mode": "lines",
        "fill": "tozeroy",
        "fillcolor": style.format_rgba(GREEN, 0.3),
        "line": {"color": GREEN, "width": 1.5},
    }
