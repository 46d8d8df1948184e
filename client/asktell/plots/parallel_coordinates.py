"""The parallel coordinates plot.

It uses scatter traces, because Plotly's `parcoords` requires WebGL, which remote desktops often lack.
"""

import bisect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from asktell.domain.records import TrialRecord
from asktell.plots import style
from asktell.plots.snapshot import StudySnapshot, subsample_trials
from asktell.plots.style import BLUE, GRAY, ORANGE, Json, ParameterScale, Plot

if TYPE_CHECKING:
    from asktell.study import Study

_MAX_LINE_COUNT = 150
_MAX_PARAMETER_COUNT = 16


class _VerticalAxis(NamedTuple):
    name: str
    get_y: Callable[[TrialRecord], float | None]
    """Return the trial's coordinate in [0, 1], or None if it has no value on this axis."""
    ticks: list[tuple[float, object]]


def plot_parallel_coordinates(study: Study, snapshot: StudySnapshot, outcome: str | None = None) -> Plot:
    """Plot each result as a polyline, highlighting the best 20% in `outcome` (2 to 20 trials)."""
    outcome = snapshot.resolve_outcome(outcome)
    if not (ranked := snapshot.rank_results(outcome)):
        return Plot(None, "No results yet.")
    top_count = min(max(len(ranked) // 5, 2), 20)
    space, objectives = snapshot.definition.space, snapshot.definition.objectives
    parameter_names = list(space)[:_MAX_PARAMETER_COUNT]
    axes = [_build_parameter_axis(ParameterScale(name, space[name])) for name in parameter_names]
    axes += [_build_rank_axis(snapshot, name) for name in dict.fromkeys([*objectives, outcome])]
    axis_indices = range(len(axes))

    def build_lines(label: str, trials: Sequence[TrialRecord], color: str, width: float) -> Json:
        x = style.join_segments([axis_indices] * len(trials))
        y = style.join_segments([axis.get_y(trial) for axis in axes] for trial in trials)
        return style.build_line_trace(label, x, y, color=color, width=width)

    best_label = "best" if outcome in objectives else "highest"
    top_trials, other_trials = ranked[:top_count], subsample_trials(ranked[top_count:], _MAX_LINE_COUNT)
    endpoint_trace = style.build_marker_trace(
        "", top_trials, [axis_indices[-1]] * len(top_trials), map(axes[-1].get_y, top_trials), size=5
    )
    tick_style = {"showarrow": False, "xanchor": "left", "xshift": 2}
    tick_annotations = [
        {"x": x, "y": y, "text": style.format_label(value, 16)} | tick_style
        for x, axis in enumerate(axes)
        for y, value in axis.ticks
    ]
    return style.build_plot(
        [
            build_lines("others", other_trials, style.format_rgba(GRAY, 0.3), 1),
            build_lines("next best", top_trials[1:], style.format_rgba(BLUE, 0.8), 1.5),
            build_lines(f"{best_label} {style.format_label(outcome)}", top_trials[:1], ORANGE, 3),
            endpoint_trace | {"showlegend": False},
        ],
        "Where the blue lines bunch, good results agree. Outcomes are spaced by rank."
        + style.format_subset_caption(len(top_trials) + len(other_trials), len(ranked))
        + style.format_subset_caption(len(parameter_names), len(space), "parameters"),
        annotations=tick_annotations,
        xaxis=style.build_axis(
            "",
            tickvals=list(axis_indices),
            ticktext=[style.format_label(axis.name, 18) for axis in axes],
            range=[-0.4, len(axes) - 0.5],
            ticklabeloverflow="allow",
            gridcolor=GRAY,
            showline=False,
        ),
        yaxis={"visible": False, "range": [-0.06, 1.06]},
        meta={"min_width": 95 * len(axes)},
    )


def _build_parameter_axis(scale: ParameterScale) -> _VerticalAxis:
    def get_y(trial: TrialRecord) -> float | None:
        position = scale.get_trial_position(trial)
        return None if position is None else scale.normalize_position(position)

    ticks = [
        (scale.normalize_position(scale.get_position(value) or 0), _round_tick_value(value))
        for value in scale.build_grid(10 if scale.is_categorical else 2)
    ]
    return _VerticalAxis(scale.name, get_y, ticks)


def _build_rank_axis(snapshot: StudySnapshot, outcome: str) -> _VerticalAxis:
    values = sorted(trial.values[outcome] for trial in snapshot.get_results(outcome))

    def compute_quantile(value: float) -> float:
        midrank = (bisect.bisect_left(values, value) + bisect.bisect_right(values, value) - 1) / 2
        return midrank / (len(values) - 1) if len(values) > 1 else 0.5

    def get_y(trial: TrialRecord) -> float | None:
        return compute_quantile(trial.values[outcome]) if outcome in trial.values else None

    quartiles = {values[(len(values) - 1) * index // 4] for index in range(5) if values}
    ticks = [(compute_quantile(value), _round_tick_value(value)) for value in quartiles]
    return _VerticalAxis(outcome, get_y, ticks)


def _round_tick_value(value: object) -> object:
    return float(f"{value:.4g}") if isinstance(value, float) else value
