"""Conversions between domain values and protobuf messages, shared by the client and the server."""

from google.protobuf import message_factory
from google.protobuf.message import Message

from asktell.v1 import asktell_pb2 as pb

SERVICE = pb.DESCRIPTOR.services_by_name["AskTell"]

RPCS: dict[str, tuple[type[Message], type[Message]]] = {
    method.name: (
        message_factory.GetMessageClass(method.input_type),
        message_factory.GetMessageClass(method.output_type),
    )
    for method in SERVICE.methods
}
"""The request and response classes of each RPC, by method name."""

__all__ = ["RPCS", "SERVICE", "pb"]
