"""Plots of a study's progress: optimization history, learning curves and worker timeline."""

import math
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from asktell.domain import formatting
from asktell.domain.records import TrialRecord
from asktell.plots import style
from asktell.plots.snapshot import StudySnapshot, subsample_trials
from asktell.plots.style import BLUE, GRAY, GREEN, ORANGE, PINK, RED, Json, Plot

if TYPE_CHECKING:
    from asktell.study import Study

_MAX_MARKER_COUNT = 1_200
_MAX_CURVE_COUNT = 60
_MAX_POINTS_PER_CURVE = 200
_MAX_BAR_COUNT = 400
_MAX_TIMELINE_ROW_COUNT = 24

_CLIPPED_SYMBOL_BY_SIGN = {1.0: "triangle-down", -1.0: "triangle-up"}
_BAR_STYLE_BY_STATE = {
    "completed": (BLUE, ""),
    "running": (GREEN, "."),
    "stopped": (PINK, "-"),
    "failed": (RED, "x"),
    "lost": (ORANGE, "/"),
    "cancelled": (GRAY, "\\"),
}


def plot_history(study: Study, snapshot: StudySnapshot, outcome: str | None = None) -> Plot:
    """Plot `outcome` against the trial id or the cumulative cost, with the incumbent as a step line."""
    outcome = snapshot.resolve_outcome(outcome)
    if not (results := snapshot.get_results(outcome)):
        return Plot(None, "No results yet.")
    incumbents = snapshot.list_incumbents(outcome) if outcome in snapshot.definition.objectives else []
    required_ids = {
        trial.id
        for trial in (*subsample_trials(incumbents, _MAX_MARKER_COUNT), *incumbents[-1:], *results[-10:])
    }
    plotted = subsample_trials(results, _MAX_MARKER_COUNT, required_ids)
    values = [trial.values[outcome] for trial in plotted]
    y_axis = style.build_outcome_axis(outcome, values)
    sign = snapshot.get_sign(outcome)
    max_loss = (
        math.inf
        if "type" in y_axis or not incumbents or outcome in snapshot.definition.match
        else style.compute_outlier_threshold([-sign * value for value in values])
    )

    def clip_value(trial: TrialRecord) -> float:
        return -sign * min(-sign * trial.values[outcome], max_loss)

    def get_x(trial: TrialRecord) -> float:
        return snapshot.cumulative_costs[trial.id] if snapshot.status.spent_cost else trial.id

    def build_markers(label: str, trials: Sequence[TrialRecord], **marker: object) -> Json:
        return style.build_marker_trace(label, trials, map(get_x, trials), map(clip_value, trials), **marker)

    marker_size = 7 if len(plotted) < 300 else 4
    clipped = [trial for trial in plotted if -sign * trial.values[outcome] > max_loss]
    clipped_ids = {trial.id for trial in clipped}
    unclipped = [trial for trial in plotted if trial.id not in clipped_ids]
    low_fidelity = [trial for trial in unclipped if trial.id in snapshot.low_fidelity_ids]
    unclipped = [trial for trial in unclipped if trial.id not in snapshot.low_fidelity_ids]
    feasible = [trial for trial in unclipped if trial.id not in snapshot.infeasible_ids]
    infeasible = [trial for trial in unclipped if trial.id in snapshot.infeasible_ids]
    failed = subsample_trials(snapshot.failed_trials, _MAX_MARKER_COUNT // 6)
    step_trials = [trial for trial in incumbents if trial.id in required_ids and trial.id not in clipped_ids]
    step_x = [get_x(trial) for trial in (*step_trials, *results[-1:])] if step_trials else []
    step_y = map(clip_value, [*step_trials, *step_trials[-1:]])
    failure_trace = style.build_marker_trace(
        "failed", failed, map(get_x, failed), [0] * len(failed), color=RED, symbol="x"
    )
    match_values = [snapshot.definition.match[outcome]] * 2 if outcome in snapshot.definition.match else []
    match_x = [results[0].id, results[-1].id] if match_values else []
    traces = [
        style.build_line_trace("value to match", match_x, match_values, color=GREEN, dash="dash"),
        build_markers("result", feasible, size=marker_size, opacity=0.7),
        build_markers("infeasible", infeasible, size=marker_size, **style.HOLLOW_MARKER),
        build_markers("lower fidelity", low_fidelity, size=marker_size, color=GRAY, symbol="diamond-open"),
        build_markers("off the scale", clipped, color=GRAY, symbol=_CLIPPED_SYMBOL_BY_SIGN[sign]),
        style.build_line_trace("best so far", step_x, step_y, color=ORANGE, shape="hv", width=2.5),
        build_markers("best", incumbents[-1:], **style.STAR_MARKER) | {"showlegend": False},
        failure_trace | {"yaxis": "y2"},
    ]
    caption = f"The best came from {snapshot.format_recency(incumbents[-1])}." if incumbents else ""
    x_axis = style.build_axis("trial", tickformat=",d") | ({"dtick": 1} if len(snapshot.trials) < 10 else {})
    x_axis = style.build_axis("cumulative cost") if snapshot.status.spent_cost else x_axis
    return style.build_plot(
        traces,
        caption + style.format_subset_caption(len(plotted), len(results)),
        xaxis=x_axis | {"anchor": "y2" if failed else "y"},
        yaxis=y_axis | {"domain": [0.07 if failed else 0, 1]},
        yaxis2={"domain": [0, 0.06], "visible": False, "fixedrange": True},
    )


def plot_learning_curves(study: Study, snapshot: StudySnapshot) -> Plot:
    """Plot the intermediate values of the latest `_MAX_CURVE_COUNT` trials and the best five."""
    objective = snapshot.definition.objective
    top_trials = snapshot.rank_results(objective)[:5]
    trials_by_id = {trial.id: trial for trial in (*snapshot.trials[-_MAX_CURVE_COUNT:], *top_trials)}
    curves = study.curves(list(trials_by_id)) if trials_by_id else {}
    if not curves:
        return Plot(None, "No trial has reported progress.")
    traces: list[Json] = []
    best_id = top_trials[0].id if top_trials else None
    for trial_id in sorted(curves, key=lambda trial_id: trial_id == best_id):
        trial, points, is_best = trials_by_id[trial_id], curves[trial_id], trial_id == best_id
        points = points[:: -math.ceil(len(points) / _MAX_POINTS_PER_CURVE)][::-1]
        legend_group = "best" if is_best else trial.state
        color = ORANGE if is_best else {"running": GREEN, "completed": BLUE}.get(legend_group, GRAY)
        trace = style.build_line_trace(
            legend_group,
            (step for step, _ in points),
            (value if math.isfinite(value) else None for _, value in points),
            color=color if legend_group in ("best", "running") else style.format_rgba(color, 0.55),
            width=3 if is_best else 1.5,
            dash={"best": "solid", "completed": "solid", "running": "dash"}.get(legend_group, "dot"),
        )
        tooltip = f"<b>Trial {trial_id}</b> {trial.state}<br>%{{y}} at step %{{x}}<extra></extra>"
        mode = "lines" if len(points) > 1 else "markers"
        traces.append(trace | {"mode": mode, "hoverinfo": "all", "hovertemplate": tooltip})
    values = [value for trace in traces for value in trace["y"] if value is not None]
    is_subset = len(trials_by_id) < len(snapshot.trials)
    return style.build_plot(
        style.merge_legend_entries(traces),
        f"The latest {_MAX_CURVE_COUNT} trials and the best five." if is_subset else "",
        xaxis=style.build_axis("step"),
        yaxis=style.build_outcome_axis(objective, values),
    )


def plot_timeline(study: Study, snapshot: StudySnapshot) -> Plot:
    """Plot the latest `_MAX_BAR_COUNT` trials, and earlier running ones, as a Gantt chart by worker."""
    started = [(t.started, t) for t in snapshot.trials if t.started and t.state in _BAR_STYLE_BY_STATE]
    if not started:
        return Plot(None, "No trial has been handed out yet.")
    started.sort(key=lambda pair: pair[0])
    earlier_running = [pair for pair in started[:-_MAX_BAR_COUNT] if pair[1].state == "running"]
    selected = earlier_running[-_MAX_BAR_COUNT:] + started[-_MAX_BAR_COUNT:]
    intervals = [(start, trial.finished or snapshot.status.now, trial) for start, trial in selected]
    slots = _assign_worker_slots(intervals)
    rows = sorted(list(dict.fromkeys(reversed(slots)))[:_MAX_TIMELINE_ROW_COUNT])
    all_bars = [
        (*interval, rows.index(slot)) for interval, slot in zip(intervals, slots, strict=True) if slot in rows
    ]
    min_duration = (max(end for _, end, _ in intervals) - intervals[0][0]) / 600
    traces = []
    for state, (color, pattern) in _BAR_STYLE_BY_STATE.items():
        bars = [bar for bar in all_bars if bar[2].state == state]
        traces.append(
            {
                "type": "bar",
                "orientation": "h",
                "name": state,
                "base": [f"{start:%Y-%m-%d %H:%M:%S.%f}" for start, *_ in bars],
                "x": [max(end - start, min_duration) / timedelta(milliseconds=1) for start, end, *_ in bars],
                "y": [row_index for *_, row_index in bars],
                "width": 0.62,
                "marker": {"color": color, "pattern": {"shape": pattern, "size": 6, "fillmode": "overlay"}},
                "hovertext": [
                    f"{style.format_tooltip(trial)}<br>{formatting.format_duration(end - start)}"
                    for start, end, trial, _ in bars
                ],
                "hoverinfo": "text",
                "customdata": [trial.uid for _, _, trial, _ in bars],
            }
        )
    labels = [style.format_label(worker, 24) + (f" ({index + 1})" if index else "") for worker, index in rows]
    return style.build_plot(
        traces,
        style.format_subset_caption(len(all_bars), len(started), "trials, the latest,").strip(),
        height=max(200, 120 + 26 * len(rows)),
        barmode="overlay",
        showlegend=True,
        xaxis=style.build_axis("time (UTC)", type="date"),
        yaxis=style.build_axis(
            "",
            tickvals=list(range(len(rows))),
            ticktext=labels,
            range=[len(rows) - 0.5, -0.5],
            showgrid=False,
        ),
    )


def _assign_worker_slots(
    intervals: Sequence[tuple[datetime, datetime, TrialRecord]],
) -> list[tuple[str, int]]:
    """Return (worker, slot index) for each interval, so that intervals in the same slot do not overlap."""
    end_times_by_worker: dict[str, list[datetime]] = {}
    slots = []
    for start, end, trial in intervals:
        worker = trial.worker or ("unnamed" if trial.lease else "by hand")
        end_times = end_times_by_worker.setdefault(worker, [])
        slot_index = next((i for i, end_time in enumerate(end_times) if end_time <= start), len(end_times))
        end_times[slot_index : slot_index + 1] = [end]
        slots.append((worker, slot_index))
    return slots
