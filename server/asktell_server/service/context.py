"""The state that all handlers share, and read and write access to a study."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from sqlalchemy import Connection

from asktell.domain import validation
from asktell.errors import NotFound
from asktell_server.service.ask_batcher import AskBatcher
from asktell_server.service.definition_cache import DefinitionCache
from asktell_server.service.events import EventEmitter
from asktell_server.service.optimizer_cache import OptimizerCache
from asktell_server.service.transaction import StudyTransaction
from asktell_server.store import studies
from asktell_server.store.database import Database
from asktell_server.store.rows import StudyRow, generate_uid

log = logging.getLogger(__name__)


class StudyReference(Protocol):
    study: str
    study_uid: str


class AtomicCounter:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.value = 0

    def add(self, increment: int) -> None:
        with self._lock:
            self.value += increment


class ServiceContext:
    def __init__(self, target: str, background: bool = False) -> None:
        """Open the database `target`. With `background`, models are refitted after a tell has returned."""
        self.uid = generate_uid()
        self.database = Database(target)
        self.definitions = DefinitionCache()
        self.events = EventEmitter()
        self.optimizers = OptimizerCache(self.database, self.definitions, self.events, background)
        self.ask_batcher = AskBatcher()
        self.active_calls = AtomicCounter()

    def close(self) -> None:
        self.optimizers.close()
        self.database.close()

    @contextmanager
    def read_study(self, request: StudyReference) -> Iterator[tuple[Connection, StudyRow]]:
        with self.database.connect() as db:
            yield db, load_study(db, request)

    def get_study(self, request: StudyReference) -> StudyRow:
        with self.read_study(request) as (_, study):
            return study

    @contextmanager
    def begin_transaction(self, request: StudyReference) -> Iterator[StudyTransaction]:
        """Lock the study's row and yield a transaction, which commits on exit unless it was rolled back."""
        with self.database.begin_write(request.study) as db:
            study = load_study(db, request, for_update=True)
            transaction = StudyTransaction(db, study, self.definitions)
            yield transaction
            if transaction.is_rolled_back:
                return
            transaction.prepare_commit()
        for event, trial in transaction.pending_events:
            log.info(event, extra={"study": study.name, "trial": trial.number, "reason": trial.reason})
            self.events.emit(event)
        # Refit only when idle: under concurrent calls, most fits are stale before an ask can use them.
        if transaction.has_new_results and self.active_calls.value <= 1:
            self.optimizers.request_refit(study)


def load_study(db: Connection, request: StudyReference, for_update: bool = False) -> StudyRow:
    """Return the study named in `request`. Raise `NotFound` if it is missing or `study_uid` differs."""
    study = studies.find_study(db, validation.validate_identifier(request.study, "study"), for_update)
    if study is None:
        raise NotFound(f"there is no study {request.study!r}")
    if request.study_uid not in ("", study.uid):
        raise NotFound(f"the study {request.study!r} was deleted; another study now has its name")
    return study
