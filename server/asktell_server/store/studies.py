"""Queries on studies, their definitions and the stored responses to their requests."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection, bindparam

from asktell_server.store.rows import StudyRow
from asktell_server.store.schema import CurrentTime, definitions, identity, requests, studies

_COLUMN_KEYS = [field.name for field in dataclasses.fields(StudyRow) if field.name != "now"]
_MUTABLE_KEYS = [key for key in _COLUMN_KEYS if key not in ("id", "uid", "name", "created_at")]
_SELECT_STUDIES = sa.select(*(studies.c[key] for key in _COLUMN_KEYS), CurrentTime())
_SELECT_BY_NAME = _SELECT_STUDIES.where(studies.c.name == bindparam("name"))
_SELECT_FOR_UPDATE = _SELECT_BY_NAME.with_for_update(key_share=True)
_UPDATE_STUDY = studies.update().where(studies.c.id == bindparam("study"))
_SELECT_RESPONSE = sa.select(requests.c.digest, requests.c.response).where(
    requests.c.study == bindparam("study"), requests.c.id == bindparam("id")
)
_INSERT_RESPONSE = requests.insert()


class StoredResponse(NamedTuple):
    request_digest: bytes
    body: bytes


def get_database_uid(db: Connection) -> str:
    return str(db.execute(sa.select(identity.c.uid)).scalar_one())


def get_database_time(db: Connection) -> float:
    return db.execute(sa.select(CurrentTime())).scalar_one()


def find_study(db: Connection, name: str, for_update: bool = False) -> StudyRow | None:
    """Return the study `name`, or None. `for_update` locks its row until the transaction ends."""
    row = db.execute(_SELECT_FOR_UPDATE if for_update else _SELECT_BY_NAME, {"name": name}).first()
    return StudyRow(*row) if row else None


def lock_study_name(db: Connection, name: str) -> None:
    """Serialize the transactions that create or delete the study `name`. SQLite serializes all writers."""
    if db.dialect.name == "postgresql":
        db.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtextextended(f"asktell {name}", 0))))


def list_studies(db: Connection) -> list[StudyRow]:
    return sorted((StudyRow(*row) for row in db.execute(_SELECT_STUDIES)), key=lambda study: study.name)


def insert_study(db: Connection, study: StudyRow) -> None:
    """Insert `study`, and set `study.id` to the generated primary key."""
    values = {key: getattr(study, key) for key in _COLUMN_KEYS if key != "id"}
    study.id = db.execute(studies.insert(), values).inserted_primary_key[0]  # type: ignore[index]


def update_study(db: Connection, study: StudyRow) -> None:
    db.execute(_UPDATE_STUDY, {"study": study.id} | {key: getattr(study, key) for key in _MUTABLE_KEYS})


def delete_study(db: Connection, study: StudyRow) -> None:
    db.execute(studies.delete().where(studies.c.id == study.id))
    db.execute(requests.delete().where(requests.c.study == study.name))


def insert_definition(db: Connection, study: StudyRow, body: bytes) -> None:
    db.execute(
        definitions.insert().values(
            study_id=study.id, version=study.definition_version, body=body, created_at=study.now
        )
    )


def find_definition(db: Connection, study: StudyRow, version: int) -> bytes | None:
    query = sa.select(definitions.c.body).where(definitions.c.study_id == study.id)
    return db.execute(query.where(definitions.c.version == version)).scalar()


def list_previous_definitions(db: Connection, study: StudyRow) -> Iterator[bytes]:
    versions = range(1, study.definition_version)
    yield from filter(None, (find_definition(db, study, version) for version in versions))


def get_response(db: Connection, study_name: str, request_id: str) -> StoredResponse | None:
    row = db.execute(_SELECT_RESPONSE, {"study": study_name, "id": request_id}).first()
    return StoredResponse(*row) if row else None


def save_response(
    db: Connection, study_name: str, request_id: str, request_digest: bytes, body: bytes
) -> None:
    values = {"study": study_name, "id": request_id, "digest": request_digest, "response": body}
    db.execute(_INSERT_RESPONSE, values)
