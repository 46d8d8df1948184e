"""Channels to the service, in-process or over gRPC, and address parsing."""

import ipaddress
import os
import re
from typing import Any, Protocol
from urllib.parse import urlsplit

from google.protobuf.message import Message
lazy import grpc

from asktell import limits
from asktell.errors import InvalidArgument, Unavailable
from asktell.serialization import RPCS, SERVICE
lazy from asktell import embedded
lazy from asktell.serialization.status_codes import decode_error

DEFAULT_PORT = 7117
KEEPALIVE_MS = 15_000

# gRPC's default resolver, c-ares, cannot resolve names from system name services (mDNS, NIS, LDAP,
# NetBIOS). No channel option selects the resolver, and gRPC reads this variable once, on first use.
os.environ.setdefault("GRPC_DNS_RESOLVER", "native")

# gRPC reports TLS configuration errors as UNAVAILABLE. Each key is a substring of the status details.
_TLS_ERROR_MESSAGES = {
    "certificate has expired": "the server's TLS certificate has expired",
    "CERTIFICATE_VERIFY_FAILED": "the server's TLS certificate is not trusted; "
    "connect with a file from `asktell invite` on that server",
    "Hostname Verification": "the server's TLS certificate is for another host name",
    "is not in peer certificate": "the server's TLS certificate is for another host name",
    "WRONG_VERSION_NUMBER": "the server does not use TLS; restart it if its certificate is new, or use grpc://",
    "Failed to create security handshaker": "the connection file's certificate cannot be read",
    "Failed to create secure subchannel": "the connection file's certificate cannot be read",
}


class Channel(Protocol):
    def call(self, method: str, request: Message, timeout_seconds: float) -> Any:
        """Send `request` once, without retries. `Unavailable` means that the outcome is unknown."""

    def close(self) -> None: ...


def is_remote(target: str) -> bool:
    return target.startswith(("grpc://", "grpcs://"))


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def split_address(address: str, field: str, default_port: int = DEFAULT_PORT) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.path in ("", "/") and "@" not in address:
            return parts.hostname, default_port if parts.port is None else parts.port
    except ValueError:
        pass
    raise InvalidArgument(f"{field}: expected an address like host:{default_port}")


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def open_channel(target: str, token: str | None, certificate: str = "", server_name: str = "") -> Channel:
    if is_remote(target):
        return GrpcChannel(target, token, certificate, server_name)
    return embedded.EmbeddedChannel(target)


class GrpcChannel:
    """A channel to servers that share a database. After `Unavailable`, it fails over to the next server."""

    def __init__(self, target: str, token: str | None, certificate: str = "", server_name: str = "") -> None:
        scheme = target.partition("://")[0]
        addresses = [
            split_address(address.strip().removeprefix(f"{scheme}://"), "target")
            for address in target.split(",")
        ]
        self._uses_tls = scheme == "grpcs"
        if token and not re.fullmatch("[!-~]{1,1000}", token):
            raise InvalidArgument("token: expected one word of ASCII, as `asktell token create` prints it")
        if token and not self._uses_tls and not all(is_loopback(host) for host, _ in addresses):
            raise InvalidArgument("target: grpc:// would send the token in the clear; use grpcs://")
        self._channels = [
            _create_grpc_channel(host, port, self._uses_tls, certificate, server_name)
            for host, port in addresses
        ]
        self._stubs: dict[tuple[int, str], Any] = {}
        self._current_index = 0
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()

    def call(self, method: str, request: Message, timeout_seconds: float) -> Any:
        index = self._current_index
        if (stub := self._stubs.get((index, method))) is None:
            request_type, response_type = RPCS[method]
            path = f"/{SERVICE.full_name}/{method}"
            stub = self._channels[index].unary_unary(
                path, request_type.SerializeToString, response_type.FromString
            )
            self._stubs[index, method] = stub
        try:
            return stub(request, timeout=timeout_seconds, metadata=self._metadata)
        except grpc.RpcError as error:
            decoded_error = decode_error(error.code(), error.details() or "")
        if not isinstance(decoded_error, Unavailable):
            raise decoded_error
        details = str(decoded_error)
        self._current_index = (index + 1) % len(self._channels)
        explanation = next(
            (text for substring, text in _TLS_ERROR_MESSAGES.items() if substring in details), None
        )
        if explanation and method == "Hello" and len(self._channels) == 1:
            # Fatal only in the handshake. Later calls retry, since the server's certificate can be replaced.
            raise InvalidArgument(f"target: {explanation}")
        if not self._uses_tls and method == "Hello" and re.search("Socket closed|reset by peer", details):
            explanation = (
                "the server closed the connection; if it uses TLS, use its connection file or grpcs://"
            )
        raise Unavailable(explanation or details)

    def close(self) -> None:
        for channel in self._channels:
            channel.close()


def _create_grpc_channel(
    host: str, port: int, uses_tls: bool, certificate: str, server_name: str
) -> grpc.Channel:
    options: list[tuple[str, object]] = [
        ("grpc.max_receive_message_length", limits.MESSAGE),
        ("grpc.enable_http_proxy", not is_loopback(host)),
        ("grpc.use_local_subchannel_pool", 1),
        # Both features add overhead to every call, and `Connection` implements retries.
        ("grpc.enable_retries", 0),
        ("grpc.enable_channelz", 0),
        # The reconnect backoff must be much shorter than a lease.
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 500),
        # Keepalive pings detect a server that becomes unreachable during a call.
        ("grpc.keepalive_time_ms", KEEPALIVE_MS),
        ("grpc.http2.ping_timeout_ms", KEEPALIVE_MS),
        ("grpc.http2.max_pings_without_data", 0),
    ]
    address = join_address(host, port)
    if not uses_tls:
        return grpc.insecure_channel(address, options)
    if server_name:
        options.append(("grpc.ssl_target_name_override", server_name))
    return grpc.secure_channel(address, grpc.ssl_channel_credentials(certificate.encode() or None), options)
