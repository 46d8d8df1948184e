"""JSON encoding of protobuf messages for the HTTP API.

It differs from protobuf's canonical JSON mapping in three ways: a repeated `Param` is an object, a `Scalar`
is a JSON primitive or array, and a 64-bit integer is a number. Those are at most 2^53, so a double is exact.
"""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from asktell import limits
from asktell.domain import validation
from asktell.errors import InvalidArgument
from asktell.serialization import pb
from asktell.serialization.scalars import read_params, read_scalar, write_params, write_scalars


def dumps(message: Message) -> bytes:
    return json.dumps(_encode_value(message), allow_nan=False).encode() + b"\n"


def loads(body: bytes, message_type: type[Message]) -> Message:
    try:
        data = json.loads(body or b"{}", object_pairs_hook=_reject_duplicate_keys)
    except RecursionError:
        raise InvalidArgument("request: the JSON is nested too deeply") from None
    except ValueError as error:
        raise InvalidArgument(f"request: not valid JSON: {error}") from None
    message = message_type()
    _decode_message(message, data, "")
    return message


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("duplicate key in an object")
    return members


def _is_map(field: Any) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def _encode_value(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if isinstance(value, pb.Scalar):
        return _encode_value(read_scalar(value))
    if not isinstance(value, Message):
        return value
    return {
        field.name: _encode_field(field, getattr(value, field.name))
        for field in value.DESCRIPTOR.fields
        if not field.has_presence or value.HasField(field.name)
    }


def _encode_field(field: Any, value: Any) -> Any:
    if field.message_type is pb.Param.DESCRIPTOR:
        return {name: _encode_value(item) for name, item in read_params(value).items()}
    if _is_map(field):
        return {name: _encode_value(value[name]) for name in sorted(value)}
    return [_encode_value(item) for item in value] if hasattr(value, "append") else _encode_value(value)


def _decode_message(message: Message, data: object, path: str) -> None:
    if not isinstance(data, dict):
        raise validation.make_type_error(path or "request", "an object", data)
    descriptor = message.DESCRIPTOR
    for name, value in data.items():
        validation.validate_str(name, path or "request", limits.NAME)
        field = descriptor.fields_by_name.get(name) or descriptor.fields_by_camelcase_name.get(name)
        if field is None:
            validation.validate_member(name, list(descriptor.fields_by_name), path or "request", "field")
        elif value is not None:
            _decode_field(message, field, value, f"{path}.{name}" if path else name)


def _decode_field(message: Message, field: Any, value: Any, path: str) -> None:
    destination = getattr(message, field.name)
    if field.message_type is pb.Param.DESCRIPTOR:
        write_params(destination, validation.validate_mapping(value, path, _decode_scalar))
    elif _is_map(field):
        value_field = field.message_type.fields_by_name["value"]
        for name, item in validation.validate_mapping(value, path).items():
            if value_field.message_type:
                _decode_message(destination[name], item, f"{path}.{name}")
            else:
                destination[name] = _DECODERS_BY_CPP_TYPE[value_field.cpp_type](item, f"{path}.{name}")
    elif hasattr(destination, "append"):
        # MATLAB and R serialize a one-element list as its element.
        items = value if isinstance(value, list) else [value]
        for index, item in enumerate(validation.validate_list(items, path, limits.ADDED)):
            _append_item(destination, field, item, f"{path}[{index}]")
    elif field.message_type:
        destination.SetInParent()
        _decode_message(destination, value, path)
    else:
        setattr(message, field.name, _DECODERS_BY_CPP_TYPE[field.cpp_type](value, path))


def _append_item(destination: Any, field: Any, item: object, path: str) -> None:
    if field.message_type is pb.Scalar.DESCRIPTOR:
        write_scalars(destination, [_decode_scalar(item, path)])
    elif field.message_type:
        _decode_message(destination.add(), item, path)
    else:
        destination.append(_DECODERS_BY_CPP_TYPE[field.cpp_type](item, path))


def _decode_scalar(value: object, path: str) -> validation.Value:
    if isinstance(value, list):
        return validation.validate_value([_convert_large_integer(item, path) for item in value], path)
    return validation.validate_scalar(_convert_large_integer(value, path), path)


def _convert_large_integer(value: object, path: str) -> object:
    # JavaScript serializes 1e20 without an exponent.
    if isinstance(value, int) and abs(value) > limits.WHOLE:
        return validation.validate_float(value, path)
    return value


def _unquote_number(value: object) -> object:
    """Return the number in a string `value`, else `value`. Strict JSON must quote "NaN" and "Infinity"."""
    with suppress(ValueError, RecursionError):
        return json.loads(value) if isinstance(value, str) else value
    return value


def _decode_float(value: object, path: str) -> float:
    return validation.validate_float(_unquote_number(value), path)


def _create_int_decoder(minimum: int, maximum: int) -> Callable[[object, str], int]:
    return lambda value, path: validation.validate_int(_unquote_number(value), path, minimum, maximum)


_DECODERS_BY_CPP_TYPE: dict[int, Callable[[Any, str], object]] = {
    FieldDescriptor.CPPTYPE_DOUBLE: _decode_float,
    FieldDescriptor.CPPTYPE_INT32: _create_int_decoder(-(2**31), 2**31 - 1),
    FieldDescriptor.CPPTYPE_UINT32: _create_int_decoder(0, 2**32 - 1),
    FieldDescriptor.CPPTYPE_INT64: _create_int_decoder(-limits.WHOLE, limits.WHOLE),
    FieldDescriptor.CPPTYPE_UINT64: _create_int_decoder(0, limits.WHOLE),
    FieldDescriptor.CPPTYPE_BOOL: validation.validate_bool,
    FieldDescriptor.CPPTYPE_STRING: validation.validate_str,
}
