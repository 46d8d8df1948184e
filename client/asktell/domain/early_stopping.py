"""The setting of early stopping by successive halving, and the steps at which it compares trials."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property

from asktell.domain import validation

_FIRST_RUNG_FRACTION = 0.05  # of `max_step`
_RUNG_RATIO = 2**0.5
_RUNG_COUNT = 8


@dataclass(frozen=True)
class EarlyStopping:
    """Stop trials by successive halving. `max_step` is the last step that a complete trial reports."""

    max_step: float

    @cached_property
    def rung_bounds(self) -> list[float]:
        """A trial's value at rung k is its first report from `rung_bounds[k]` to before the next bound."""
        first_step = _FIRST_RUNG_FRACTION * self.max_step
        # The factor keeps a rounding error from moving a bound past a whole step.
        return [first_step * _RUNG_RATIO**index * (1 - 1e-9) for index in range(_RUNG_COUNT + 1)]

    def find_rung(self, step: float) -> int | None:
        """Return the index of the rung that contains `step`, or None before the first and after the last."""
        index = bisect_right(self.rung_bounds, step) - 1
        return index if 0 <= index < _RUNG_COUNT else None


def validate_early_stopping(value: object, field: str) -> bool | EarlyStopping:
    if isinstance(value, EarlyStopping):
        return EarlyStopping(validation.validate_positive(value.max_step, f"{field}.max_step"))
    return validation.validate_bool(value, field)
