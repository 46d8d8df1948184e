"""Raw gRPC and HTTP calls to a test server, without the SDK's validation or retries."""

import sqlite3
from contextlib import closing

import grpc
import httpx

from asktell.serialization import SERVICE

GRPC_STATUS_BY_HTTP_STATUS = {
    200: "OK",
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    409: "FAILED_PRECONDITION",
    410: "OUT_OF_RANGE",
    503: "UNAVAILABLE",
}


class RawClient:
    """`call_grpc` and `call_http` both return the gRPC status name and the response bytes."""

    def __init__(self, server, timeout_seconds=60):
        self.timeout_seconds = timeout_seconds
        options = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]
        self.channel = grpc.insecure_channel(f"127.0.0.1:{server.port}", options)
        self.http = httpx.Client(base_url=server.urls["http"], timeout=timeout_seconds, trust_env=False)

    def call_grpc(self, method, body, token=None):
        stub = self.channel.unary_unary(f"/{SERVICE.full_name}/{method}")
        try:
            return "OK", stub(body, self.timeout_seconds, list(build_auth_headers(token).items()))
        except grpc.RpcError as error:
            return error.code().name, error.details().encode()

    def call_http(self, method, body, token=None):
        headers = {"content-type": "application/json"} | build_auth_headers(token)
        try:
            response = self.http.post(f"/v1/{method}", content=body, headers=headers)
        except httpx.TimeoutException:
            return "DEADLINE_EXCEEDED", b""
        return GRPC_STATUS_BY_HTTP_STATUS.get(response.status_code, "UNKNOWN"), response.content

    def close(self):
        self.channel.close()
        self.http.close()


def build_auth_headers(token):
    return {"authorization": f"Bearer {token}"} if token else {}


def dump_database(sqlite_path):
    with closing(sqlite3.connect(sqlite_path)) as connection:
        return list(connection.iterdump())
