"""Colors, labels, traces and axes that all plots share.

Figures are dicts in Plotly's schema, which are about 100 times faster to build than `plotly.graph_objects`.
"""

import html
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from asktell.domain import formatting
from asktell.domain.parameters import Levels, Parameter, Range
from asktell.domain.records import TrialRecord

type Json = dict[str, Any]

# Based on the Okabe-Ito colorblind-safe palette. Each color is legible on light and dark backgrounds.
BLUE, ORANGE, RED, GREEN, PINK, GRAY = "#1f83c9", "#e69f00", "#d55e00", "#009e73", "#cc79a7", "#8b95a1"
HOLLOW_MARKER: Json = {"color": GRAY, "symbol": "circle-open", "line": {"width": 1.5}}
STAR_MARKER: Json = {"color": ORANGE, "symbol": "star", "size": 15, "line": {"width": 1, "color": "#5c4000"}}

_MAX_TOOLTIP_VALUE_COUNT = 10


@dataclass(frozen=True)
class Plot:
    figure: Json | None
    caption: str = ""
    """Plain text that explains `figure`, or why it is None."""


def build_plot(traces: Iterable[Json], caption: str = "", **layout: Any) -> Plot:
    """Return a plot of the nonempty `traces`. `layout` overrides the default layout."""
    default_layout = {
        "height": 340,
        "margin": {"l": 8, "r": 12, "t": 12, "b": 8},
        "hovermode": "closest",
        "legend": {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom", "traceorder": "normal"},
    }
    nonempty_traces = [trace for trace in traces if len(trace["x"])]
    return Plot({"data": nonempty_traces, "layout": default_layout | layout}, caption)


def format_label(value: object, max_length: int = 40) -> str:
    """Truncate `value` to `max_length` and escape it, because Plotly interprets HTML tags and $...$."""
    text = formatting.format_value(value)
    text = text if len(text) <= max_length else f"{text[: max_length - 1]}…"
    return html.escape(text, quote=False).replace("$", "&#36;")


def format_rgba(hex_color: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(hex_color[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def format_tooltip_lines(values: Mapping[str, object]) -> list[str]:
    items = list(values.items())[:_MAX_TOOLTIP_VALUE_COUNT]
    return [f"{format_label(name)}: {format_label(value)}" for name, value in items]


def format_tooltip(trial: TrialRecord) -> str:
    reason = [format_label(trial.reason.strip().rpartition("\n")[2], 70)] if trial.reason else []
    title = f"<b>Trial {trial.id}</b> {trial.state}"
    return "<br>".join(
        [title, *reason, *format_tooltip_lines(trial.values), *format_tooltip_lines(trial.params)]
    )


def format_subset_caption(plotted_count: int, total_count: int, noun: str = "results") -> str:
    return f" {plotted_count:,} of {total_count:,} {noun} are drawn." if plotted_count < total_count else ""


def build_marker_trace(
    name: str, trials: Sequence[TrialRecord], x: Iterable[Any], y: Iterable[Any], **marker: Any
) -> Json:
    return {
        "type": "scatter",
        "mode": "markers",
        "name": name,
        "x": list(x),
        "y": list(y),
        "marker": {"color": BLUE, "size": 7, "line": {"width": 0}} | marker,
        "hovertext": list(map(format_tooltip, trials)),
        "hoverinfo": "text",
        "customdata": [trial.uid for trial in trials],
    }


def build_line_trace(name: str, x: Iterable[Any], y: Iterable[Any], **line_style: Any) -> Json:
    return {
        "type": "scatter",
        "mode": "lines",
        "name": name,
        "x": list(x),
        "y": list(y),
        "line": {"color": BLUE, "width": 2} | line_style,
        "hoverinfo": "skip",
    }


def build_star_trace(name: str, x: float | None, y: float | None) -> Json:
    return build_line_trace(name, [x], [y]) | {"mode": "markers", "marker": STAR_MARKER, "cliponaxis": False}


def build_interval_trace(x: Sequence[Any], intervals: Sequence[Any], color: str, width: float) -> Json:
    """Return vertical error bars at `x`, from `low` to `high` of each of `intervals`."""
    segment_x = join_segments((position, position) for position in x)
    segment_y = join_segments((interval.low, interval.high) for interval in intervals)
    return build_line_trace("90% interval", segment_x, segment_y, color=color, width=width)


def merge_legend_entries(traces: Sequence[Json]) -> list[Json]:
    """Return `traces` with a single legend entry for each distinct name."""
    first_by_name = {trace["name"]: trace for trace in reversed(traces) if trace["x"]}
    return [t | {"legendgroup": t["name"], "showlegend": t is first_by_name.get(t["name"])} for t in traces]


def join_segments(segments: Iterable[Iterable[Any]]) -> list[Any]:
    """Concatenate `segments` with a None after each, which Plotly renders as a gap in the line."""
    return [value for segment in segments for value in (*segment, None)]


def build_axis(title: str, **settings: Any) -> Json:
    axis_title = {"text": format_label(title), "standoff": 8}
    return {"title": axis_title, "automargin": True, "zeroline": False, "exponentformat": "e"} | settings


def _build_log_settings(low: float, high: float) -> Json:
    decade_count = math.log10(high) - math.log10(low)
    if decade_count > 1.9:
        return {"type": "log", "dtick": math.ceil(decade_count / 6)}
    return {"type": "log", "tickformat": "~g"} | ({"dtick": "D2"} if decade_count > 0.9 else {})


def build_outcome_axis(name: str, values: Sequence[float]) -> Json:
    """Use a log scale if `values` are positive, max > 100 * min and max > 10 * median."""
    values = sorted(values)
    if values and 0 < 100 * values[0] < values[-1] > 10 * values[len(values) // 2]:
        return build_axis(name, **_build_log_settings(values[0], values[-1]))
    return build_axis(name)


def compute_outlier_threshold(losses: Sequence[float]) -> float:
    """Return the loss at which to clip the axis, or infinity if `losses` has no extreme outlier."""
    losses = sorted(losses)
    percentile_90 = losses[len(losses) * 9 // 10 - 1]
    spread = percentile_90 - losses[0]
    has_outlier = len(losses) >= 8 and losses[-1] - losses[0] > 10 * spread > 0
    return percentile_90 + 0.5 * spread if has_outlier else math.inf


@dataclass(frozen=True)
class ParameterScale:
    """Maps a parameter's values to axis positions. The position of a categorical value is its index."""

    name: str
    parameter: Parameter

    @property
    def is_categorical(self) -> bool:
        return isinstance(self.parameter, Levels)

    def get_position(self, value: Any) -> float | None:
        """Return None if the axis cannot represent `value`, which is possible after a space update."""
        if isinstance(self.parameter, Levels):
            return self.parameter.index.get(value)
        assert isinstance(self.parameter, Range)
        return value if isinstance(value, int | float) and (value > 0 or not self.parameter.log) else None

    def get_trial_position(self, trial: TrialRecord) -> float | None:
        return self.get_position(trial.params[self.name]) if self.name in trial.params else None

    def normalize_position(self, position: float) -> float:
        """Rescale `position` so that the parameter's first value is 0 and its last value is 1."""
        if not isinstance(parameter := self.parameter, Range):
            return position / max_index if (max_index := (parameter.size or 1) - 1) else 0.5
        low, high, value = map(
            math.log if parameter.log else float, (parameter.low, parameter.high, position)
        )
        return (value - low) / (high - low) if high > low else 0.5

    def build_grid(self, max_size: int) -> list[Any]:
        """Return at most `max_size` evenly spaced valid values of the parameter."""
        parameter, max_index = self.parameter, (self.parameter.size or 1) - 1
        fractions = [index / (max_size - 1) for index in range(max_size)]
        if not isinstance(parameter, Range):
            return [parameter.get_value(index) for index in sorted({round(f * max_index) for f in fractions})]
        low, high = parameter.low, parameter.high
        values = [low ** (1 - f) * high**f if parameter.log else low + f * (high - low) for f in fractions]
        if parameter.step:
            return sorted(
                {parameter.get_value(min(round((v - low) / parameter.step), max_index)) for v in values}
            )
        return [min(max(value, low), high) for value in values]

    def build_axis(self, padding_fraction: float = 0.03) -> Json:
        if isinstance(parameter := self.parameter, Range):
            low, high = (math.log10(b) if parameter.log else b for b in (parameter.low, parameter.high))
            padding = padding_fraction * (high - low) if padding_fraction else 0
            log_settings = _build_log_settings(parameter.low, parameter.high) if parameter.log else {}
            return build_axis(self.name, range=[low - padding, high + padding], **log_settings)
        tick_values = self.build_grid(12)
        return build_axis(
            self.name,
            tickvals=list(map(self.get_position, tick_values)),
            ticktext=[format_label(value, 14) for value in tick_values],
            range=[-0.5, (parameter.size or 1) - 0.5],
            showgrid=False,
        )
