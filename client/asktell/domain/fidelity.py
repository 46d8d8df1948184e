"""The fidelity parameter: its highest value is the real problem, and lower values approximate it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from asktell.domain.parameters import Choice, Levels, Parameter, Range
from asktell.domain.space import Space
from asktell.errors import InvalidArgument


@dataclass(frozen=True)
class Fidelity:
    name: str
    parameter: Parameter

    @cached_property
    def bounds(self) -> tuple[Any, Any]:
        """The lowest and the highest value."""
        if isinstance(self.parameter, Range) and self.parameter.size is None:
            return self.parameter.low, self.parameter.high
        return self.parameter.get_value(0), self.parameter.get_value((self.parameter.size or 1) - 1)

    @property
    def is_positive(self) -> bool:
        """Whether all values are numbers above zero, so that a cost can be proportional to them."""
        return self.parameter.is_numeric and self.bounds[0] > 0

    def get_rank(self, params: Mapping[str, Any]) -> float:
        """Return a number that increases with the fidelity of `params`; −1 for an unknown label."""
        value = params.get(self.name)
        if isinstance(self.parameter, Levels) and not self.parameter.is_numeric:
            return self.parameter.index.get(value, -1)
        return value if isinstance(value, int | float) else -1

    def is_highest(self, params: Mapping[str, Any]) -> bool:
        return self.get_rank(params) >= self.get_rank({self.name: self.bounds[1]})

    def find_highest(self, points: Sequence[Mapping[str, Any]]) -> list[int]:
        """Return the indices of the `points` at the highest fidelity, or else at the highest among them."""
        ranks = list(map(self.get_rank, points))
        min_rank = min(max(ranks, default=0), self.get_rank({self.name: self.bounds[1]}))
        return [index for index, rank in enumerate(ranks) if rank >= min_rank]


def find_fidelity(space: Space) -> Fidelity | None:
    """Return the fidelity parameter of `space`. Raise `InvalidArgument` if it is declared incorrectly."""
    if not (names := [name for name, parameter in space.items() if parameter.fidelity]):
        return None
    if len(names) > 1:
        raise InvalidArgument(f"space: only one parameter can have fidelity=True, got {names}")
    name, parameter = names[0], space[names[0]]
    field = f"space.{name}.fidelity"
    if isinstance(parameter, Choice):
        raise InvalidArgument(f"{field}: the values of a Choice are unordered; use an Ordinal")
    if parameter.context:
        raise InvalidArgument(f"{field}: cannot be combined with context=True")
    if parameter.when or any(name in other.parents for other in space.values()):
        raise InvalidArgument(f"{field}: a fidelity parameter cannot have a condition, or be part of one")
    if len(space) == 1:
        raise InvalidArgument(f"{field}: the space needs another parameter to optimize")
    return Fidelity(name, parameter)
