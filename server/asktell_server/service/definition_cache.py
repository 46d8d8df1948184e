"""Reads and writes study definitions, with an LRU cache of the parsed ones."""

import hashlib
import threading

from cachetools import LRUCache
from sqlalchemy import Connection

from asktell.domain.definition import Definition
from asktell.errors import NotFound
from asktell.serialization import pb
from asktell.serialization.definitions import read_settings, write_settings
from asktell_server.store import studies
from asktell_server.store.rows import StudyRow

_MAX_CACHE_BYTES = 16 * 2**20  # serialized; parsed definitions take about ten times as much memory
_ENTRY_OVERHEAD_BYTES = 500


def parse_definition(body: bytes) -> Definition:
    return Definition.create(**read_settings(pb.Definition.FromString(body)))


def read_serialized_definition(db: Connection, study: StudyRow) -> bytes:
    if (body := studies.find_definition(db, study, study.definition_version)) is None:
        raise NotFound(f"the study {study.name!r} has just been deleted")
    return body


class DefinitionCache:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries: LRUCache[str, tuple[Definition, int]] = LRUCache(
            _MAX_CACHE_BYTES, getsizeof=lambda entry: entry[1]
        )

    def get_definition(self, db: Connection, study: StudyRow) -> Definition:
        with self._lock:
            entry = self._entries.get(study.definition_digest)
        if entry:
            return entry[0]
        body = read_serialized_definition(db, study)
        return self._add_entry(study, parse_definition(body), body)

    def save_definition(self, db: Connection, study: StudyRow, definition: Definition) -> None:
        """Insert `definition` as the next version. The caller must write the modified `study` row."""
        body = write_settings(definition.settings).SerializeToString(deterministic=True)
        study.definition_version += 1
        study.definition_digest = hashlib.blake2b(body, digest_size=16).hexdigest()
        studies.insert_definition(db, study, body)
        self._add_entry(study, definition, body)

    def _add_entry(self, study: StudyRow, definition: Definition, body: bytes) -> Definition:
        size_bytes = min(len(body) + _ENTRY_OVERHEAD_BYTES, _MAX_CACHE_BYTES // 2)
        with self._lock:
            self._entries[study.definition_digest] = definition, size_bytes
        return definition
