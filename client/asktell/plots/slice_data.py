"""Model predictions on a grid over some parameters, with the other parameters fixed."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from asktell.domain.definition import Definition
from asktell.domain.query_results import Prediction
from asktell.domain.records import TrialRecord
from asktell.domain.space import contains_point, sort_topologically
from asktell.domain.validation import Params
from asktell.plots.snapshot import StudySnapshot
from asktell.plots.style import ParameterScale, Plot, format_tooltip_lines

if TYPE_CHECKING:
    from asktell.study import Study

INSUFFICIENT_DATA_PLOT = Plot(None, "The model appears once there are three results.")

_PROXIMITY_LENGTH_SCALE = 0.3  # as a fraction of a parameter's range


@dataclass(frozen=True)
class ModelSlice:
    definition: Definition
    scales: list[ParameterScale]
    center_label: str
    center: Params
    """The point that supplies the values of the fixed parameters."""
    center_prediction: Prediction
    positions: list[list[float | None]]
    """The grid coordinates along each of `scales`."""
    grid_points: list[Params]
    """The values of the varied parameters. The first of `scales` varies fastest."""
    predictions: list[Prediction]
    feasible_mask: list[bool]
    """Whether each of `grid_points` satisfies the inequality constraints on parameters."""

    def format_tooltips(self) -> list[str]:
        return [
            "<br>".join(
                [*format_tooltip_lines(point), f"<b>{p.median:.5g}</b> ({p.low:.5g} to {p.high:.5g})"]
            )
            for point, p in zip(self.grid_points, self.predictions, strict=True)
        ]

    def compute_proximity(self, trial: TrialRecord) -> float:
        """Return a Gaussian weight in (0, 1] of the normalized distance from `trial` to the slice."""
        varied_names, squared_distance = {scale.name for scale in self.scales}, 0.0
        for name in self.center.keys() - varied_names:
            scale = ParameterScale(name, self.definition.space[name])
            center, position = scale.get_position(self.center[name]), scale.get_trial_position(trial)
            if center is None or position is None:
                squared_distance += 1.0
            else:
                squared_distance += (
                    scale.normalize_position(center) - scale.normalize_position(position)
                ) ** 2
        return math.exp(-squared_distance / (2 * _PROXIMITY_LENGTH_SCALE**2))


def compute_slices(
    study: Study,
    snapshot: StudySnapshot,
    outcome: str,
    parameter_groups: Sequence[Sequence[str]],
    grid_size: int,
) -> list[ModelSlice]:
    """Return a slice through the recommended point for each of `parameter_groups`.

    A group that is inactive at that point is centered on the best trial in which it is active, and is
    omitted if there is no such trial.
    """
    definition = snapshot.definition
    is_objective = outcome in definition.objectives
    objective = outcome if is_objective else definition.objective
    has_results = bool(snapshot.get_results(objective))
    recommended = [snapshot.get_recommendation(study, objective).params] if has_results else []
    midpoints, slice_inputs = _compute_midpoints(definition), []
    for group in parameter_groups:
        evaluated = (definition.migrate_params(trial.params) for trial in snapshot.rank_results(outcome))
        candidates = itertools.chain(
            recommended, (p for p in evaluated if contains_point(definition.space, p))
        )
        if center := next((point for point in candidates if point.keys() >= set(group)), None):
            scales = [ParameterScale(name, definition.space[name]) for name in group]
            grids = [scale.build_grid(grid_size) for scale in scales]
            grid_points = [
                dict(zip(group, row[::-1], strict=True)) for row in itertools.product(*grids[::-1])
            ]
            points = [_drop_inactive(definition, midpoints | center | values) for values in grid_points]
            slice_inputs.append((scales, grids, center, grid_points, points))
    # A single `predict` call, because each call refits the model if there is a new result.
    query_points = [point for *_, center, _, points in slice_inputs for point in (center, *points)]
    predictions = iter(study.predict(query_points, outcome, improvement=is_objective) if query_points else ())
    # Equality constraints are ignored, because almost every grid point violates them.
    inequalities = [
        constraint for constraint in definition.parameter_constraints if not constraint.is_equality
    ]
    return [
        ModelSlice(
            definition=definition,
            scales=scales,
            center_label="recommended" if center in recommended else "best trial that has it",
            center=center,
            center_prediction=next(predictions),
            positions=[
                list(map(scale.get_position, grid)) for scale, grid in zip(scales, grids, strict=True)
            ],
            grid_points=grid_points,
            predictions=list(itertools.islice(predictions, len(points))),
            feasible_mask=[
                all(constraint.is_satisfied(point) for constraint in inequalities) for point in points
            ],
        )
        for scales, grids, center, grid_points, points in slice_inputs
    ]


def _compute_midpoints(definition: Definition) -> Params:
    """Return defaults for conditional parameters that a grid point activates, in topological order."""
    space = definition.space
    grids = {name: ParameterScale(name, space[name]).build_grid(3) for name in sort_topologically(space)}
    return {name: grid[len(grid) // 2] for name, grid in grids.items()}


def _drop_inactive(definition: Definition, values: Params) -> Params:
    point: Params = {}
    for name, value in values.items():
        if definition.space[name].is_active(point):
            point[name] = value
    return point
