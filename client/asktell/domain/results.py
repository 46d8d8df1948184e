"""Validation of a trial's result against the study's definition."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from asktell.domain import validation
from asktell.domain.censored import Censored
from asktell.domain.definition import Definition
from asktell.domain.parameters import Range
from asktell.domain.records import Observation
from asktell.domain.validation import Params
from asktell.errors import InvalidArgument


@dataclass(slots=True)
class Result:
    values: dict[str, float] = field(default_factory=dict)
    noise: dict[str, float] = field(default_factory=dict)
    gradient: dict[str, float] = field(default_factory=dict)
    failed: bool = False


class ObjectiveOrder(Protocol):
    """The fields of a `Study` that give the items of a tuple their names."""

    objective_names: tuple[str, ...]
    is_order_ambiguous: bool


def list_declared_objectives(settings: Mapping[str, Any]) -> list[str]:
    """Return the objectives of valid `settings` in the order in which the caller wrote them."""
    groups = (value for key, value in settings.items() if key in ("minimize", "maximize", "match"))
    return [*([group] if isinstance(group, str) else group) for group in groups if group is not None]


def key_by_objective(study: ObjectiveOrder, value: Any, field: str) -> Any:
    """Return a tuple, list, vector or `Censored` as a dict by objective, and any other `value` unchanged."""
    names = study.objective_names
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return value._asdict()
    if isinstance(value, Censored):
        value = [value]
    elif len(names) > 1 and getattr(value, "ndim", 0) == 1:
        value = value.tolist()
    elif not (len(names) > 1 and isinstance(value, tuple | list)):
        return value
    if len(value) != len(names):
        raise validation.make_type_error(field, f"a number for each of {list(names)}", value)
    if study.is_order_ambiguous:
        raise InvalidArgument(
            f"{field}: a tuple has the order {list(names)}, but `client.study` got the objectives in another "
            "order; declare them in this order, or give the numbers by name"
        )
    return dict(zip(names, value, strict=True))


def validate_result(
    definition: Definition,
    params: Params,
    value: float | Mapping[str, float] | None,
    noise: float | Mapping[str, float] | None = None,
    gradient: Mapping[str, float] | None = None,
    failed: bool = False,
    stored_names: Collection[str] = (),
) -> Result:
    """Return the result of a tell at `params`. A non-finite objective value marks it as failed.

    `stored_names` are the outcomes and extra metrics that the trial already has.
    """
    objectives = definition.objectives
    if isinstance(value, float) and len(objectives) > 1 and not math.isfinite(value):
        value = dict.fromkeys(objectives, value)
    values = _key_by_outcome(definition, value)
    check_outcome_names(definition, values, stored_names)
    if failed or not all(math.isfinite(values[name]) for name in objectives if name in values):
        return Result(values, failed=True)  # `noise` and `gradient` are dropped: they are often NaN too
    is_ambiguous = isinstance(value, float) and len(objectives) > 1 and not definition.model.joint
    if is_ambiguous or values.keys().isdisjoint(definition.outcome_names):
        raise InvalidArgument(f"value: needs a number for each of {list(objectives)}, got {value}")
    if isinstance(noise, float) and len(objectives) > 1:
        raise InvalidArgument("noise: with several objectives, give it by name")
    noise_by_outcome = _key_by_outcome(definition, noise)
    for name, standard_deviation in noise_by_outcome.items():
        validation.validate_member(name, definition.outcome_names, "noise", "outcome")
        validation.validate_finite(standard_deviation, f"noise.{name}", 0)
    return Result(
        values, noise_by_outcome, _validate_gradient(definition, params, gradient) if gradient else {}
    )


def check_outcome_names(
    definition: Definition, values: Mapping[str, Any], stored_names: Collection[str]
) -> None:
    """Reject a new undeclared name, which may be misspelt, unless `values` has every declared outcome."""
    if not (extra_names := [name for name in values if name not in definition.outcome_names]):
        return
    validation.validate_mapping(values, "value")
    if not values.keys() >= set(definition.outcome_names):
        for name in extra_names:
            if name not in stored_names:
                validation.validate_member(name, definition.outcome_names, "value", "outcome")


def merge_results(stored: Result, addition: Result) -> Result | None:
    """Return the union of two results of one trial, or None if `addition` fails or contradicts `stored`."""
    pairs = (
        (stored.values, addition.values),
        (stored.noise, addition.noise),
        (stored.gradient, addition.gradient),
    )
    # Values are compared by `repr`, because NaN != NaN.
    if addition.failed or any(
        repr(old[name]) != repr(new[name]) for old, new in pairs for name in old.keys() & new
    ):
        return None
    values, noise, gradient = (old | new for old, new in pairs)
    validation.validate_mapping(values, "value")
    return Result(values, noise, gradient)


def list_extra_metrics(definition: Definition, trials: Iterable[Observation]) -> list[str]:
    """Return the sorted names of the values of `trials` that `definition` does not declare."""
    return sorted({*trial.values for trial in trials}.difference(definition.outcome_names))


def _key_by_outcome(definition: Definition, value: float | Mapping[str, float] | None) -> dict[str, float]:
    """Return `value` as a dict that starts with `outcome_names`. A number belongs to the first objective."""
    if not isinstance(value, Mapping):
        return {} if value is None else {definition.objective: value}
    return {name: value[name] for name in definition.outcome_names if name in value} | dict(value)


def _validate_gradient(
    definition: Definition, params: Params, gradient: Mapping[str, float]
) -> dict[str, float]:
    if definition.model.kernel == "matern12":
        raise InvalidArgument("gradient: the kernel 'matern12' has no derivative")
    for name in gradient:
        validation.validate_member(name, params, "gradient", "parameter")
        if name in definition.space and not isinstance(definition.space[name], Range):
            raise InvalidArgument(f"gradient.{name}: a choice or an ordinal has no derivative")
    return {
        name: validation.validate_finite(gradient[name], f"gradient.{name}")
        for name in params
        if name in gradient
    }
