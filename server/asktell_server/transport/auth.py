"""Authentication and authorization of service calls, shared by gRPC, HTTP and the dashboard."""

import logging
import time
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import Message

from asktell.errors import Error, PermissionDenied, Unavailable
from asktell.serialization import pb
from asktell.serialization.roles import REQUIRED_ROLES, ROLES
from asktell_server.service import Service
from asktell_server.store.tokens import TokenRow
from asktell_server.transport.metrics import Metrics
from asktell_server.transport.peers import Peer, require_owner
from asktell_server.transport.token_store import TokenStore, hash_token

logger = logging.getLogger(__name__)


class Unauthenticated(PermissionDenied):
    """The token is missing, unknown, revoked or unconfirmed."""


@dataclass(frozen=True)
class Permissions:
    """The role and study scope of a token. `study_names` is None for all studies."""

    token_name: str
    role: str
    study_names: list[str] | None

    def has_role(self, role: str) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

    def can_access_study(self, study_name: str | None) -> bool:
        return self.study_names is None or study_name in self.study_names

    def require_role(self, role: str, action: str) -> None:
        if not self.has_role(role):
            raise PermissionDenied(
                f"{action} needs the role {role!r}, and the token {self.token_name!r} has only {self.role!r}"
            )


ANONYMOUS_PERMISSIONS = Permissions("", "admin", None)
"""For a caller that passed `authorize_peer` on a loopback server whose database has never had a token."""


def parse_bearer_token(authorization_header: str | None) -> str | None:
    scheme, _, token = (authorization_header or "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


class AuthorizedService:
    """Wraps a `Service` with access control and call metrics.

    With `is_public`, a token is required even if the database has none.
    """

    def __init__(self, service: Service, is_public: bool = False, allow_anonymous: bool = False) -> None:
        self._service, self._is_public, self._allow_anonymous = service, is_public, allow_anonymous
        self.token_store = TokenStore(service.database)
        self.metrics = Metrics()
        service.events.listeners.append(self.metrics.record_event)

    def authorize_peer(self, peer: Peer) -> None:
        """Reject other operating-system users, unless tokens are required or `allow_anonymous` is set.

        Transports call this before `authenticate`.
        """
        if not (self._is_public or self._allow_anonymous or self.read_tokens()):
            require_owner(peer)

    def call(self, method: str, request: Message, token: str | None) -> Any:
        """Authorize and run the RPC `method`. Raises only `asktell.Error`."""
        permissions = self.authorize_method(method, token)
        start_time = time.perf_counter()
        try:
            _authorize_request(permissions, request)
            response = self._service.call(method, request)
        except Error as error:
            self.metrics.count_call(method, type(error).__name__)
            raise
        finally:
            self.metrics.record_latency(method, time.perf_counter() - start_time)
        self.metrics.count_call(method, "OK")
        if isinstance(response, pb.ListStudiesResponse):
            studies = [study for study in response.studies if permissions.can_access_study(study.name)]
            return pb.ListStudiesResponse(studies=studies)
        return response

    def authorize_method(self, method: str, token: str | None) -> Permissions:
        """Check that `token` has the role for `method`. Transports call this before reading the request.

        `call` repeats the check, because the request may arrive after `token` is revoked.
        """
        try:
            permissions = self.authenticate(token)
            if method not in REQUIRED_ROLES:
                raise PermissionDenied(f"{method} is disabled, because the proto declares no role for it")
            permissions.require_role(REQUIRED_ROLES[method], method)
        except Error as error:
            self.metrics.count_call(method, type(error).__name__)
            raise
        return permissions

    def read_tokens(self) -> dict[str, TokenRow]:
        """Return all tokens by digest. Raises `Unavailable` on a database error."""
        try:
            return self.token_store.get_tokens_by_digest()
        except Exception as error:  # the caller is not authenticated yet, so the cause is only logged
            logger.info("unavailable", extra={"cause": str(error)})
            raise Unavailable("the database is unavailable") from None

    def authenticate(self, token: str | None) -> Permissions:
        """Return the permissions of `token`, or raise `Unauthenticated`."""
        tokens_by_digest = self.read_tokens()
        if not tokens_by_digest and not self._is_public:
            return ANONYMOUS_PERMISSIONS
        if not token:
            raise Unauthenticated("this server needs a token; use a connection file, or set ASKTELL_TOKEN")
        if (row := tokens_by_digest.get(hash_token(token))) is None:
            raise Unauthenticated("the token is not one of this server's")
        if row.revoked:
            raise Unauthenticated(f"the token {row.name!r} was revoked")
        if self.token_store.needs_confirmation(row):
            raise Unauthenticated(
                f"the token {row.name!r} comes from a restored backup; if it was not revoked since, "
                f"the server's operator can accept it with `asktell token confirm {row.name}`"
            )
        return Permissions(row.name, row.role, row.studies)

    def is_healthy(self) -> bool:
        """Return whether the database accepts writes."""
        try:
            self._service.database.check_writable()
        except Unavailable:
            return False
        return True


def _authorize_request(permissions: Permissions, request: Message) -> None:
    if isinstance(request, pb.HelloRequest | pb.ListStudiesRequest):
        return
    if not permissions.can_access_study(getattr(request, "study", None)):
        raise PermissionDenied(f"the token {permissions.token_name!r} is limited to other studies")
    if isinstance(request, pb.OpenStudyRequest) and (
        request.definition.space or request.definition.HasField("pool")
    ):
        permissions.require_role("work", "opening a study with a space, which can create it,")
