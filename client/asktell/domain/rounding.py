"""Rounds a suggested point to values that an operator can set, without violating its constraints."""

import math
import random
from collections.abc import Collection

from asktell.domain.definition import Definition
from asktell.domain.parameters import Float
from asktell.domain.validation import Params

_MIN_STEP_COUNT = 200  # across a parameter's range
_MAX_LOG_SPAN = 2.0  # leaves at least three significant digits on a logarithmic scale
_EXTRA_DECIMAL_COUNTS = (0,) * 16 + (1,) * 8 + (2,) * 8  # of each attempt to round coupled values


def compute_decimal_count(parameter: Float, value: float) -> int:
    """Return the fewest decimals that resolve the range of `parameter` near `value`; negative for tens."""
    span = parameter.high - parameter.low
    if parameter.log:
        span = value * min(math.log(parameter.high / parameter.low), _MAX_LOG_SPAN)
    return math.ceil(math.log10(_MIN_STEP_COUNT) - math.log10(span) - 1e-9)


def round_point(definition: Definition, params: Params, fixed_names: Collection[str]) -> Params:
    """Round the continuous values that are neither fixed nor at a bound, as far as the point stays valid."""
    decimal_counts = {
        name: compute_decimal_count(parameter, params[name])
        for name, parameter in definition.space.items()
        if isinstance(parameter, Float) and parameter.size is None and name not in fixed_names
        if name in params and parameter.low < params[name] < parameter.high
    }
    nearest = {name: round(params[name], count) + 0.0 for name, count in decimal_counts.items()}
    if definition.can_suggest(params | nearest):
        return params | nearest
    for name, value in nearest.items():
        if definition.can_suggest(params | {name: value}):
            params = params | {name: value}
    # Values that constraints tie together get a common number of decimals, and round up or down at random.
    coupled_names = [name for name, value in nearest.items() if params[name] != value]
    min_count, rng = max((decimal_counts[name] for name in coupled_names), default=0), random.Random(0)
    for count in (min_count + extra_count for extra_count in _EXTRA_DECIMAL_COUNTS):
        values = {
            name: round(params[name] + rng.uniform(-0.5, 0.5) * 10.0**-count, count) + 0.0
            for name in coupled_names
        }
        if definition.can_suggest(params | values):
            return params | values
    return params
