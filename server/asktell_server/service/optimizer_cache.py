"""A memory-bounded cache of each study's optimizer, synchronized with the database by change number."""

import logging
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from weakref import WeakValueDictionary

from cachetools import LRUCache

from asktell.domain.records import Observation
from asktell.domain.validation import Params
from asktell.errors import Error
from asktell_server.service.definition_cache import DefinitionCache
from asktell_server.service.events import EventEmitter
from asktell_server.service.successive_halving import load_curves
from asktell_server.store import trials
from asktell_server.store.database import Database
from asktell_server.store.rows import StudyRow, TrialRow
lazy from asktell_server.optimizer.optimizer import Optimizer, Proposal
lazy from asktell_server.optimizer.policies.shared_values import BatchOptions

log = logging.getLogger(__name__)

MAX_CACHE_BYTES = 400 * 2**20
_ENTRY_OVERHEAD_BYTES = 100_000
# Each study uses at most one slot, so a slow study cannot block the others. The limit is low so that
# heartbeats do not compete with hundreds of fits for the GIL.
_MAX_CONCURRENT_COMPUTATIONS = 4


class _CacheEntry:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.optimizer: Optimizer | None = None
        self.synced_study: StudyRow | None = None
        """`optimizer` contains every change up to this row's `change_number`."""
        self.pending_refit: StudyRow | None = None
        """The latest row for which a refit has been requested and has not started."""
        self.has_model = False

    def estimate_bytes(self) -> int:
        optimizer_bytes = self.optimizer.estimate_bytes() if self.optimizer else 0
        return min(MAX_CACHE_BYTES // 2, _ENTRY_OVERHEAD_BYTES + optimizer_bytes)


class OptimizerCache:
    def __init__(
        self, database: Database, definitions: DefinitionCache, events: EventEmitter, background: bool
    ) -> None:
        self._database, self._definitions, self._events = database, definitions, events
        self._lock = threading.Lock()
        self._compute_slots = threading.Semaphore(_MAX_CONCURRENT_COMPUTATIONS)
        # An entry stays in `_entries` while a thread uses it or `_recent_entries` refers to it.
        self._entries: WeakValueDictionary[str, _CacheEntry] = WeakValueDictionary()
        self._recent_entries: LRUCache[str, _CacheEntry] = LRUCache(
            MAX_CACHE_BYTES, _CacheEntry.estimate_bytes
        )
        self._refit_executor = ThreadPoolExecutor(2, "refit") if background else None

    def close(self) -> None:
        if self._refit_executor:
            self._refit_executor.shutdown(cancel_futures=True)

    @contextmanager
    def lock_optimizer(self, study: StudyRow) -> Iterator[Optimizer]:
        """Yield the optimizer for exclusive use, synchronized at least up to `study.change_number`."""
        with self._lock_entry(study) as entry:
            yield self._sync_optimizer(entry, study)

    def suggest_points(
        self, study: StudyRow, fixed_params: list[Params], options: list[BatchOptions | None]
    ) -> Proposal:
        with self._lock_entry(study) as entry, self._events.measure_duration("suggest"):
            optimizer = self._sync_optimizer(entry, study)
            return optimizer.suggest(fixed_params, study.ask_count, study.optimizer_state, options)

    def request_refit(self, study: StudyRow) -> None:
        """Fit the model ahead of the next ask, if the study's optimizer is cached and has a model."""
        with self._lock:
            entry = self._entries.get(study.uid)
            if entry is None or not entry.has_model:
                return
            is_scheduled = entry.pending_refit is not None
            entry.pending_refit = study
        if self._refit_executor is None:
            self._run_refit(entry)
        elif not is_scheduled:
            self._refit_executor.submit(self._run_refit, entry)

    @contextmanager
    def _lock_entry(self, study: StudyRow) -> Iterator[_CacheEntry]:
        with self._lock:
            entry = self._entries.get(study.uid) or self._entries.setdefault(study.uid, _CacheEntry())
        with entry.lock, self._compute_slots:
            try:
                yield entry
            finally:
                with self._lock:
                    self._recent_entries[study.uid] = entry

    def _sync_optimizer(self, entry: _CacheEntry, study: StudyRow) -> Optimizer:
        synced_study, optimizer = entry.synced_study, entry.optimizer
        if synced_study and synced_study.definition_digest != study.definition_digest:
            synced_study = None
        if synced_study and optimizer and synced_study.change_number == study.change_number:
            return optimizer
        entry.synced_study = entry.optimizer = None  # an exception must not leave a partly updated optimizer
        with self._database.connect() as db:
            definition = self._definitions.get_definition(db, study)
            # A later read with a lower change number means that a backup has been restored.
            is_restored = (
                synced_study
                and study.now > synced_study.now
                and study.change_number < synced_study.change_number
            )
            if not (synced_study and optimizer) or is_restored:
                synced_study, optimizer = None, Optimizer(definition)
            synced_change_number = synced_study.change_number if synced_study else 0
            changed_trials = trials.list_changed_trials(db, study, synced_change_number)
            optimizer.history.observe(map(_build_observation, changed_trials))
            optimizer.history.curves |= load_curves(db, study, definition, synced_change_number)
        entry.synced_study = synced_study if synced_change_number > study.change_number else study
        entry.optimizer, entry.has_model = optimizer, definition.policy != "random"
        return optimizer

    def _run_refit(self, entry: _CacheEntry) -> None:
        with entry.lock, self._compute_slots:
            with self._lock:
                study, entry.pending_refit = entry.pending_refit, None
            if study is None or (
                entry.synced_study and entry.synced_study.change_number >= study.change_number
            ):
                return  # another call has already synchronized the optimizer
            try:
                with self._events.measure_duration("refit"):
                    self._sync_optimizer(entry, study).refit(study.optimizer_state)
            except Error as error:  # the result is committed, and the next ask fits the model
                log.warning("refit skipped", extra={"study": study.name, "cause": str(error)})


def _build_observation(trial: TrialRow) -> Observation:
    observation = Observation(
        id=trial.number, state=trial.state, params=trial.params, source=trial.source, cost=trial.cost
    )
    if result := trial.result:
        observation.values = result.outcomes
        observation.noise, observation.gradient = result.noise or {}, result.gradient or {}
    return observation
