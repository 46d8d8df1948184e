"""The scatter plot of two outcomes with the Pareto front."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from asktell.domain.records import TrialRecord
from asktell.errors import InvalidArgument
from asktell.plots import style
from asktell.plots.snapshot import StudySnapshot, subsample_trials
from asktell.plots.style import ORANGE, Json, Plot

if TYPE_CHECKING:
    from asktell.study import Study

_MAX_MARKER_COUNT = 1_200
_TITLE_SUFFIX_BY_SIGN = {1.0: " (higher is better)", -1.0: " (lower is better)", None: ""}


def plot_pareto_front(
    study: Study, snapshot: StudySnapshot, x: str | None = None, y: str | None = None
) -> Plot:
    """Plot the outcome `y` against the outcome `x`, highlighting the nondominated trials."""
    objectives, match = snapshot.definition.objectives, snapshot.definition.match
    x = snapshot.resolve_outcome(x)
    other_outcomes = (name for name in snapshot.definition.outcome_names if name != x)
    y = snapshot.resolve_outcome(y) if y else next(other_outcomes, None)
    if y is None:
        raise InvalidArgument("pareto: the study must have at least 2 outcomes")
    ids_with_y = {trial.id for trial in snapshot.get_results(y)}
    if not (results := [trial for trial in snapshot.get_results(x) if trial.id in ids_with_y]):
        return Plot(None, "No results yet.")
    front_ids = {trial.id for trial in study.pareto()}
    front = subsample_trials(
        sorted((t for t in results if t.id in front_ids), key=lambda t: t.values[x]), _MAX_MARKER_COUNT
    )
    non_front = subsample_trials([t for t in results if t.id not in front_ids], _MAX_MARKER_COUNT)

    def build_markers(label: str, trials: Sequence[TrialRecord], **marker: object) -> Json:
        x_values, y_values = ([trial.values[outcome] for trial in trials] for outcome in (x, y))
        return style.build_marker_trace(label, trials, x_values, y_values, **marker)

    def build_axis(outcome: str) -> Json:
        axis = style.build_outcome_axis(outcome, [trial.values[outcome] for trial in (*front, *non_front)])
        axis["title"]["text"] += (
            f" (closer to {match[outcome]:g} is better)"
            if outcome in match
            else _TITLE_SUFFIX_BY_SIGN[objectives.get(outcome)]
        )
        return axis

    front_trace = build_markers("Pareto front", front, color=ORANGE, size=9, symbol="diamond")
    if objectives.keys() == {x, y} and not match:  # otherwise the front is not a curve in this plot
        step_line = {"shape": "hv" if objectives[x] < 0 else "vh", "color": ORANGE, "width": 1.5}
        front_trace |= {"mode": "lines+markers", "line": step_line}
    marker_size = 7 if len(non_front) < 300 else 4
    dominated = [trial for trial in non_front if trial.id not in snapshot.infeasible_ids]
    infeasible = [trial for trial in non_front if trial.id in snapshot.infeasible_ids]
    return style.build_plot(
        [
            build_markers("beaten", dominated, size=marker_size, opacity=0.7),
            build_markers("infeasible", infeasible, size=marker_size, **style.HOLLOW_MARKER),
            front_trace,
        ],
        f"{len(front_ids):,} of {len(results):,} results are on the front, unbeaten by any other."
        + style.format_subset_caption(len(front) + len(non_front), len(results)),
        xaxis=build_axis(x),
        yaxis=build_axis(y),
        meta={"x": x, "y": y},
    )
