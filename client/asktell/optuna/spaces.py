"""Infers a search space from the trials of a define-by-run Optuna study."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial

from asktell.domain.parameters import Choice, Float, Int, Parameter

type Distributions = Mapping[str, BaseDistribution]
type ValueEncoder = Callable[[BaseDistribution, Any], Any]
"""Converts an Optuna parameter value to an asktell value."""

_MAX_PARENT_VALUE_COUNT = 100  # an integer parameter with more values is not inferred as a parent


def get_latest_distributions(trials: Sequence[FrozenTrial]) -> dict[str, BaseDistribution]:
    return {name: distribution for trial in trials for name, distribution in trial.distributions.items()}


def infer_space(
    distributions: Distributions, trials: Sequence[FrozenTrial], encode_value: ValueEncoder
) -> dict[str, Parameter]:
    """Return the parameters that occur in every trial, or conditionally on one other parameter's value."""
    trials_by_parameter = {
        name: [trial for trial in trials if name in trial.params] for name in distributions
    }
    space: dict[str, Parameter] = {}
    for name in sorted(distributions, key=lambda name: -len(trials_by_parameter[name])):
        if len(trials_by_parameter[name]) == len(trials):
            space[name] = convert_distribution(distributions[name], encode_value)
            continue
        for parent in space:
            if values := _find_activating_values(
                name,
                trials_by_parameter[name],
                parent,
                trials_by_parameter[parent],
                distributions,
                encode_value,
            ):
                space[name] = convert_distribution(distributions[name], encode_value, when={parent: values})
                break
    return {name: space[name] for name in distributions if name in space}


def _find_activating_values(
    name: str,
    trials_with_child: Sequence[FrozenTrial],
    parent: str,
    trials_with_parent: Sequence[FrozenTrial],
    distributions: Distributions,
    encode_value: ValueEncoder,
) -> list[Any]:
    """Return the values of `parent` under which `name` is active, or [] if `parent` does not determine it."""
    distribution = distributions[parent]
    if isinstance(distribution, FloatDistribution) or any(
        parent not in trial.params for trial in trials_with_child
    ):
        return []
    values = list(
        dict.fromkeys(encode_value(distribution, trial.params[parent]) for trial in trials_with_child)
    )
    inactive_values = {
        encode_value(distribution, trial.params[parent])
        for trial in trials_with_parent
        if name not in trial.params
    }
    if not values or not inactive_values or inactive_values.intersection(values):
        return []
    if not isinstance(distribution, IntDistribution):
        return values
    # An integer parent must act as a threshold, as in `for layer in range(layer_count)`.
    parent_values = range(distribution.low, distribution.high + 1, distribution.step)
    is_threshold = len(parent_values) <= _MAX_PARENT_VALUE_COUNT and max(inactive_values) < min(values)
    return [value for value in parent_values if value >= min(values)] if is_threshold else []


def convert_distribution(
    distribution: BaseDistribution, encode_value: ValueEncoder, **options: Any
) -> Parameter:
    if isinstance(distribution, CategoricalDistribution):
        return Choice(
            list(dict.fromkeys(encode_value(distribution, choice) for choice in distribution.choices)),
            **options,
        )
    assert isinstance(distribution, FloatDistribution | IntDistribution)
    if distribution.single():
        return Choice([distribution.low], **options)
    parameter_type: Any = Float if isinstance(distribution, FloatDistribution) else Int
    parameter: Parameter = parameter_type(
        distribution.low, distribution.high, distribution.log, distribution.step, **options
    )
    return parameter


def get_constraint_values(trial: FrozenTrial) -> dict[str, float]:
    """Return the trial's constraint values by outcome name. A value <= 0 is feasible."""
    named_values = getattr(trial, "constraints", None)  # before Optuna 5 they are a list
    pairs = (
        enumerate(trial.system_attrs.get("constraints") or ())
        if named_values is None
        else named_values.items()
    )
    return {f"constraint {name}".replace("`", "'"): value for name, value in pairs}
