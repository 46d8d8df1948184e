"""A study's definition: its search space, objectives, constraints and other settings."""

# ruff: noqa: RUF009 (`_declare_setting` returns a `dataclasses.field`, not a shared default value)

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, dataclass
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import Any, TypedDict

from asktell import limits
from asktell.domain import validation
from asktell.domain.censored import get_interval
from asktell.domain.constraints import Constraint, parse_constraints
from asktell.domain.descriptors import check_descriptors_are_complete
from asktell.domain.early_stopping import EarlyStopping, validate_early_stopping
from asktell.domain.fidelity import Fidelity, find_fidelity
from asktell.domain.model_config import GP
from asktell.domain.outcome_ranges import validate_outcome_range
from asktell.domain.related import RelatedStudies, canonicalize_related, validate_related
from asktell.domain.space import (
    Space,
    check_active_parameters,
    contains_point,
    get_descriptors,
    validate_partial_point,
    validate_space,
)
from asktell.domain.validation import Params, Validator
from asktell.errors import InvalidArgument

_MAX_COST = 1e100  # so that no sum of costs overflows


@dataclass(frozen=True)
class Convergence:
    """Finish once the probability that any point improves on the best by `gain` is below `probability`."""

    gain: float
    probability: float = 0.05


class StudyOptions(TypedDict, total=False):
    """The static types of the keywords of `client.study` and `study.update`. `Definition` documents them."""

    minimize: str | Sequence[str] | None
    maximize: str | Sequence[str] | None
    match: Mapping[str, float] | None
    outcomes: str | Sequence[str] | None
    constraints: str | Sequence[str] | None
    budget: int | None
    cost: str | None
    cost_budget: float | None
    seed: int | None
    lease: float | None
    model: GP | None
    policy: str | None
    replicates: int | None
    thresholds: Mapping[str, float] | None
    outcome_ranges: Mapping[str, Sequence[float | None]] | None
    deadline: datetime | None
    target: float | None
    convergence: Convergence | None
    early_stopping: bool | EarlyStopping | None
    guess: Mapping[str, Any] | None
    related: Any
    previous: Mapping[str, Any] | None


class StudySettings(StudyOptions, total=False):
    space: Space | None


def _validate_objectives(value: object, field: str) -> tuple[str, ...]:
    return validation.validate_strings(value, field, limits.OBJECTIVES)


def _validate_constraints(value: object, field: str) -> tuple[str, ...]:
    return validation.validate_strings(value, field, limits.CONSTRAINTS, validation.validate_str)


def _validate_model(value: object, field: str) -> GP:
    return validation.validate_instance(value, field, GP).validate()


def _validate_deadline(value: object, field: str) -> datetime:
    return validation.validate_instance(value, field, datetime).astimezone(UTC)


def _validate_convergence(value: object, field: str) -> Convergence:
    convergence = validation.validate_instance(value, field, Convergence)
    probability = validation.validate_finite(convergence.probability, f"{field}.probability", 0.001, 0.5)
    return Convergence(validation.validate_positive(convergence.gain, f"{field}.gain"), probability)


def _declare_setting(
    validate: Validator[Any],
    *,
    default: Any = MISSING,
    default_factory: Any = MISSING,
    canonicalize: Callable[[Space, Any, str], Any] | None = None,
    is_single_objective: bool = False,
) -> Any:
    """Return a field of `Definition` that has its validation in its metadata.

    `validate(value, field)` checks the value without the other settings. `canonicalize(space, value, field)`
    then converts a value that refers to parameters. If `is_single_objective` is set, a multi-objective study
    must leave the setting at its default.
    """
    metadata = {
        "validate": validate,
        "canonicalize": canonicalize,
        "is_single_objective": is_single_objective,
    }
    return dataclasses.field(default=default, default_factory=default_factory, metadata=metadata)


@dataclass(frozen=True)
class Definition:
    """One version of a study's settings. `Definition.create` builds a validated instance.

    To add a setting, declare it here, in `StudyOptions` and in the proto's `Definition` message. A scalar, or
    a list or mapping of scalars, needs no code in `serialization`.
    """

    space: Space = _declare_setting(validate_space)
    minimize: tuple[str, ...] = _declare_setting(_validate_objectives, default=())
    maximize: tuple[str, ...] = _declare_setting(_validate_objectives, default=())
    match: Mapping[str, float] = _declare_setting(
        partial(validation.validate_mapping, validate_item=validation.validate_finite), default_factory=dict
    )
    """The objectives to bring close to a value. Their `target` and `thresholds` are distances from it."""
    outcomes: tuple[str, ...] = _declare_setting(
        partial(validation.validate_strings, max_length=limits.OUTCOMES), default=()
    )
    """The names of the measured quantities that are not objectives."""
    constraints: tuple[str, ...] = _declare_setting(_validate_constraints, default=())
    budget: int | None = _declare_setting(partial(validation.validate_int, low=0), default=None)
    cost: str | None = _declare_setting(validation.validate_name, default=None)
    """The outcome that holds each trial's cost; "duration" is its seconds, unless an outcome is so named."""
    cost_budget: float | None = _declare_setting(partial(validation.validate_finite, low=0), default=None)
    """The study finishes once the total cost of its trials reaches this."""
    seed: int = _declare_setting(partial(validation.validate_int, low=0, high=2**64 - 1), default=0)
    lease: float = _declare_setting(validation.validate_lease, default=60.0)
    """The seconds after which a trial's lease expires unless its worker renews it."""
    model: GP = _declare_setting(_validate_model, default_factory=GP)
    policy: str = _declare_setting(validation.validate_identifier, default="ei")
    replicates: int = _declare_setting(partial(validation.validate_int, low=1), default=1)
    """The maximum number of times that one point is suggested."""
    thresholds: Mapping[str, float] = _declare_setting(
        partial(validation.validate_mapping, validate_item=validation.validate_finite), default_factory=dict
    )
    """In a multi-objective study, the worst acceptable value of each objective."""
    outcome_ranges: Mapping[str, tuple[float | None, float | None]] = _declare_setting(
        partial(validation.validate_mapping, validate_item=validate_outcome_range), default_factory=dict
    )
    """The physical limits (low, high) of outcomes. Predictions stay within them."""
    deadline: datetime | None = _declare_setting(_validate_deadline, default=None)
    target: float | None = _declare_setting(
        validation.validate_finite, default=None, is_single_objective=True
    )
    """The study finishes once a feasible result reaches this objective value."""
    convergence: Convergence | None = _declare_setting(
        _validate_convergence, default=None, is_single_objective=True
    )
    early_stopping: bool | EarlyStopping = _declare_setting(validate_early_stopping, default=False)
    guess: Params = _declare_setting(
        validation.validate_params, default_factory=dict, canonicalize=validate_partial_point
    )
    """The user's estimate of the optimum, for some or all parameters."""
    related: RelatedStudies = _declare_setting(
        validate_related, default_factory=dict, canonicalize=canonicalize_related
    )
    """By name, the (params, value) pairs of similar problems, in the direction of the first objective."""
    previous: Params = _declare_setting(
        validation.validate_params, default_factory=dict, canonicalize=validate_partial_point
    )
    """For each parameter that an update added, its value in the trials that precede the update."""

    @classmethod
    def create(cls, **settings: Any) -> Definition:
        """Validate `settings`, separately and in combination, and return their definition."""
        settings = validate_settings(settings)
        if not settings.get("space"):
            raise InvalidArgument("space: a study needs at least one parameter")
        for name, table in get_descriptors(settings["space"]).items():
            check_descriptors_are_complete(table, settings["space"][name].values, f"space.{name}.descriptors")
        for name, value in settings.items():
            if canonicalize := _FIELDS[name].metadata["canonicalize"]:
                settings[name] = canonicalize(settings["space"], value, name)
        definition = cls(**settings)
        definition._check_outcomes()
        definition._check_match()
        definition._check_constraints()
        definition._check_model()
        definition._check_cost()
        return definition

    def _check_outcomes(self) -> None:
        if not 1 <= len(self.objectives) <= limits.OBJECTIVES:
            raise InvalidArgument(f"minimize, maximize, match: name from 1 to {limits.OBJECTIVES} objectives")
        names = [*self.space, *self.minimize, *self.maximize, *self.match, *self.outcomes]
        if len(set(names)) < len(names):
            duplicate = next(name for name in names if names.count(name) > 1)
            raise InvalidArgument(
                f"outcomes: {duplicate!r} appears twice among the parameters, objectives and outcomes"
            )
        for name in self.outcome_ranges:
            validation.validate_member(name, self.outcome_names, "outcome_ranges", "outcome")
        for name in self.thresholds:
            validation.validate_member(name, self.objectives, "thresholds", "objective")
        if len(self.objectives) > 1:
            for name, field in _FIELDS.items():
                if field.metadata["is_single_objective"] and getattr(self, name) != field.default:
                    raise InvalidArgument(f"{name}: needs a study with one objective")
            if self.early_stopping is True:
                raise InvalidArgument("early_stopping: needs a study with one objective, or `max_step`")

    def _check_match(self) -> None:
        for name in self.match:
            if name in self.thresholds:
                validation.validate_positive(self.thresholds[name], f"thresholds.{name} (a distance)")
            if self.target is not None:
                validation.validate_finite(self.target, f"target (a distance from match.{name})", 0)
            if self.early_stopping:
                raise InvalidArgument(
                    "early_stopping: needs an objective to minimize or maximize, not `match`"
                )
            if self.policy in ("knowledge_gradient", "thompson"):
                raise InvalidArgument(
                    f"policy: {self.policy!r} needs an objective to minimize or maximize, not `match`"
                )

    def _check_constraints(self) -> None:
        for name, (low, high) in self.outcome_bounds.items():
            if low >= high:
                raise InvalidArgument(f"constraints: the bounds on {name!r} leave no range of values")

    def _check_model(self) -> None:
        self.model.check_space(self.space)
        if self.model.joint and len(self.outcome_names) > limits.JOINT_OUTCOMES:
            raise InvalidArgument(
                f"model.joint: takes at most {limits.JOINT_OUTCOMES} objectives and outcomes"
            )
        if self.policy in ("knowledge_gradient", "thompson") and len(self.objectives) > 1:
            raise InvalidArgument(f"policy: {self.policy!r} needs a study with one objective")
        if self.convergence and any(parameter.context for parameter in self.space.values()):
            raise InvalidArgument("convergence: a study with context parameters has no single optimum")

    def _check_cost(self) -> None:
        if self.cost in self.space and self.cost in self.outcome_names:
            raise InvalidArgument(f"cost: {self.cost!r} is a parameter; name an outcome, or 'duration'")
        if self.cost_budget is not None and not self.has_cost:
            raise InvalidArgument("cost_budget: needs `cost` or a parameter with fidelity=True")
        if self.fidelity and not self.fidelity.is_positive and not self.cost:
            raise InvalidArgument(
                f"cost: is required, because the values of the fidelity {self.fidelity.name!r} "
                "are not all numbers above zero"
            )
        if self.fidelity and self.early_stopping:
            raise InvalidArgument(
                f"early_stopping: cannot be combined with the fidelity parameter {self.fidelity.name!r}, "
                "because learning curves at different fidelities are not comparable"
            )

    @property
    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _FIELDS}

    @cached_property
    def objectives(self) -> dict[str, float]:
        """The sign of each objective: -1 if it is minimized, +1 if it is maximized or matched."""
        return dict.fromkeys(self.minimize, -1.0) | dict.fromkeys((*self.maximize, *sorted(self.match)), 1.0)

    @cached_property
    def objective(self) -> str:
        """The name of the first objective."""
        return next(iter(self.objectives))

    @cached_property
    def outcome_names(self) -> tuple[str, ...]:
        """The names of the objectives, followed by those of the other outcomes."""
        names = (*self.objectives, *self.outcomes)
        return (*names, self.cost) if self.cost and self.cost not in (*names, "duration") else names

    @cached_property
    def fidelity(self) -> Fidelity | None:
        return find_fidelity(self.space)

    @property
    def highest_fidelity(self) -> Params:
        """The fidelity parameter with its highest value; empty if the space has none."""
        return {self.fidelity.name: self.fidelity.bounds[1]} if self.fidelity else {}

    @property
    def has_cost(self) -> bool:
        return bool(self.cost or self.fidelity)

    @cached_property
    def _has_conditions(self) -> bool:
        return any(parameter.when for parameter in self.space.values())

    @cached_property
    def _parsed_constraints(self) -> list[Constraint]:
        return parse_constraints(self.constraints, self.space, self.outcome_names)

    @cached_property
    def parameter_constraints(self) -> list[Constraint]:
        """The constraints whose variables are all parameters."""
        return [c for c in self._parsed_constraints if self.space.keys() >= set(c.names)]

    @cached_property
    def outcome_bounds(self) -> dict[str, tuple[float, float]]:
        """The (low, high) interval of each constrained outcome, intersected over its constraints."""
        bounds: dict[str, tuple[float, float]] = {}
        for constraint in self._parsed_constraints:
            for name in (name for name in constraint.names if name not in self.space):
                low, high = constraint.get_interval()
                previous_low, previous_high = bounds.get(name, (low, high))
                bounds[name] = max(low, previous_low), min(high, previous_high)
        return bounds

    def compute_score(self, name: str, value: float) -> float:
        """Return the rank key of the outcome `name` at `value`, on which larger is better.

        It is `value` times its sign, or reflected at `match` so that it falls with the distance. A censored
        value has the worst score that it is compatible with, which may be −∞.
        """
        sign, peak = self.objectives.get(name, 1.0), self.match.get(name, math.inf)
        return min(min(sign * end, peak - (end - peak)) for end in self._get_interval(name, value))

    def compute_threshold_score(self, name: str, threshold: float) -> float:
        """Return the score that a `target` or an entry of `thresholds` requires of the objective `name`."""
        return self.match[name] - threshold if name in self.match else self.objectives[name] * threshold

    def _get_interval(self, name: str, value: float) -> tuple[float, float]:
        """Return the interval of a censored `value` within `outcome_ranges`, and else `value` twice."""
        (low, high), (minimum, maximum) = get_interval(value), self.outcome_ranges.get(name, (None, None))
        return (
            low if minimum is None else max(low, min(minimum, high)),
            high if maximum is None else min(high, max(maximum, low)),
        )

    def _satisfies_outcome_bounds(self, values: Mapping[str, float]) -> bool:
        return all(
            low <= end <= high
            for name, (low, high) in self.outcome_bounds.items()
            for end in self._get_interval(name, values.get(name, math.nan))
        )

    def can_suggest(self, params: Mapping[str, Any]) -> bool:
        """Return whether `params` is in the space and satisfies the parameter constraints."""
        return contains_point(self.space, params) and all(
            constraint.is_satisfied(params) for constraint in self.parameter_constraints
        )

    def is_feasible(self, params: Mapping[str, Any], values: Mapping[str, float]) -> bool:
        """Return whether a result's `params` and outcome `values` satisfy all constraints.

        `params` may miss a constraint by rounding, because users record rounded values.
        """
        if not self.constraints:
            return True
        params = {**self.previous, **params}
        return all(
            constraint.is_satisfied_before_rounding(params, self.space)
            for constraint in self.parameter_constraints
        ) and self._satisfies_outcome_bounds(values)

    def is_highest_fidelity(self, params: Mapping[str, Any]) -> bool:
        """Return whether `params` evaluates the real problem, as all do without a fidelity parameter."""
        return self.fidelity is None or self.fidelity.is_highest({**self.previous, **params})

    def compute_cost(
        self, params: Mapping[str, Any], values: Mapping[str, float], seconds: float | None
    ) -> float | None:
        """Return the cost of a finished trial; None if it is unknown, or not from 0 to `_MAX_COST`."""
        if self.cost:
            cost = values.get(self.cost) if self.cost in self.outcome_names else seconds
        else:
            cost = self.fidelity.get_rank({**self.previous, **params}) if self.fidelity else None
        return float(cost) if cost is not None and 0 <= cost <= _MAX_COST else None

    def format_cost_budget_reason(self) -> str:
        return f"the cost budget of {self.cost_budget:g} is used up"

    def migrate_params(self, params: Mapping[str, Any]) -> Params:
        """Convert `params` of an earlier definition to this space.

        Added parameters take their value from `previous`. Removed and inactive parameters are dropped.
        """
        merged = {**self.previous, **params}
        return {
            name: merged[name] for name, p in self.space.items() if name in merged and p.is_active(merged)
        }

    def validate_point(self, params: object, field: str = "params") -> Params:
        """Return a user's `params` in canonical form. Parameters that are in `previous` may be omitted."""
        point = validate_partial_point(self.space, params, field)
        if len(point) == len(self.space) and not self._has_conditions:
            return point
        return check_active_parameters(self.space, self.migrate_params(point) | point, field)


_FIELDS = {field.name: field for field in dataclasses.fields(Definition)}


def validate_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Validate each setting independently of the others, and drop those that are `None`."""
    for name in settings:
        validation.validate_member(name, _FIELDS, "study", "setting")
    return {
        name: _FIELDS[name].metadata["validate"](value, name)
        for name, value in settings.items()
        if value is not None
    }
