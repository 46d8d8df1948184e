"""The expression tree of a constraint, and its evaluation on numbers or on arrays of numbers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

TOLERANCE = 1e-9
"""Relative to the magnitude of a comparison's terms. It admits 0.1 + 0.2 <= 0.3."""

type Predicate = Comparison | AtLeast
type Term = str | Call | Lookup | Predicate
"""A string is a numeric variable, which is 0 while it is inactive. A predicate is 1 or 0."""


@dataclass(frozen=True, eq=False)
class Sum:
    """`constant` + Σ coefficient × term."""

    coefficients: Mapping[Term, float]
    constant: float = 0.0


@dataclass(frozen=True, eq=False)
class Call:
    """A nonlinear operation. `function` is the name of a NumPy ufunc. Outside its domain it gives NaN."""

    function: str
    arguments: tuple[Sum, ...]


@dataclass(frozen=True, eq=False)
class Lookup:
    """The entry of `table` for the value of the parameter `name`, else `default`; 0 while it is inactive."""

    name: str
    table: Mapping[Any, float]
    default: float


@dataclass(frozen=True, eq=False)
class Comparison:
    """`low` <= Σ coefficient × term <= `high`. Either the bounds are equal, or one is infinite.

    If the sum is NaN, both the comparison and its negation are false.
    """

    coefficients: Mapping[Term, float]
    low: float
    high: float
    is_strict: bool = False

    @property
    def is_linear(self) -> bool:
        return all(isinstance(term, str) for term in self.coefficients)

    def negate(self) -> Predicate:
        below = replace(self, low=-math.inf, high=self.low, is_strict=not self.is_strict)
        above = replace(self, low=self.high, high=math.inf, is_strict=not self.is_strict)
        if self.low == self.high:
            return AtLeast(1, (below, above), negation=self)
        return above if self.low == -math.inf else below


@dataclass(frozen=True, eq=False)
class AtLeast:
    """True if `count` or more of `operands` are true. It represents `and`, `or` and limits on a count."""

    count: int
    operands: tuple[Predicate, ...]
    negation: Predicate | None = None
    """A simpler form of the negation, if there is one."""

    def negate(self) -> Predicate:
        count = len(self.operands) - self.count + 1
        return self.negation or AtLeast(count, tuple(operand.negate() for operand in self.operands))


def iter_names(node: Term | Sum) -> Iterator[str]:
    """Yield the name of each variable in `node`, with repetitions."""
    match node:
        case str():
            yield node
        case Lookup():
            yield node.name
        case Call(arguments=children) | AtLeast(operands=children):
            for child in children:
                yield from iter_names(child)
        case Sum() | Comparison():
            for term in node.coefficients:
                yield from iter_names(term)


class Evaluator(ABC):
    """Evaluates a tree. A subclass supplies the leaves and the functions, for floats or for arrays."""

    @abstractmethod
    def get_variable(self, name: str) -> Any: ...

    @abstractmethod
    def get_entry(self, lookup: Lookup) -> Any: ...

    @abstractmethod
    def apply_function(self, function: str, arguments: list[Any]) -> Any:
        """Return NaN where an argument is NaN or the result is not finite."""

    def evaluate(self, node: Term | Sum) -> Any:
        match node:
            case str():
                return self.get_variable(node)
            case Lookup():
                return self.get_entry(node)
            case Call():
                return self.apply_function(node.function, list(map(self.evaluate, node.arguments)))
            case Sum():
                return sum(self._evaluate_terms(node), node.constant)
            case AtLeast():
                return sum(map(self.evaluate, node.operands)) >= node.count
            case Comparison():
                terms = self._evaluate_terms(node)
                total, magnitude = sum(terms), sum(map(abs, terms))
                if node.is_strict:
                    slack = TOLERANCE * magnitude
                    return (node.low + slack < total) & (total < node.high - slack)
                slack = self.compute_slack(node, magnitude)
                return (node.low - slack <= total) & (total <= node.high + slack) & (magnitude < math.inf)

    def compute_slack(self, comparison: Comparison, magnitude: Any) -> Any:
        """Return by how much `comparison` may be missed. `magnitude` sums its terms' absolute values."""
        return TOLERANCE * magnitude

    def _evaluate_terms(self, node: Sum | Comparison) -> list[Any]:
        return [coefficient * self.evaluate(term) for term, coefficient in node.coefficients.items()]


_SCALAR_FUNCTIONS: dict[str, Any] = {
    "multiply": lambda left, right: left * right,
    "divide": lambda left, right: left / right,
    "power": math.pow,
    "abs": abs,
    "sqrt": math.sqrt,
    "exp": math.exp,
    "log": math.log,
    "hypot": math.hypot,
    "minimum": min,
    "maximum": max,
}


class PointEvaluator(Evaluator):
    """Evaluates at one point, whose `params` omit the inactive parameters."""

    def __init__(self, params: Mapping[str, Any]) -> None:
        self.params = params

    def get_variable(self, name: str) -> float:
        value = self.params.get(name, 0.0)
        return value if isinstance(value, int | float) else math.nan  # a label of an earlier definition

    def get_entry(self, lookup: Lookup) -> float:
        return lookup.table.get(self.params[lookup.name], lookup.default) if lookup.name in self.params else 0

    def apply_function(self, function: str, arguments: list[float]) -> float:
        try:
            result = float(_SCALAR_FUNCTIONS[function](*arguments))
        except ArithmeticError, ValueError:
            return math.nan
        return result if math.isfinite(result) and not any(map(math.isnan, arguments)) else math.nan
