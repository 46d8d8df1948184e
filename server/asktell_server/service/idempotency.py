"""Idempotent requests: a retry with the same `request_id` gets the stored response and has no effect."""

import functools
import hashlib
from collections.abc import Callable
from typing import Any

from google.protobuf.message import Message
from sqlalchemy import Connection

from asktell.domain import validation
from asktell.errors import Conflict
from asktell.serialization import RPCS
from asktell_server.service.context import ServiceContext
from asktell_server.service.transaction import StudyTransaction
from asktell_server.store import studies

type Operation[Request, Response] = Callable[[StudyTransaction, Request], Response]
type Handler[Request, Response] = Callable[[ServiceContext, Request], Response]


class IdempotencyRecord:
    """The stored response to one request. A request with an empty `request_id` is not recorded."""

    def __init__(self, method: str, request: Any) -> None:
        self._study_name = validation.validate_identifier(request.study, "study")
        self._request_id = request.request_id and validation.validate_identifier(
            request.request_id, "request_id"
        )
        serialized_request = method.encode() + request.SerializeToString(deterministic=True)
        self._request_digest = hashlib.blake2b(serialized_request, digest_size=16).digest()
        self._response_type = RPCS[method][1]

    def get_response(self, db: Connection) -> Any:
        """Return the stored response, or None. Raise `Conflict` if another request used `request_id`."""
        stored = studies.get_response(db, self._study_name, self._request_id) if self._request_id else None
        if stored is None:
            return None
        if stored.request_digest != self._request_digest:
            raise Conflict(f"request_id: {self._request_id!r} was already used for a different request")
        return self._response_type.FromString(stored.body)

    def save_response[Response: Message](self, db: Connection, response: Response) -> Response:
        if self._request_id:
            body = response.SerializeToString()
            studies.save_response(db, self._study_name, self._request_id, self._request_digest, body)
        return response


def run_idempotently[Response: Message](
    context: ServiceContext, method: str, request: Any, operation: Operation[Any, Response]
) -> Response:
    """Return the stored response to `request`, or run `operation` and store its response atomically."""
    record = IdempotencyRecord(method, request)
    with context.begin_transaction(request) as transaction:
        response: Response | None = record.get_response(transaction.db)
        if response is None:
            response = record.save_response(transaction.db, operation(transaction, request))
        return response


def make_idempotent_handler[Request: Message, Response: Message](
    method: str,
) -> Callable[[Operation[Request, Response]], Handler[Request, Response]]:
    """Return a decorator that turns an operation on a transaction into the handler of the RPC `method`."""

    def wrap_operation(operation: Operation[Request, Response]) -> Handler[Request, Response]:
        @functools.wraps(operation)
        def handle_request(context: ServiceContext, request: Request) -> Response:
            return run_idempotently(context, method, request, operation)

        return handle_request

    return wrap_operation
