"""Start-up and graceful shutdown of the server process."""

import logging
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

lazy import numpy as np
lazy from threadpoolctl import threadpool_limits

from asktell.errors import InvalidArgument
from asktell.transport.channels import is_loopback, split_address
from asktell_server.logging_config import configure_logging
from asktell_server.service import Service
from asktell_server.transport.auth import AuthorizedService
from asktell_server.transport.certificates import Certificate, locate_self_signed_certificate
from asktell_server.transport.grpc_server import GrpcServer
from asktell_server.transport.token_store import TokenStore
lazy from asktell_server import dashboard
lazy from asktell_server.transport import http_api, http_server

logger = logging.getLogger(__name__)

_SHUTDOWN_TIMEOUT_SECONDS = 10.0


def serve(
    target: str,
    listen: str,
    http: str | None,
    cert: Path | None,
    key: Path | None,
    behind_proxy: bool,
    allow_anonymous: bool,
    on_ready: Callable[[dict[str, str]], None],
    json_logs: bool,
) -> None:
    """Run `asktell serve` until SIGTERM or SIGINT. `on_ready` receives the URLs once the ports are bound."""
    addresses = {"listen": split_address(listen, "listen")}
    if http:
        addresses["http"] = split_address(http, "http", default_port=7118)
    non_loopback_options = [option for option, (host, _) in addresses.items() if not is_loopback(host)]
    is_public = behind_proxy or bool(non_loopback_options)
    if is_public and allow_anonymous:
        raise InvalidArgument(
            "allow-anonymous: not possible with a non-loopback address or --behind-proxy, "
            "which require tokens"
        )
    configure_logging(json_logs)
    # A heartbeat handler releases the GIL about 12 times, and waits this long for it each time during a fit.
    sys.setswitchinterval(0.001)
    stop_event = threading.Event()
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, lambda *_: stop_event.set())
    with closing(Service(target, background=True)) as service, ExitStack() as exit_stack:
        authorized_service = AuthorizedService(service, is_public, allow_anonymous)
        certificate = _select_certificate(service, cert, key, behind_proxy)
        if non_loopback_options and not certificate and not behind_proxy:
            raise InvalidArgument(
                f"{non_loopback_options[0]}: a non-loopback address requires TLS and tokens. Run `asktell "
                "invite worker.json` with the same --target to create both; or pass your own --cert and "
                "--key; or, if a proxy terminates TLS, --behind-proxy"
            )
        _check_tokens(authorized_service.token_store, is_public, allow_anonymous)
        _initialize_numerical_libraries()
        grpc_server = GrpcServer(authorized_service, *addresses["listen"], certificate)
        exit_stack.callback(grpc_server.stop, _SHUTDOWN_TIMEOUT_SECONDS)
        urls = {"target": grpc_server.url}
        if http:
            is_http_exposed = "http" in non_loopback_options
            routes = http_api.create_routes(authorized_service)
            routes += dashboard.create_routes(dashboard.LocalBackend(authorized_service))
            app = http_server.create_application(
                routes, behind_proxy or is_http_exposed, authorized_service.authorize_peer
            )
            # Browsers warn about the self-signed certificate, so a loopback address does not use it.
            http_certificate = certificate if cert or is_http_exposed else None
            web_server = http_server.HttpServer(app, *addresses["http"], http_certificate)
            exit_stack.callback(web_server.stop, _SHUTDOWN_TIMEOUT_SECONDS)
            urls["http"] = web_server.url
        logger.info("serving", extra={"address": grpc_server.url, "http": urls.get("http")})
        on_ready(urls)
        while not stop_event.wait(1.0):  # on Windows, signals do not interrupt a wait without a timeout
            pass
    logger.info("stopped")


def _select_certificate(
    service: Service, cert: Path | None, key: Path | None, behind_proxy: bool
) -> Certificate | None:
    """Return `cert` and `key` if given, else the self-signed certificate, or None to serve without TLS."""
    if key and not cert:
        raise InvalidArgument("key: --key requires --cert")
    certificate = Certificate(cert, key or cert) if cert else locate_self_signed_certificate(service.database)
    if not cert and (behind_proxy or not certificate.chain_path.exists()):
        return None
    certificate.validate()
    return certificate


def _check_tokens(token_store: TokenStore, is_public: bool, allow_anonymous: bool) -> None:
    tokens = token_store.get_tokens_by_digest().values()
    if is_public and not tokens:
        raise InvalidArgument(
            "a non-loopback address or --behind-proxy requires tokens. Run `asktell token create NAME` "
            "with the same --target"
        )
    if allow_anonymous and tokens:
        logger.warning("--allow-anonymous has no effect: the database has tokens, so every caller needs one")
    if any(map(token_store.needs_confirmation, tokens)):
        logger.warning("tokens from a restored backup are rejected until `asktell token confirm NAME`")


def _initialize_numerical_libraries() -> None:
    """Import the optimizer, and configure BLAS and malloc for the lifetime of the process.

    This must precede the first request, whose `limit_blas_threads` would restore the default thread count.
    """
    # Loads SciPy's BLAS: `threadpool_limits` applies only to libraries that are already loaded.
    import asktell_server.optimizer.optimizer  # noqa: F401

    threadpool_limits(1, "blas")
    # Freeing a 16 MiB block raises glibc's dynamic mmap and trim thresholds (see mallopt(3)), so that
    # temporary arrays reuse heap pages.
    np.empty(2**24, dtype=np.uint8)
