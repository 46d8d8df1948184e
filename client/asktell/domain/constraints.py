"""A study's constraints, and the test of one point against them."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

from asktell.domain.expression_parser import ExpressionParser
from asktell.domain.expressions import (
    TOLERANCE,
    AtLeast,
    Comparison,
    PointEvaluator,
    Predicate,
    iter_names,
)
from asktell.domain.space import Space
from asktell.errors import InvalidArgument

_MAX_ROUNDING_ERROR = 0.01  # relative to the magnitude of a comparison's terms


@dataclass(frozen=True)
class Constraint:
    """One of the predicates that `text` joins with `and`, or with a chain such as `1 <= a <= 2`."""

    predicate: Predicate
    text: str

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The parameters or outcomes that `predicate` depends on."""
        return tuple(dict.fromkeys(iter_names(self.predicate)))

    @property
    def is_equality(self) -> bool:
        return isinstance(self.predicate, Comparison) and self.predicate.low == self.predicate.high

    def is_satisfied(self, params: Mapping[str, Any]) -> bool:
        return bool(PointEvaluator(params).evaluate(self.predicate))

    def is_satisfied_before_rounding(self, params: Mapping[str, Any], space: Space) -> bool:
        """Return whether the recorded `params` satisfy the constraint, or miss it only by rounding."""
        return bool(_RoundedPointEvaluator(params, space, self).evaluate(self.predicate))

    def get_interval(self) -> tuple[float, float]:
        """Return the (low, high) bounds of a constraint on an outcome."""
        predicate = self.predicate
        if (
            not isinstance(predicate, Comparison)
            or not predicate.is_linear
            or predicate.is_strict
            or len(self.names) > 1
        ):
            raise InvalidArgument(
                f"constraints: an outcome must be the only variable in {self.text[:200]!r}, and be compared "
                "with a number by <= or >="
            )
        (coefficient,) = predicate.coefficients.values()
        low, high = sorted((predicate.low / coefficient, predicate.high / coefficient))
        return low, high


def parse_constraints(
    texts: Iterable[str], space: Space, outcome_names: Collection[str] = ()
) -> list[Constraint]:
    parser = ExpressionParser(space, outcome_names)
    return [Constraint(part, text) for text in texts for part in _split(parser.parse_predicate(text))]


def _split(predicate: Predicate) -> Iterator[Predicate]:
    """Yield the operands of nested conjunctions."""
    if isinstance(predicate, AtLeast) and predicate.count == len(predicate.operands):
        for operand in predicate.operands:
            yield from _split(operand)
    else:
        yield predicate


class _RoundedPointEvaluator(PointEvaluator):
    """Allows each continuous value an error of half a unit in its last recorded digit."""

    def __init__(self, params: Mapping[str, Any], space: Space, constraint: Constraint) -> None:
        super().__init__(params)
        self._space, self._constraint = space, constraint

    def evaluate(self, node: Any) -> Any:
        if isinstance(node, Comparison) and (result := PointEvaluator(self.params).evaluate(node)):
            return result  # the common case needs no estimate of the rounding errors
        return super().evaluate(node)

    def compute_slack(self, comparison: Comparison, magnitude: float) -> float:
        if comparison is self._constraint.predicate and self._constraint.is_equality and comparison.is_linear:
            return _MAX_ROUNDING_ERROR * magnitude  # the fractions of a mixture, also on a grid
        errors, slack = self._estimate_errors(set(iter_names(comparison))), 0.0
        for term, coefficient in comparison.coefficients.items():
            params = {name: self.params[name] for name in iter_names(term) if name in self.params}
            value = PointEvaluator(params).evaluate(term)
            for name in params.keys() & errors.keys():
                shifted = PointEvaluator(params | {name: params[name] + errors[name]}).evaluate(term)
                slack += abs(coefficient * (shifted - value)) if math.isfinite(shifted) else 0.0
        # The errors cannot all be at their limit, so 0.5 + 0.6 is not a rounded 1.
        return max(min(0.999 * slack, _MAX_ROUNDING_ERROR * magnitude), TOLERANCE * magnitude)

    def _estimate_errors(self, names: set[str]) -> dict[str, float]:
        """The values may have been rounded to equally many decimals or significant digits."""
        numbers = {
            name: Decimal(repr(value)).normalize()
            for name in names
            if isinstance(value := self.params.get(name), float)
            and value
            and not (self._space[name].size and value in self._space[name])
        }
        digit_counts = {name: len(number.as_tuple().digits) for name, number in numbers.items()}
        exponents = [numbers[name].adjusted() + 1 - count for name, count in digit_counts.items()]
        return {
            name: 0.5
            * 10.0 ** min(0, max(min(exponents), number.adjusted() + 1 - max(digit_counts.values())))
            for name, number in numbers.items()
        }
