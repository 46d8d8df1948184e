"""Rejects oversized repeated fields by length, before the handlers' validation reads every element."""

from typing import Any

from google.protobuf.message import Message

from asktell import limits
from asktell.errors import InvalidArgument
from asktell.serialization import pb

_MAX_UNCHECKED_BYTES = 2**20  # a request up to this size is fast to validate in full
_MAX_LENGTH_BY_FIELD = {
    "AddResultsRequest.results": limits.ADDED,
    "AskRequest.skip": limits.POOL_ROWS,
    "Column.values": limits.POOL_ROWS,
    "Definition.related": limits.RELATED_STUDIES * limits.RELATED_RESULTS,
    "Definition.space": limits.PARAMETERS,
    "Descriptors.columns": limits.DESCRIPTORS,
    "Descriptors.labels": limits.POOL_ROWS,
    "Pool.columns": limits.PARAMETERS,
    "PredictRequest.points": limits.POINTS,
}
_LEAF_MESSAGE_TYPES = (None, pb.Param.DESCRIPTOR, pb.Scalar.DESCRIPTOR)


def check_request_size(request: Message) -> None:
    if request.ByteSize() > _MAX_UNCHECKED_BYTES:
        _check_field_lengths(request)


def _check_field_lengths(message: Any) -> None:
    for field, value in message.ListFields():
        if isinstance(value, Message):
            _check_field_lengths(value)
        elif not isinstance(value, str | int | float):
            max_length = _MAX_LENGTH_BY_FIELD.get(f"{message.DESCRIPTOR.name}.{field.name}", limits.CHOICES)
            if len(value) > max_length:
                raise InvalidArgument(f"{field.name}: {len(value):,} items are more than the limit")
            if field.message_type not in _LEAF_MESSAGE_TYPES and hasattr(value, "add"):
                for item in value:
                    _check_field_lengths(item)
