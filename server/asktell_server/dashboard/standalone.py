"""The single-user dashboard server that `asktell dashboard` runs."""

import signal
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing

from asktell.client import Client
from asktell.errors import InvalidArgument
from asktell.transport.channels import is_loopback, is_remote, split_address
from asktell_server.dashboard.backends import Backend, LocalBackend, RemoteBackend
from asktell_server.dashboard.routes import create_routes
from asktell_server.service import Service
from asktell_server.transport import http_server
from asktell_server.transport.auth import AuthorizedService
from asktell_server.transport.peers import Peer, require_owner

_DEFAULT_PORT = 7118
_SHUTDOWN_TIMEOUT_SECONDS = 3.0


def serve_dashboard(
    client: Client, listen: str, allow_anonymous: bool, on_ready: Callable[[str], None]
) -> None:
    """Serve on the loopback address `listen` until SIGTERM or SIGINT. `on_ready` receives the URL."""
    host, port = split_address(listen, "listen", _DEFAULT_PORT)
    if not is_loopback(host):
        raise InvalidArgument(
            f"listen: {host!r} is not a loopback address; to share a dashboard, use `asktell serve --http`"
        )
    shutdown_event = threading.Event()
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, lambda *_: shutdown_event.set())
    with ExitStack() as exit_stack:
        backend: Backend
        authorize_peer: Callable[[Peer], None]
        if is_remote(target := client.connection.endpoint.target):
            backend = RemoteBackend(client.connection)
            authorize_peer = (lambda peer: None) if allow_anonymous else require_owner
        else:
            service = exit_stack.enter_context(closing(Service(target, background=True)))
            authorized_service = AuthorizedService(service, allow_anonymous=allow_anonymous)
            backend, authorize_peer = LocalBackend(authorized_service), authorized_service.authorize_peer
        application = http_server.create_application(create_routes(backend), authorize_peer=authorize_peer)
        server = http_server.HttpServer(application, host, port)
        exit_stack.callback(server.stop, _SHUTDOWN_TIMEOUT_SECONDS)
        on_ready(f"{server.url}/")
        while not shutdown_event.wait(1.0):
            pass
