"""The result of a backtest as text and as a self-contained HTML file."""

from collections.abc import Sequence

from asktell.backtest.comparison import Comparison, Curve
from asktell.domain import formatting
from asktell.plots import style, templating


def describe_comparison(comparison: Comparison) -> str:
    name, budget = formatting.escape_control_characters(comparison.objective), len(comparison.study.median)
    if (value := comparison.study.median[-1]) is None:
        return f"{name}: most runs found no feasible result in {budget:,} experiments."
    return (
        f"{name} reached {formatting.format_value(value)} after {comparison.study_experiment_count:,} "
        f"experiments in half of the runs; random search needs {comparison.random_experiment_count:,}. "
        f"The table's best is {formatting.format_value(comparison.optimum)}."
    )


def plot_comparison(comparison: Comparison) -> style.Plot:
    budget = len(comparison.study.median)
    traces = [
        *_build_traces("random search", comparison.random, style.GRAY),
        *_build_traces("study", comparison.study, style.BLUE),
        style.build_line_trace(
            "best in the table", [1, budget], [comparison.optimum] * 2, color=style.ORANGE, dash="dash"
        ),
    ]
    return style.build_plot(
        traces,
        describe_comparison(comparison),
        height=420,
        hovermode="x unified",
        xaxis=style.build_axis("experiments", tickformat=",d"),
        yaxis=style.build_outcome_axis(
            f"best {comparison.objective} so far",
            [y for trace in traces for y in trace["y"] if y is not None],
        ),
    )


def render_report(name: str, summary: str, comparisons: Sequence[Comparison]) -> str:
    return (
        templating.create_environment()
        .get_template("backtest.html")
        .render(
            name=name,
            summary=summary,
            plots={comparison.objective: plot_comparison(comparison) for comparison in comparisons},
            assets={name: asset.read_text(encoding="utf-8") for name, asset in templating.ASSETS.items()},
        )
    )


def _build_traces(name: str, curve: Curve, color: str) -> list[style.Json]:
    """Return the band between the deciles, from the experiment at which both exist, and the median."""
    x, start = range(1, len(curve.median) + 1), curve.worst_decile.count(None)
    worst, best = (
        style.build_line_trace(name, x[start:], y[start:], width=0, shape="hv")
        | {"showlegend": False, "legendgroup": name}
        for y in (curve.worst_decile, curve.best_decile)
    )
    median = style.build_line_trace(name, x, curve.median, color=color, width=2.5, shape="hv")
    return [
        worst,
        best | {"fill": "tonexty", "fillcolor": style.format_rgba(color, 0.18)},
        median | {"hoverinfo": "y+name", "legendgroup": name},
    ]
