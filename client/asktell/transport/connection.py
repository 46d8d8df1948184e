"""`Connection`: RPCs with retries and spooling. It can be pickled and is fork-safe."""

import logging
import math
import os
import secrets
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

lazy import tenacity  # needed only after a failed call

from asktell import limits
from asktell.errors import Conflict, Error, InvalidArgument, NotFound, PermissionDenied, Unavailable
from asktell.serialization import pb
from asktell.transport.channels import Channel, open_channel
from asktell.transport.heartbeat import Heartbeat
from asktell.transport.spool import Spool
from asktell.transport.unacknowledged import PendingResult

log = logging.getLogger("asktell")

CONNECT_TIMEOUT_SECONDS = 10.0
_WARNING_INTERVAL_SECONDS = 60.0
# Short timeouts are safe: a timed-out call continues on the server, and its retry gets the stored response.
_TIMEOUT_SECONDS_BY_METHOD = dict.fromkeys(("Tell", "Fail", "Release", "Report"), 30.0)
_DEFAULT_TIMEOUT_SECONDS = 900.0
_FAILOVER_TIMEOUT_SECONDS = 2.0  # for the first attempt of a result, so that another server is tried soon


@dataclass(frozen=True)
class Endpoint:
    """The picklable state that another process needs to act as the same worker."""

    target: str
    token: str | None
    worker: str
    session: str
    retry_timeout_seconds: float | None
    database_uid: str = ""
    location_id: str = ""
    certificate: str = ""
    server_name: str = ""

    def open_channel(self) -> Channel:
        return open_channel(self.target, self.token, self.certificate, self.server_name)

    def get_retry_timeout(self, error: Unavailable | None) -> float:
        """Return the retry timeout in seconds. On SQLite, only a lock `error` is assumed to be transient."""
        if self.retry_timeout_seconds is not None:
            return self.retry_timeout_seconds
        return math.inf if "://" in self.target or (error and error.is_locked) else CONNECT_TIMEOUT_SECONDS

    def __repr__(self) -> str:
        scheme, separator, rest = self.target.partition("://")
        if scheme.startswith("postgres"):
            rest = rest.rpartition("@")[2].partition("?")[0]  # without the password
        return scheme + separator + rest


class Connection:
    def __init__(self, endpoint: Endpoint, clock_offset_seconds: float = 0.0) -> None:
        self.endpoint = endpoint
        self._reset_process_state()
        _CONNECTIONS[id(self)] = self
        if not endpoint.database_uid:
            self._perform_handshake()
        self.spool = Spool(self.endpoint.database_uid, self.endpoint.location_id, clock_offset_seconds)

    def _reset_process_state(self) -> None:
        """Create the lock, channel slot and heartbeat, which a forked child must not inherit."""
        self._lock = threading.Lock()
        self._channel: Channel | None = None
        self.heartbeat = Heartbeat(
            lambda request, timeout_seconds: self._call_once("Renew", request, timeout_seconds)
        )

    def _perform_handshake(self) -> None:
        deadline = time.monotonic() + CONNECT_TIMEOUT_SECONDS

        def send_hello() -> Any:
            return self._call_once(
                "Hello", pb.HelloRequest(), min(max(deadline - time.monotonic(), 0.5), 4.0)
            )

        try:
            response = self._call_with_retries(
                send_hello, min(CONNECT_TIMEOUT_SECONDS, self.endpoint.get_retry_timeout(None))
            )
        except BaseException:
            self.close()
            raise
        self.endpoint = replace(self.endpoint, database_uid=response.database_uid, location_id=response.place)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_connection, (self.endpoint, self.spool.clock_offset_seconds)

    def close(self) -> None:
        """Stop the heartbeat and close the channel. A later call opens a new channel."""
        self.heartbeat.stop()
        with self._lock:
            channel, self._channel = self._channel, None
        if channel:
            channel.close()

    def call(
        self,
        method: str,
        request: Any,
        retry_timeout_seconds: float | None = None,
        before_retry: Callable[[], None] | None = None,
    ) -> Any:
        """Send `request`, and retry it with the same `request_id` while the service is unavailable.

        `retry_timeout_seconds` defaults to the endpoint's. `before_retry` runs once, before the first retry.
        """
        _prepare_request(request)
        if method == "Ask":
            self.spool.check_writable()
        timeout_seconds = _TIMEOUT_SECONDS_BY_METHOD.get(method, _DEFAULT_TIMEOUT_SECONDS)
        if retry_timeout_seconds is not None:
            timeout_seconds = min(timeout_seconds, max(retry_timeout_seconds, 2.0))
        initial_timeouts = iter(
            [_FAILOVER_TIMEOUT_SECONDS] if before_retry and method in _TIMEOUT_SECONDS_BY_METHOD else []
        )
        return self._call_with_retries(
            lambda: self._call_once(method, request, next(initial_timeouts, timeout_seconds)),
            retry_timeout_seconds,
            before_retry,
        )

    def send_result(self, method: str, request: Any, params: Mapping[str, Any] | None = None) -> Any:
        """Send a `request` that carries a result, and spool it unless it is acknowledged promptly.

        `params` are the trial's parameters, which are spooled too in case a restore removes the trial.
        """
        _prepare_request(request)
        with PendingResult(self.spool, method, request, params) as pending:
            was_retried = False

            def spool_before_retry() -> None:
                nonlocal was_retried
                was_retried = True
                pending.write_entry()

            try:
                response = self.call(method, request, before_retry=spool_before_retry)
            except (InvalidArgument, Conflict, NotFound, PermissionDenied) as error:
                # The caller can fix and resend a rejected request, unless its trial or token was deleted,
                # and may be unattended after an outage.
                is_evaluation = method in ("Tell", "Fail") and request.handout
                if was_retried or (is_evaluation and isinstance(error, NotFound | PermissionDenied)):
                    pending.write_entry(error)
                else:
                    pending.discard_entry()
                raise
            except BaseException as error:
                pending.write_entry()
                if entry := pending.entry:
                    notice = (
                        f"kept in {entry.path}; do not send it again. `asktell flush` or any ask delivers it"
                    )
                    if isinstance(error, Error):
                        raise type(error)(f"{error}. The result is {notice}") from None
                    log.warning("asktell: the result is %s", notice)
                raise
            pending.discard_entry()
        return response

    def flush_spool(self, include_rejected: bool = False) -> int:
        return self.spool.deliver_entries(self.call, include_rejected)

    def _call_once(self, method: str, request: Any, timeout_seconds: float) -> Any:
        with self._lock:
            channel = self._channel = self._channel or self.endpoint.open_channel()
        start_time = time.time()
        response = channel.call(method, request, timeout_seconds)
        if method == "OpenStudy":
            self.spool.clock_offset_seconds = response.now - start_time
        return response

    def _call_with_retries(
        self,
        send_request: Callable[[], Any],
        retry_timeout_seconds: float | None,
        before_retry: Callable[[], None] | None = None,
    ) -> Any:
        start_time, last_warning_time = time.monotonic(), -math.inf
        try:
            return send_request()
        except Unavailable as error:
            last_error: Any = error
        if before_retry:
            before_retry()

        def log_outage(state: tenacity.RetryCallState) -> None:
            nonlocal last_warning_time, last_error
            last_error = state.outcome.exception() if state.outcome else last_error
            is_warning_due = time.monotonic() > last_warning_time + _WARNING_INTERVAL_SECONDS
            if is_warning_due and (state.attempt_number > 1 or last_error.is_locked):
                last_warning_time = time.monotonic()
                log.warning("asktell: %r is unavailable (%s); retrying", self.endpoint, last_error)

        def is_timeout_exceeded(state: tenacity.RetryCallState) -> bool:
            limit_seconds = (
                self.endpoint.get_retry_timeout(last_error)
                if retry_timeout_seconds is None
                else retry_timeout_seconds
            )
            return time.monotonic() - start_time + state.upcoming_sleep >= limit_seconds

        try:
            response = tenacity.Retrying(
                retry=tenacity.retry_if_exception_type(Unavailable),
                wait=tenacity.wait_random_exponential(0.05, max=1.0),
                stop=is_timeout_exceeded,
                after=log_outage,
            )(send_request)
        except tenacity.RetryError:
            elapsed_seconds = time.monotonic() - start_time
            raise Unavailable(
                f"could not use {self.endpoint!r} for {elapsed_seconds:.0f} s: {last_error}"
            ) from None
        if last_warning_time > -math.inf:
            log.warning("asktell: %r is back", self.endpoint)
        return response


_CONNECTIONS: weakref.WeakValueDictionary[int, Connection] = weakref.WeakValueDictionary()
_INHERITED_CHANNELS: list[Channel | None] = []


def _prepare_request(request: Any) -> None:
    """Assign a `request_id` if there is none, and check the size limit."""
    if hasattr(request, "request_id") and not request.request_id:
        request.request_id = secrets.token_hex(16)
    if request.ByteSize() > limits.MESSAGE:
        raise InvalidArgument(
            f"request: larger than the limit of {limits.MESSAGE >> 20} MiB; send it in parts"
        )


def _restore_connection(endpoint: Endpoint, clock_offset_seconds: float = 0.0) -> Connection:
    """Unpickle a connection, reusing this process's existing one for `endpoint` if there is one."""
    return next(
        (connection for connection in _CONNECTIONS.values() if connection.endpoint == endpoint), None
    ) or Connection(endpoint, clock_offset_seconds)


def _reset_after_fork() -> None:
    for connection in _CONNECTIONS.values():
        _INHERITED_CHANNELS.append(connection._channel)  # keep it open: it shares the parent's sockets
        connection._reset_process_state()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
