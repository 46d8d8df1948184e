"""Backends that execute the dashboard's RPCs, in this process or on a remote server."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol

from google.protobuf.message import Message

from asktell.transport.connection import Connection
from asktell_server.transport.auth import AuthorizedService


class Backend(Protocol):
    def call(self, method: str, request: Message, token: str | None) -> Any:
        """Execute the RPC `method` with the permissions of `token`."""

    def has_role(self, token: str | None, role: str) -> bool:
        """Return whether to offer `token` the forms of `role`. `call` authorizes their submission."""

    def list_token_digests(self) -> Iterable[str]:
        """Return the digests of the tokens that are valid for login."""


@dataclass(frozen=True)
class LocalBackend:
    """Calls a service in this process, which authenticates `token` against its database."""

    service: AuthorizedService

    def call(self, method: str, request: Message, token: str | None) -> Any:
        return self.service.call(method, request, token)

    def has_role(self, token: str | None, role: str) -> bool:
        return self.service.authenticate(token).has_role(role)

    def list_token_digests(self) -> Iterable[str]:
        return self.service.read_tokens()


@dataclass(frozen=True)
class RemoteBackend:
    """Forwards calls with the credentials of `connection`, so the HTTP server must authorize each peer."""

    connection: Connection

    def call(self, method: str, request: Message, token: str | None) -> Any:
        return self.connection.call(method, request)

    def has_role(self, token: str | None, role: str) -> bool:
        return True  # the role of the connection's token is known only to the remote server

    def list_token_digests(self) -> Iterable[str]:
        return ()
