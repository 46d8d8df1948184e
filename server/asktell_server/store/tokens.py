"""Queries on tokens. A revoked token keeps its row, so revoking the last does not disable authentication."""

import dataclasses
from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy import Connection

from asktell_server.store.schema import CurrentTime, tokens


@dataclass(frozen=True)
class TokenRow:
    digest: str
    """The SHA-256 of the secret. The secret itself is not stored."""
    name: str
    role: str
    studies: list[str] | None
    """The names of the accessible studies, or None for all."""
    created: float
    revoked: float | None = None
    instance_id: str | None = None
    """The database instance in which the token was created or confirmed. None in rows of schema 0001."""


_SELECT_TOKENS = sa.select(*(tokens.c[field.name] for field in dataclasses.fields(TokenRow))).order_by(
    tokens.c.created
)


def list_tokens(db: Connection) -> list[TokenRow]:
    return [TokenRow(*row) for row in db.execute(_SELECT_TOKENS)]


def insert_token(db: Connection, token: TokenRow) -> None:
    db.execute(tokens.insert(), vars(token))


def set_instance_id(db: Connection, digests: list[str], instance_id: str) -> None:
    db.execute(tokens.update().where(tokens.c.digest.in_(digests)).values(instance_id=instance_id))


def revoke_token(db: Connection, name: str) -> None:
    db.execute(
        tokens.update().where(tokens.c.name == name, tokens.c.revoked.is_(None)).values(revoked=CurrentTime())
    )
