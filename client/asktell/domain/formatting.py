"""Formatting of values for display."""

from collections.abc import Mapping
from datetime import timedelta


def escape_control_characters(text: str) -> str:
    """Replace unprintable characters by backslash escapes, so that `text` cannot inject terminal codes."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def format_value(value: object) -> str:
    """Format a float with six significant digits, or with all its integer digits if it is below 1e12.

    Any other `value` is converted with `str` and escaped.
    """
    if not isinstance(value, float):
        return escape_control_characters(str(value))
    return f"{value:.0f}" if 1e5 <= abs(value) < 1e12 else f"{value:.6g}"


def format_named_values(values: Mapping[str, object]) -> str:
    """Format `values` as `a=1, b=2`."""
    return ", ".join(
        f"{escape_control_characters(name)}={format_value(value)}" for name, value in values.items()
    )


def format_duration(duration: timedelta) -> str:
    """Format `duration` in the largest unit that gives a count of at least 2, or else in seconds."""
    seconds = max(duration.total_seconds(), 0.0)
    for unit, unit_seconds in (("d", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * unit_seconds:
            return f"{seconds / unit_seconds:.0f} {unit}"
    return f"{seconds:.0f} s"
