"""The ordered list of panels that the dashboard and the report display."""

from collections.abc import Callable
from dataclasses import dataclass

from asktell.domain.definition import Definition
from asktell.plots import model_plots, progress
from asktell.plots.parallel_coordinates import plot_parallel_coordinates
from asktell.plots.pareto import plot_pareto_front
from asktell.plots.slices import plot_slices
from asktell.plots.style import Plot


@dataclass(frozen=True)
class Panel:
    title: str
    build_plot: Callable[..., Plot]
    option_names: tuple[str, ...] = ()
    """The keyword arguments of `build_plot` that a request may set."""
    has_model_query: bool = False
    is_wide: bool = False
    is_optional: bool = False
    """Whether the panel is hidden while `Plot.figure` is None."""
    is_applicable: Callable[[Definition], bool] = lambda _: True
    get_axis_choices: Callable[[Definition], tuple[str, ...]] = lambda _: ()
    """Return the valid values of the options `x` and `y`."""


def _has_model(definition: Definition) -> bool:
    return definition.policy != "random"


PANELS = {
    "pareto": Panel(
        "Pareto front",
        plot_pareto_front,
        ("x", "y"),
        has_model_query=True,
        is_applicable=lambda definition: len(definition.objectives) > 1,
        get_axis_choices=lambda definition: definition.outcome_names,
    ),
    "history": Panel("Best so far", progress.plot_history, ("outcome",)),
    "importances": Panel(
        "Parameter importance",
        model_plots.plot_importances,
        ("outcome",),
        has_model_query=True,
        is_optional=True,
        is_applicable=lambda definition: _has_model(definition) and len(definition.space) > 1,
    ),
    "slices": Panel(
        "Prediction along each parameter",
        plot_slices,
        ("outcome", "columns"),
        has_model_query=True,
        is_wide=True,
        is_applicable=_has_model,
    ),
    "contour": Panel(
        "Two parameters together",
        model_plots.plot_contour,
        ("outcome", "x", "y"),
        has_model_query=True,
        is_optional=True,
        is_applicable=lambda definition: _has_model(definition) and len(definition.space) > 1,
        get_axis_choices=lambda definition: tuple(definition.space),
    ),
    "check": Panel(
        "Predicted against observed",
        model_plots.plot_cross_validation,
        ("outcome",),
        has_model_query=True,
        is_optional=True,
        is_applicable=_has_model,
    ),
    "parallel": Panel(
        "Parallel coordinates", plot_parallel_coordinates, ("outcome",), is_wide=True, is_optional=True
    ),
    "curves": Panel("Learning curves", progress.plot_learning_curves, is_wide=True, is_optional=True),
    "timeline": Panel("Workers", progress.plot_timeline, is_wide=True, is_optional=True),
}


def select_panels(definition: Definition) -> dict[str, Panel]:
    return {name: panel for name, panel in PANELS.items() if panel.is_applicable(definition)}
