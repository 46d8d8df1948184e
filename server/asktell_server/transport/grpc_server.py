"""The gRPC transport, with server reflection and a health check.

Unary RPCs are registered as client-streaming. The wire format is identical, and the handler can then reject
an unauthorized caller before it reads a request of up to `limits.MESSAGE`.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NoReturn
from urllib.parse import unquote

import grpc
from google.protobuf.message import DecodeError, Message
from grpc_health.v1 import health, health_pb2
from grpc_reflection.v1alpha import reflection, reflection_pb2

from asktell import limits
from asktell.errors import Error, InvalidArgument
from asktell.serialization import RPCS, SERVICE
from asktell.serialization.status_codes import STATUS_CODE_BY_ERROR
from asktell.transport.channels import KEEPALIVE_MS, join_address, split_address
from asktell_server.transport.auth import AuthorizedService, Unauthenticated, parse_bearer_token
from asktell_server.transport.certificates import Certificate
from asktell_server.transport.peers import Peer

_SERVER_OPTIONS = [
    ("grpc.so_reuseport", 0),  # otherwise a second server binds the same port without an error
    ("grpc.enable_channelz", 0),
    ("grpc.max_receive_message_length", limits.MESSAGE),
    ("grpc.http2.min_ping_interval_without_data_ms", KEEPALIVE_MS // 3),
]
_STATUS_CODES = STATUS_CODE_BY_ERROR | {Unauthenticated: grpc.StatusCode.UNAUTHENTICATED}
_MAX_ERROR_MESSAGE_BYTES = 2_000  # a message that exceeds the trailer size limit loses its status code


class GrpcServer:
    def __init__(
        self, service: AuthorizedService, host: str, port: int, certificate: Certificate | None = None
    ) -> None:
        self._service, self._host = service, host
        # Threads start on demand. The 256 beyond `MAX_PENDING_ASKS` stay available for tells and heartbeats.
        executor = ThreadPoolExecutor(limits.WAITING_ASKS + 256, "call")
        self._server = grpc.server(executor, options=_SERVER_OPTIONS, maximum_concurrent_rpcs=limits.CALLS)
        handlers_by_service = {
            SERVICE.full_name: {method: self._create_rpc_handler(method) for method in RPCS},
            health.SERVICE_NAME: {"Check": grpc.stream_unary_rpc_method_handler(self._check_health)},
            reflection.SERVICE_NAME: {"ServerReflectionInfo": self._create_reflection_handler()},
        }
        self._server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(*item) for item in handlers_by_service.items()]
        )
        address = join_address(host, port)
        try:
            if certificate:
                key_pair = certificate.key_path.read_bytes(), certificate.chain_path.read_bytes()
                self.port = self._server.add_secure_port(address, grpc.ssl_server_credentials([key_pair]))
            else:
                self.port = self._server.add_insecure_port(address)
        except RuntimeError:
            raise InvalidArgument(f"listen: cannot bind {address}; is it in use?") from None
        self.url = f"{'grpcs' if certificate else 'grpc'}://{join_address(host, self.port)}"
        self._server.start()

    def _create_rpc_handler(self, method: str) -> grpc.RpcMethodHandler[Any, Any]:
        request_type, response_type = RPCS[method]

        def handle_rpc(messages: Iterator[bytes], context: grpc.ServicerContext) -> Any:
            try:
                self._service.authorize_peer(self._get_peer(context))
                self._service.authorize_method(method, token := _get_token(context))
                return self._service.call(method, _read_request(request_type, messages), token)
            except Error as error:
                _abort_call(context, error)

        return grpc.stream_unary_rpc_method_handler(handle_rpc, None, response_type.SerializeToString)

    def _create_reflection_handler(self) -> grpc.RpcMethodHandler[Any, Any]:
        servicer = reflection.ReflectionServicer([SERVICE.full_name, health.SERVICE_NAME])

        def handle_reflection(requests: Iterator[Any], context: grpc.ServicerContext) -> Any:
            try:
                self._service.authorize_peer(self._get_peer(context))
                self._service.authenticate(_get_token(context))
            except Error as error:
                _abort_call(context, error)
            return servicer.ServerReflectionInfo(requests, context)

        return grpc.stream_stream_rpc_method_handler(
            handle_reflection,
            reflection_pb2.ServerReflectionRequest.FromString,
            reflection_pb2.ServerReflectionResponse.SerializeToString,
        )

    def _get_peer(self, context: grpc.ServicerContext) -> Peer:
        family, _, address = unquote(context.peer()).partition(":")
        # gRPC does not report the server's address, and binds `localhost` in both address families.
        localhost = "::1" if family == "ipv6" else "127.0.0.1"
        host = localhost if self._host == "localhost" else self._host
        return Peer(split_address(address, "peer"), (host, self.port))

    def _check_health(self, messages: Iterator[bytes], context: grpc.ServicerContext) -> Any:
        """Return the health status. The caller is not authenticated, so `messages` is not read."""
        status = "SERVING" if self._service.is_healthy() else "NOT_SERVING"
        return health_pb2.HealthCheckResponse(status=status).SerializeToString()

    def stop(self, timeout_seconds: float) -> None:
        """Stop accepting calls, and wait up to `timeout_seconds` for those in progress."""
        self._server.stop(timeout_seconds).wait()


def _get_token(context: grpc.ServicerContext) -> str | None:
    return parse_bearer_token(str(dict(context.invocation_metadata()).get("authorization", "")))


def _read_request(request_type: type[Message], messages: Iterator[bytes]) -> Message:
    try:
        return request_type.FromString(next(messages))
    except DecodeError, StopIteration:
        raise InvalidArgument(f"request: expected one {request_type.__name__}") from None


def _abort_call(context: grpc.ServicerContext, error: Error) -> NoReturn:
    message = str(error).encode()[:_MAX_ERROR_MESSAGE_BYTES].decode(errors="ignore")
    context.abort(_STATUS_CODES[type(error)], message)
