"""Creation, revocation and lookup of access tokens.

Each server caches the tokens for `TOKEN_CACHE_TTL_SECONDS`, so that authentication needs no query. A write
sleeps for the same duration before it returns, by which time every server's cache has expired.
"""

import hashlib
import math
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sqlalchemy import Connection

from asktell.domain import validation
from asktell.errors import Conflict
from asktell.serialization.roles import ROLES
from asktell_server.store import studies, tokens
from asktell_server.store.database import Database
from asktell_server.store.tokens import TokenRow

TOKEN_CACHE_TTL_SECONDS = 0.2


def hash_token(secret: str) -> str:
    """Return the SHA-256 digest of `secret`, which has 256 random bits and needs no salt or slow hash."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class TokenStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._cache: tuple[float, dict[str, TokenRow]] = -math.inf, {}
        self._instance_id = ""

    def get_tokens_by_digest(self) -> dict[str, TokenRow]:
        """Return all tokens, including revoked ones, in order of creation."""
        load_time, tokens_by_digest = self._cache
        if (now := time.monotonic()) > load_time + TOKEN_CACHE_TTL_SECONDS:
            tokens_by_digest = {token.digest: token for token in self._load_tokens()}
            self._cache = now, tokens_by_digest
        return tokens_by_digest

    def _load_tokens(self) -> list[TokenRow]:
        with self._database.connect() as db:
            rows = tokens.list_tokens(db)
        if rows:
            self._instance_id = self._database.read_instance_id()
        if upgraded_digests := [row.digest for row in rows if row.instance_id is None]:
            with self._database.begin_write() as db:  # tokens created under schema 0001 stay valid
                tokens.set_instance_id(db, upgraded_digests, self._instance_id)
                rows = tokens.list_tokens(db)
        return rows

    def needs_confirmation(self, token: TokenRow) -> bool:
        """Return whether `token` was restored from a backup, and so may have been revoked since.

        `token` must come from `get_tokens_by_digest`, which also loads the database's instance id.
        """
        return not token.revoked and token.instance_id != self._instance_id

    def confirm(self, names: Sequence[str]) -> None:
        """Accept the tokens with these `names` in a restored database."""
        instance_id = self._database.read_instance_id()
        with self._begin_update() as db:
            digests = {token.name: token.digest for token in tokens.list_tokens(db) if not token.revoked}
            for name in names:
                validation.validate_member(name, digests, "name", "token")
            tokens.set_instance_id(db, [digests[name] for name in names], instance_id)

    def create(self, name: str, role: str, study_names: Sequence[str] = ()) -> str:
        """Create a token and return its secret. `study_names` limits its scope; they need not exist yet."""
        validation.validate_identifier(name, "name")
        validation.validate_member(role, ROLES, "role", "role")
        scope = sorted({validation.validate_identifier(study, "study") for study in study_names}) or None
        secret = f"asktell_{secrets.token_hex(32)}"
        instance_id = self._database.read_instance_id()
        with self._begin_update() as db:
            if any(token.name == name and not token.revoked for token in tokens.list_tokens(db)):
                raise Conflict(f"the token {name!r} already exists; revoke it, or use another name")
            creation_time = studies.get_database_time(db)
            row = TokenRow(hash_token(secret), name, role, scope, creation_time, None, instance_id)
            tokens.insert_token(db, row)
        return secret

    def revoke(self, name: str) -> None:
        self._load_tokens()  # detects a restored backup before this revocation can mask it
        with self._begin_update() as db:
            validation.validate_member(name, {row.name for row in tokens.list_tokens(db)}, "name", "token")
            tokens.revoke_token(db, name)
        self._database.read_instance_id()  # records the revocation in SQLite's sidecar file

    @contextmanager
    def _begin_update(self) -> Iterator[Connection]:
        """Yield a transaction that holds the token lock, then wait for all caches to expire."""
        with self._database.begin_write() as db:
            studies.lock_study_name(db, "")  # the empty name cannot collide with a study's lock
            yield db
        time.sleep(TOKEN_CACHE_TTL_SECONDS)
