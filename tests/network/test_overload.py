"""Rejection of calls beyond `limits.CALLS`."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import httpx
import pytest

import asktell
from asktell import limits
from asktell.serialization import pb
from asktell.transport.channels import GrpcChannel
from asktell_server.service import Service
from asktell_server.transport import http_api, http_server
from asktell_server.transport.auth import AuthorizedService
from asktell_server.transport.grpc_server import GrpcServer
from tests.harness import wait_until


def start_grpc_server(service, stack):
    """Return a function that calls Hello, and returns False if the server is unavailable."""
    server = GrpcServer(service, "127.0.0.1", 0)
    stack.callback(server.stop, 1)
    channel = stack.enter_context(closing(GrpcChannel(server.url, None)))

    def try_hello():
        try:
            return bool(channel.call("Hello", pb.HelloRequest(), 30))
        except asktell.Unavailable:
            return False

    return try_hello


def start_http_server(service, stack):
    server = http_server.HttpServer(
        http_server.create_application(http_api.create_routes(service)), "127.0.0.1", 0
    )
    stack.callback(server.stop, 1)
    client = stack.enter_context(httpx.Client(base_url=server.url, timeout=30, trust_env=False))
    return lambda: {200: True, 503: False}[client.post("/v1/Hello", json={}).status_code]


@pytest.mark.parametrize("start_server", [start_grpc_server, start_http_server])
def test_call_above_concurrency_limit_is_rejected_and_retry_succeeds(start_server, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CALLS", 2)
    started_calls, resume_event = threading.Semaphore(0), threading.Event()
    with ExitStack() as stack:
        service = stack.enter_context(closing(Service(str(tmp_path / "studies.db"))))
        original_call = service.call

        def call_after_resume(*arguments):
            started_calls.release()
            resume_event.wait()
            return original_call(*arguments)

        monkeypatch.setattr(service, "call", call_after_resume)
        try_hello = start_server(AuthorizedService(service), stack)
        pool = stack.enter_context(ThreadPoolExecutor(2))
        stack.callback(resume_event.set)
        blocked_calls = [pool.submit(try_hello) for _ in range(2)]
        assert [started_calls.acquire(timeout=30) for _ in blocked_calls] == [True, True]
        assert not try_hello()
        resume_event.set()
        assert [future.result() for future in blocked_calls] == [True, True]
        wait_until(try_hello)
