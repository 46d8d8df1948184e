"""Plots of the surrogate model: contour, parameter importances and cross-validation."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from asktell.domain import formatting, validation
from asktell.domain.records import TrialRecord
from asktell.errors import InvalidArgument
from asktell.plots import style
from asktell.plots.slice_data import INSUFFICIENT_DATA_PLOT, compute_slices
from asktell.plots.snapshot import StudySnapshot, subsample_trials
from asktell.plots.style import BLUE, GRAY, RED, Json, ParameterScale, Plot

if TYPE_CHECKING:
    from asktell.study import Study

_CONTOUR_GRID_SIZE = 25
_MAX_MARKER_COUNT = 240
_MAX_BAR_COUNT = 12


def plot_contour(
    study: Study,
    snapshot: StudySnapshot,
    x: str | None = None,
    y: str | None = None,
    outcome: str | None = None,
) -> Plot:
    """Plot the posterior median over `x` and `y`, by default the most important unconditional ranges."""
    outcome, space = snapshot.resolve_outcome(outcome), snapshot.definition.space
    if len(space) < 2:
        raise InvalidArgument("contour: the study must have at least 2 parameters")
    for parameter in filter(None, (x, y)):
        validation.validate_member(parameter, space, "x, y", "parameter")
    if not snapshot.has_enough_results(outcome):
        return INSUFFICIENT_DATA_PLOT
    if not (x and y):
        ranked_names = sorted(
            snapshot.get_importances(study, outcome),
            key=lambda name: ParameterScale(name, space[name]).is_categorical or bool(space[name].when),
        )
        if len(ranked_names) < 2:  # a pool's identifier column is not an input of the model
            return Plot(None, "The model has only one parameter.")
        unused_names = (name for name in ranked_names if name not in (x, y))
        x, y = x or next(unused_names), y or next(unused_names)
    if x == y:
        return Plot(None, "Choose two different parameters.")
    if not (slices := compute_slices(study, snapshot, outcome, [[x, y]], _CONTOUR_GRID_SIZE)):
        return Plot(None, "No result has both of these parameters.")
    (model_slice,) = slices
    x_scale, y_scale = model_slice.scales
    column_count = len(model_slice.positions[0])

    def split_rows(cells: list[Any]) -> list[list[Any]]:
        return [cells[start : start + column_count] for start in range(0, len(cells), column_count)]

    medians = [
        prediction.median if is_feasible else None
        for prediction, is_feasible in zip(model_slice.predictions, model_slice.feasible_mask, strict=True)
    ]
    surface = {
        "x": model_slice.positions[0],
        "y": model_slice.positions[1],
        "z": split_rows(medians),
        "text": split_rows(model_slice.format_tooltips()),
        "hoverinfo": "text",
        "colorscale": "Viridis",
        "reversescale": snapshot.get_sign(outcome) < 0,
        "colorbar": {
            "thickness": 10,
            "outlinewidth": 0,
            "title": {"text": style.format_label(outcome), "side": "right"},
        },
    }
    contour = {"type": "contour", "ncontours": 16, "line": {"width": 0.4, "color": "rgba(255,255,255,0.5)"}}
    surface |= {"type": "heatmap"} if x_scale.is_categorical or y_scale.is_categorical else contour

    def build_markers(label: str, trials: Sequence[TrialRecord], **marker: object) -> Json:
        get_x, get_y = x_scale.get_trial_position, y_scale.get_trial_position
        plotted = [t for t in subsample_trials(trials, _MAX_MARKER_COUNT) if None not in (get_x(t), get_y(t))]
        return style.build_marker_trace(label, plotted, map(get_x, plotted), map(get_y, plotted), **marker)

    results, center = snapshot.get_results(outcome), model_slice.center
    direction = (
        "better" if outcome in (*snapshot.definition.minimize, *snapshot.definition.maximize) else "higher"
    )
    return style.build_plot(
        [
            surface,
            build_markers("results", results, color="white", size=5, line={"width": 1, "color": "#18212b"}),
            build_markers(
                "failed", snapshot.failed_trials, color=RED, symbol="x", line={"width": 0.7, "color": "white"}
            ),
            style.build_star_trace(
                model_slice.center_label, x_scale.get_position(center[x]), y_scale.get_position(center[y])
            ),
        ],
        f"The model's median; yellow is {direction}."
        + " Other parameters stay at the star." * (len(space) > 2)
        + " Blank parts break a constraint." * (not all(model_slice.feasible_mask)),
        xaxis=x_scale.build_axis(padding_fraction=0),
        yaxis=y_scale.build_axis(padding_fraction=0),
        meta={"x": x, "y": y},
    )


def plot_importances(study: Study, snapshot: StudySnapshot, outcome: str | None = None) -> Plot:
    """Plot the `_MAX_BAR_COUNT` largest parameter importances for `outcome`."""
    if not snapshot.has_enough_results(outcome := snapshot.resolve_outcome(outcome)):
        return INSUFFICIENT_DATA_PLOT
    importances = dict(list(snapshot.get_importances(study, outcome).items())[:_MAX_BAR_COUNT])
    row_indices = list(range(len(importances)))
    bar_trace = {
        "type": "bar",
        "orientation": "h",
        "x": list(importances.values()),
        "y": row_indices,
        "width": 0.6,
        "marker": {"color": BLUE, "cornerradius": 3},
        "text": [f"{importance:.0%}" for importance in importances.values()],
        "textposition": "outside",
        "hoverinfo": "skip",
    }
    labels = [style.format_label(parameter, 22) + " " for parameter in importances]
    y_range = [max(len(importances), 5) - 0.5, -0.5]
    return style.build_plot(
        [bar_trace],
        f"Each parameter's share in how the model's {formatting.escape_control_characters(outcome)} varies."
        + style.format_subset_caption(len(importances), len(snapshot.definition.space), "parameters"),
        xaxis={"visible": False, "range": [0, 1.15 * max(importances.values()) or 1]},
        yaxis=style.build_axis("", tickvals=row_indices, ticktext=labels, range=y_range, showgrid=False),
    )


def plot_cross_validation(study: Study, snapshot: StudySnapshot, outcome: str | None = None) -> Plot:
    """Plot the leave-one-out prediction of each result against its observed value."""
    if not snapshot.has_enough_results(outcome := snapshot.resolve_outcome(outcome)):
        return INSUFFICIENT_DATA_PLOT
    cross_validation = study.check(outcome)
    folds_by_id = {fold.id: fold for fold in cross_validation.trials}
    trials = subsample_trials([t for t in snapshot.trials if t.id in folds_by_id], _MAX_MARKER_COUNT)
    if not trials:
        return Plot(None, cross_validation.verdict)
    folds = [folds_by_id[trial.id] for trial in trials]
    observed = [fold.observed for fold in folds]
    observed_range = [min(observed), max(observed)]
    covered_ids = {fold.id for fold in folds if fold.low <= fold.observed <= fold.high}

    def build_markers(label: str, is_covered: bool, **marker: object) -> Json:
        selected = [trial for trial in trials if (trial.id in covered_ids) == is_covered]
        x = (folds_by_id[trial.id].observed for trial in selected)
        y = (folds_by_id[trial.id].predicted for trial in selected)
        return style.build_marker_trace(label, selected, x, y, **marker)

    axis_values = observed if all(fold.low > 0 for fold in folds) else []  # a log axis needs positive bounds
    return style.build_plot(
        [
            style.build_line_trace(
                "perfect", observed_range, observed_range, color=GRAY, dash="dash", width=1
            ),
            style.build_interval_trace(observed, folds, style.format_rgba(BLUE, 0.3), 1.5),
            build_markers("inside", is_covered=True, size=6),
            build_markers("outside", is_covered=False, color=RED, symbol="diamond"),
        ],
        cross_validation.verdict,
        xaxis=style.build_outcome_axis(f"observed {outcome}", axis_values),
        yaxis=style.build_outcome_axis("predicted from the others", axis_values),
    )
