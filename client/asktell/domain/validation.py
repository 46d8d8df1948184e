"""Validators of primitive values and collections.

A validator takes a `value` and the name of its `field`. It returns the value as a built-in Python type, or
raises `InvalidArgument` with a message that starts with `field`.
"""

import difflib
import itertools
import math
import numbers
import reprlib
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from asktell import limits
from asktell.errors import InvalidArgument

Scalar = float | int | bool | str | None
type Value = Scalar | tuple[Scalar, ...]
type Params = dict[str, Any]
type Validator[T] = Callable[[Any, str], T]

_format_truncated = reprlib.Repr(maxstring=80, maxother=80, maxlist=12, maxtuple=12, maxdict=12).repr


def make_type_error(field: str, expected: str, value: object) -> InvalidArgument:
    """Return the error for a `value` that does not match the description `expected`."""
    return InvalidArgument(f"{field}: expected {expected}, got {_format_truncated(value)}")


def unwrap_scalar(value: Any) -> Any:
    """Convert a NumPy scalar or one-element tensor to a Python scalar. Return any other `value` unchanged."""
    try:
        return value.item() if hasattr(value, "item") else value
    except ValueError, RuntimeError:
        return value


def validate_float(value: object, field: str) -> float:
    """Accept any real number, including NaN and the infinities."""
    if type(value) is float:
        return value
    number = unwrap_scalar(value)
    if isinstance(number, bool | complex) or not isinstance(number, numbers.Number):
        raise make_type_error(field, "a number", value)
    try:
        return float(number)  # type: ignore[arg-type]
    except OverflowError:
        raise make_type_error(field, "a number that fits a double", "a larger integer") from None


def validate_finite(value: object, field: str, low: float = -math.inf, high: float = math.inf) -> float:
    number = validate_float(value, field)
    if not math.isfinite(number):
        raise make_type_error(field, "a finite number", value)
    if not low <= number <= high:
        range_text = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise make_type_error(field, f"a number {range_text}", value)
    return number


def validate_positive(value: object, field: str) -> float:
    if (number := validate_finite(value, field)) <= 0:
        raise make_type_error(field, "a number above zero", value)
    return number


def validate_int(value: object, field: str, low: int = -limits.WHOLE, high: int = limits.WHOLE) -> int:
    """Accept an integer, or a float with an integer value, from `low` to `high` inclusive."""
    if not validate_finite(value, field).is_integer():
        raise make_type_error(field, "a whole number", value)
    if not low <= (number := int(unwrap_scalar(value))) <= high:
        raise make_type_error(field, f"a whole number from {low:,} to {high:,}", value)
    return number


def validate_lease(value: object, field: str) -> float:
    """Accept a lease duration in seconds, from 0.1 s to one year."""
    return validate_finite(value, field, 0.1, 365 * 86400)


def validate_bool(value: object, field: str) -> bool:
    if not isinstance(value := unwrap_scalar(value), bool):
        raise make_type_error(field, "true or false", value)
    return value


def validate_str(value: object, field: str, max_length: int = limits.TEXT) -> str:
    if not isinstance(value, str):
        raise make_type_error(field, "text", value)
    if len(value) > max_length:
        raise InvalidArgument(f"{field}: {len(value):,} characters are more than the limit of {max_length:,}")
    try:
        return value.encode().decode()  # also converts subclasses of str to str
    except UnicodeError:
        raise make_type_error(field, "valid Unicode", value) from None


def validate_name(value: object, field: str) -> str:
    """Accept a non-empty string of at most `MAX_NAME_LENGTH` characters."""
    if type(value) is str and value.isascii() and 0 < len(value) <= limits.NAME:
        return value  # fast path: a bulk import calls this once per cell
    if not (name := validate_str(value, field, limits.NAME)):
        raise make_type_error(field, "a name", value)
    return name


def validate_identifier(value: object, field: str) -> str:
    """Accept a printable name. Study, worker and request ids are database keys and appear in terminals."""
    if not (name := validate_name(value, field)).isprintable():
        raise make_type_error(field, "printable text", value)
    return name


def validate_scalar(value: object, field: str) -> Scalar:
    if type(value) is float and math.isfinite(value):
        return value  # fast path: a bulk import calls this once per cell
    value = unwrap_scalar(value)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return validate_str(value, field, limits.LABEL)
    if isinstance(value, int):
        return validate_int(value, field)
    if isinstance(value, float):
        return validate_finite(value, field)
    raise make_type_error(field, "a number, text, a boolean or None", value)


def validate_value(value: object, field: str) -> Value:
    """Accept a scalar or a tuple of scalars. A list becomes a tuple, since JSON and TOML have no tuples."""
    if isinstance(value, tuple | list):
        return tuple(validate_scalar(item, field) for item in validate_list(value, field, limits.TUPLE_ITEMS))
    return validate_scalar(value, field)


def validate_instance[T](value: object, field: str, cls: type[T]) -> T:
    if not isinstance(value, cls):
        raise make_type_error(field, f"a {cls.__name__}", value)
    return value


def validate_list(value: object, field: str, max_length: int) -> list[Any]:
    """Accept an iterable of at most `max_length` items, other than a string, bytes or a mapping."""
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        raise make_type_error(field, "a list", value)
    items = list(itertools.islice(value, max_length + 1))
    if len(items) > max_length:
        raise InvalidArgument(f"{field}: more than the limit of {max_length:,} items")
    # Hash randomization changes a set's iteration order between processes.
    return sorted(items, key=repr) if isinstance(value, set | frozenset) else items


def validate_strings(
    value: object, field: str, max_length: int, validate_item: Validator[str] = validate_name
) -> tuple[str, ...]:
    """Accept one string, or a list of at most `max_length` strings."""
    items = validate_list([value] if isinstance(value, str) else value, field, max_length)
    return tuple(validate_item(item, field) for item in items)


def validate_pairs(value: object, field: str, max_length: int) -> list[tuple[Any, Any]]:
    """Accept a list of at most `max_length` (params, value) pairs. The pairs' elements are not validated."""
    pairs = validate_list(value, field, max_length)
    for index, pair in enumerate(pairs):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise make_type_error(f"{field}[{index}]", "a pair of parameters and value", pair)
    return pairs


def validate_mapping(
    value: object, field: str, validate_item: Validator[Any] = lambda item, _: item
) -> dict[str, Any]:
    """Accept a mapping whose keys are names and whose values pass `validate_item`."""
    if not isinstance(value, Mapping):
        raise make_type_error(field, "a mapping by name", value)
    if len(value) > limits.PARAMETERS:
        raise InvalidArgument(f"{field}: more than the limit of {limits.PARAMETERS:,} names")
    return {validate_name(key, field): validate_item(item, f"{field}.{key}") for key, item in value.items()}


def validate_params(value: object, field: str) -> Params:
    """Accept a mapping from names to scalars and tuples of scalars."""
    return validate_mapping(value, field, validate_value)


def validate_member(value: object, known: Collection[Any], field: str, kind: str = "name") -> None:
    """Reject a `value` that is not in `known`. The error suggests the closest match, if there is one."""
    if isinstance(value, Scalar | tuple) and value in known:
        return
    matches = difflib.get_close_matches(str(value), [k for k in known if isinstance(k, str)][:1000], 1)
    hint = f"did you mean {matches[0]!r}?" if matches else f"known: {_format_truncated(list(known))}"
    raise InvalidArgument(f"{field}: unknown {kind} {_format_truncated(value)}; {hint}")
