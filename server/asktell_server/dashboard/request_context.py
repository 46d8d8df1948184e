"""Per-request state: the query, the form data and an SDK client that uses the request's token."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

from starlette.requests import Request

from asktell.client import Client
from asktell.errors import InvalidArgument, PermissionDenied
from asktell.status import Status
from asktell.study import Study
from asktell.transport.connection import Connection, Endpoint
from asktell_server.dashboard.backends import Backend


class _BackendConnection(Connection):
    """Sends calls to a `Backend`. It bypasses the spool, which belongs to the server's OS user."""

    def __init__(self, backend: Backend, token: str | None, form_id: str) -> None:
        super().__init__(Endpoint("dashboard", token, "", "", 0.0, database_uid="dashboard"))
        self._backend, self._form_id = backend, form_id

    def call(self, method: str, request: Any, *_: Any, **__: Any) -> Any:
        if self._form_id and hasattr(request, "request_id"):
            # Deriving `request_id` from `form_id` and the payload makes a resubmitted form idempotent.
            content = f"{self._form_id} {method} ".encode() + request.SerializeToString(deterministic=True)
            request.request_id = hashlib.blake2b(content, digest_size=16).hexdigest()
        return self._backend.call(method, request, self.endpoint.token)

    def send_result(self, method: str, request: Any, params: object = None) -> Any:
        return self.call(method, request)

    def flush_spool(self, include_rejected: bool = False) -> int:
        return 0


@dataclass
class RequestContext:
    backend: Backend
    token: str | None
    request: Request
    form_data: Mapping[str, str]

    @property
    def query(self) -> Mapping[str, str]:
        return self.request.query_params

    @property
    def is_polling(self) -> bool:
        """Whether this is a background refresh, which may be served from a stale snapshot."""
        return "x-polling" in self.request.headers

    @cached_property
    def client(self) -> Client:
        return Client(_BackendConnection(self.backend, self.token, self.form_data.get("form_id", "")))

    @cached_property
    def study(self) -> Study:
        """The study that the query names. Opening it verifies that `token` has read access."""
        study = self.client.study(self.query.get("study", ""))
        # A form must not modify a study that was recreated under the same name.
        study.uid = self.form_data.get("study_uid") or study.uid
        return study

    @cached_property
    def status(self) -> Status:
        return self.study.status()

    def require_role(self, role: str, action: str) -> None:
        """Refuse `action` before its form is parsed, which can be expensive."""
        if not self.backend.has_role(self.token, role):
            raise PermissionDenied(f"{action.capitalize()} needs a token with the role {role!r}")

    def parse_query_int(self, name: str, default: int, maximum: float = math.inf) -> int:
        text = self.query.get(name, str(default))
        if not (text.isdecimal() and len(text) < 12 and 1 <= int(text) <= maximum):
            upper_bound = f"at most {maximum}" if maximum < math.inf else "at most 11 digits"
            raise InvalidArgument(f"{name}: expected a positive integer of {upper_bound}, got {text[:40]!r}")
        return int(text)

    def build_url(self, path: str, /, **query: object) -> str:
        """Return a relative URL, which works under a proxy's path prefix.

        The study name is a query parameter, because it can contain any character.
        """
        parameters = {"study": self.query.get("study")} | query
        return f"{path}?{urlencode({name: value for name, value in parameters.items() if value})}"
