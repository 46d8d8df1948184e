"""The in-process transport: a channel that calls a `Service` directly."""

from google.protobuf.message import Message

from asktell_server.service import Service


class EmbeddedChannel:
    def __init__(self, target: str) -> None:
        self._service = Service(target)

    def call(self, method: str, request: Message, timeout_seconds: float) -> Message:
        return self._service.call(method, request)

    def close(self) -> None:
        self._service.close()
