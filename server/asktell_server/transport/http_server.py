"""The HTTP server, with middleware that rejects cross-site requests and unauthorized peers."""

import re
import socket
import threading
from collections.abc import Callable, Sequence
from http import HTTPStatus
from urllib.parse import quote

import anyio.to_thread
import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.body_limit import MAX_BODY_SIZE_SCOPE_KEY
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from asktell import errors
from asktell.transport.channels import is_loopback, join_address, split_address
from asktell_server.transport.auth import Unauthenticated
from asktell_server.transport.certificates import Certificate
from asktell_server.transport.peers import Peer, require_owner

HEALTH_PATH = "/health"
"""The only path that is exempt from `authorize_peer`."""

HTTP_STATUS_CODES: dict[type[Exception], int] = {
    errors.InvalidArgument: 400,
    Unauthenticated: 401,
    errors.PermissionDenied: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.StudyFinished: 410,
    errors.Unavailable: 503,
    errors.Error: 500,
}


def create_application(
    routes: Sequence[BaseRoute],
    is_public: bool = False,
    authorize_peer: Callable[[Peer], None] = require_owner,
) -> Starlette:
    """Return the ASGI app. Unless `is_public`, which implies tokens, the Host header must be loopback."""
    app = Starlette(
        routes=[*routes, Route("/{path:path}/", _remove_trailing_slash, methods=["GET", "POST"])],
        middleware=[
            Middleware(_AccessControlMiddleware, is_public, authorize_peer),
            Middleware(_BodyLimitResponseMiddleware),
        ],
        exception_handlers=dict.fromkeys(
            [errors.Error, HTTPException, ClientDisconnect], _create_error_response
        ),
    )
    app.router.redirect_slashes = False  # its absolute URLs omit a proxy's port and path prefix
    return app


def get_peer(scope: Scope) -> Peer:
    # A socket that the client has already reset has no address.
    return Peer(scope["client"] or ("", 0), scope["server"])


async def _remove_trailing_slash(request: Request) -> Response:
    segment = quote(request.path_params["path"].rpartition("/")[2])
    return RedirectResponse(f"../{segment}?{request.url.query}".removesuffix("?"))


def _create_error_response(request: Request | None, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        name = HTTPStatus(error.status_code).phrase.replace(" ", "")
        return JSONResponse({"error": name, "message": error.detail}, error.status_code, error.headers)
    status_code = HTTP_STATUS_CODES.get(type(error), 400)
    headers = {"WWW-Authenticate": "Bearer"} if status_code == 401 else None
    return JSONResponse({"error": type(error).__name__, "message": str(error)}, status_code, headers)


class _BodyLimitResponseMiddleware:
    """Replaces Starlette's plain-text response to a body over a route's `max_body_size`."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_replaced = False

        async def send_or_replace(message: Message) -> None:
            nonlocal is_replaced
            if message.get("status") == HTTPStatus.CONTENT_TOO_LARGE:
                is_replaced = True
                detail = f"request: larger than the limit of {scope[MAX_BODY_SIZE_SCOPE_KEY] >> 20} MiB"
                response = _create_error_response(None, HTTPException(message["status"], detail))
                await response(scope, receive, send)
            elif not is_replaced:
                await send(message)

        await self._app(scope, receive, send_or_replace)


class _AccessControlMiddleware:
    """Rejects cross-site requests and peers that fail `authorize_peer`, before routing."""

    def __init__(self, app: ASGIApp, is_public: bool, authorize_peer: Callable[[Peer], None]) -> None:
        self._app, self._is_public, self._authorize_peer = app, is_public, authorize_peer

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        try:
            self._check_origin(scope["method"], Headers(scope=scope))
            if scope["path"] != HEALTH_PATH:
                await anyio.to_thread.run_sync(self._authorize_peer, get_peer(scope))
        except errors.Error as error:
            app = _create_error_response(None, error)
        await app(scope, receive, send)

    def _check_origin(self, method: str, headers: Headers) -> None:
        host, origin = headers.get("host", ""), headers.get("origin")
        # Prevents DNS rebinding: a site whose name resolves to 127.0.0.1 would pass the same-origin check.
        if not self._is_public and not is_loopback(split_address(host, "Host")[0]):
            raise errors.PermissionDenied(
                "Host: expected localhost; behind a proxy, serve with --behind-proxy"
            )
        # The browser computes Sec-Fetch-Site, so it stays valid if a proxy rewrites Host.
        if (fetch_site := headers.get("sec-fetch-site")) == "same-origin":
            return
        # nginx's `Host $host` omits the port.
        port_pattern = r"(:\d+)?" if self._is_public else ""
        is_same_origin = origin is None or re.fullmatch(f"https?://{re.escape(host)}{port_pattern}", origin)
        is_navigation = method == "GET" and headers.get("sec-fetch-dest") == "document"
        if not is_same_origin or (fetch_site in ("cross-site", "same-site") and not is_navigation):
            raise errors.PermissionDenied("Origin: cross-site requests are not allowed")


class HttpServer:
    """Runs uvicorn in a background thread. The socket is listening when the constructor returns."""

    def __init__(self, app: ASGIApp, host: str, port: int, certificate: Certificate | None = None) -> None:
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            listener = socket.create_server((host, port), family=family, backlog=2048)
        except OSError as error:
            raise errors.InvalidArgument(
                f"http: cannot bind {join_address(host, port)}: {error.strerror}"
            ) from None
        # Accepted sockets inherit TCP_NODELAY. Without it, each response waits 40 ms for a delayed ACK.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port: int = listener.getsockname()[1]
        self.url = f"{'https' if certificate else 'http'}://{join_address(host, self.port)}"
        config = uvicorn.Config(
            app,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,  # otherwise X-Forwarded-For overrides the peer's socket address
            ssl_certfile=certificate.chain_path if certificate else None,
            ssl_keyfile=certificate.key_path if certificate else None,
        )
        config.load()
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), name="http", daemon=True)
        self._thread.start()

    def stop(self, timeout_seconds: float) -> None:
        """Stop accepting requests, and wait up to `timeout_seconds` for those in progress."""
        self._server.should_exit = True
        self._thread.join(timeout_seconds)
