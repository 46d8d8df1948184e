"""The physical limits of an outcome."""

import math

from asktell.domain import validation
from asktell.errors import InvalidArgument


def validate_outcome_range(value: object, field: str) -> tuple[float | None, float | None]:
    """Return (low, high), with None for an open end. TOML has no None, so an infinity means the same."""
    if len(ends := validation.validate_list(value, field, 2)) != 2:
        raise validation.make_type_error(field, "a pair (low, high)", value)
    low, high = (
        None if end is None or end == open_end else validation.validate_finite(end, field)
        for end, open_end in zip(ends, (-math.inf, math.inf), strict=True)
    )
    if low is not None and high is not None and low >= high:
        raise InvalidArgument(f"{field}: low must be below high, got {low:g} and {high:g}")
    return low, high
