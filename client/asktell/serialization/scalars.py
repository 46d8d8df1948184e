"""Type-preserving conversion of scalars and points to and from messages."""

from collections.abc import Iterable, Mapping
from typing import Any

from google.protobuf.message import Message

from asktell import limits
from asktell.domain import validation
from asktell.domain.validation import Params, Value
from asktell.errors import InvalidArgument

_FIELD_BY_TYPE = {float: "number", int: "integer", str: "text", bool: "flag"}


def write_scalars(repeated_field: Any, values: Iterable[Value]) -> None:
    for value in values:
        _write_value(repeated_field.add(), value)


def _write_value(message: Any, value: Any) -> None:
    if field := _FIELD_BY_TYPE.get(type(value)):
        setattr(message, field, value)
    elif value is not None:
        message.tuple.SetInParent()
        write_scalars(message.tuple.items, value)


def read_scalar(message: Any) -> Any:
    """Return the value of a `Scalar`, a `Param` or a `Tuple.Item`."""
    if (field := message.WhichOneof("value")) == "tuple":
        if (length := len(message.tuple.items)) > limits.TUPLE_ITEMS:
            raise InvalidArgument(f"tuple: {length:,} items are more than the limit of {limits.TUPLE_ITEMS}")
        return tuple(map(read_scalar, message.tuple.items))
    return getattr(message, field) if field else None


def write_params(repeated_field: Any, params: Mapping[str, Value]) -> None:
    for name, value in params.items():
        message = repeated_field.add()
        message.name = name
        _write_value(message, value)


def write_user_params(repeated_field: Any, params: object, field: str) -> None:
    write_params(repeated_field, validation.validate_params(params, field))


def read_params(messages: Any) -> Params:
    # Fast path: a nonzero `number` field must be the one that is set, so `WhichOneof` is skipped.
    params = {message.name: message.number or read_scalar(message) for message in messages[:]}
    if len(params) < len(messages):
        raise InvalidArgument("params: a name appears twice")
    return params


def get_optional_field(message: Message, field: str) -> Any:
    """Return the value of `field`, or `None` instead of protobuf's default value if it is unset."""
    return getattr(message, field) if message.HasField(field) else None
