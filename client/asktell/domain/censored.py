"""A measurement that is known only as a bound."""

import math
from typing import Any, Self

from asktell.domain import validation
from asktell.errors import InvalidArgument

_BOUND_NAME_BY_SYMBOL = {"<": "upper", "≤": "upper", "＜": "upper", ">": "lower", "≥": "lower", "＞": "lower"}


class Censored(float):
    """A result below `upper` or above `lower`, such as a detection limit.

    In arithmetic and ordering it is its bound. It equals only the same bound on the same side, and is
    formatted as `<0.1` or `>99`.
    """

    __slots__ = ("side",)
    side: int
    """−1 if the value is below the bound, and +1 if it is above."""

    def __new__(cls, *, upper: float | None = None, lower: float | None = None) -> Self:
        if (upper is None) == (lower is None):
            raise InvalidArgument("Censored: give either `upper` or `lower`")
        name, bound, side = ("upper", upper, -1) if lower is None else ("lower", lower, 1)
        instance = super().__new__(cls, validation.validate_finite(bound, f"Censored.{name}"))
        instance.side = side
        return instance

    @property
    def upper(self) -> float | None:
        return float(self) if self.side < 0 else None

    @property
    def lower(self) -> float | None:
        return float(self) if self.side > 0 else None

    def get_arguments(self) -> dict[str, float]:
        """Return the keyword argument that constructs this value."""
        return {"upper" if self.side < 0 else "lower": float(self)}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Censored) and self.get_arguments() == other.get_arguments()

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((self.side, float(self)))

    def __getnewargs_ex__(self) -> tuple[tuple[Any, ...], dict[str, float]]:
        return (), self.get_arguments()

    def __format__(self, specification: str) -> str:
        return ("<" if self.side < 0 else ">") + format(float(self), specification)

    def __str__(self) -> str:
        return format(self)

    def __repr__(self) -> str:
        return f"Censored({'upper' if self.side < 0 else 'lower'}={float(self)!r})"


def get_side(value: object) -> int:
    """Return `Censored.side`, or 0 if `value` is not censored."""
    return value.side if isinstance(value, Censored) else 0


def get_interval(value: float) -> tuple[float, float]:
    """Return the lowest and the highest number that `value` is compatible with."""
    side, number = get_side(value), float(value)
    return -math.inf if side < 0 else number, math.inf if side > 0 else number


def split_bound(text: str) -> tuple[str, str]:
    """Split `<0.1` or `>=99` into the keyword of `Censored` and the number. Other text has the keyword ""."""
    if name := _BOUND_NAME_BY_SYMBOL.get((stripped := text.strip())[:1]):
        return name, stripped[1:].removeprefix("=").strip()
    return "", text
