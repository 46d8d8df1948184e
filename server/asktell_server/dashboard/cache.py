"""An LRU cache of study snapshots and the results computed from them, shared by all users."""

import threading
import time
from collections.abc import Callable, Hashable
from typing import Any, Literal

from cachetools import LRUCache

from asktell.plots.snapshot import StudySnapshot
from asktell.status import Status
from asktell.study import Study

type SnapshotKind = Literal["trials", "model"]

# Model queries compete with the workers' asks, so their snapshot is replaced less often.
MIN_REFRESH_INTERVAL_SECONDS: dict[SnapshotKind, float] = {"trials": 5.0, "model": 60.0}
_MAX_CACHE_BYTES = 200 * 2**20
_MAX_STUDY_BYTES = _MAX_CACHE_BYTES // 4  # so that two large studies do not keep evicting each other
_MAX_RESULTS_PER_SNAPSHOT = 24


class CachedSnapshot:
    """A study at the change number `status.change`. Its trials are read on first use."""

    def __init__(self, status: Status, read_snapshot: Callable[[Study], StudySnapshot]) -> None:
        self.status = status
        self.created_at = time.monotonic()
        self._read_snapshot = read_snapshot
        self._lock = threading.RLock()
        self._snapshot: StudySnapshot | None = None
        self._results: LRUCache[Hashable, Any] = LRUCache(_MAX_RESULTS_PER_SNAPSHOT)

    def load_snapshot(self, study: Study) -> StudySnapshot:
        with self._lock:
            if self._snapshot is None:
                self._snapshot = self._read_snapshot(study)
            return self._snapshot

    def memoize[T](self, study: Study, key: Hashable, compute: Callable[[StudySnapshot], T]) -> T:
        """Return `compute(snapshot)`, evaluated once for each `key`."""
        with self._lock:
            if key not in self._results:
                self._results[key] = compute(self.load_snapshot(study))
            result: T = self._results[key]
            return result


class _StudyEntry:
    def __init__(self) -> None:
        self.snapshots: dict[SnapshotKind, CachedSnapshot] = {}
        self.size_bytes = 0
        self._lock = threading.Lock()
        self._snapshot: StudySnapshot | None = None

    def read_snapshot(self, study: Study) -> StudySnapshot:
        """Fetch only the trials that changed since the previous read."""
        with self._lock:
            self._snapshot = StudySnapshot.read(study, self._snapshot)
            return self._snapshot


class SnapshotCache:
    """The latest snapshot of each kind, by study uid."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries: LRUCache[str, _StudyEntry] = LRUCache(_MAX_CACHE_BYTES, lambda entry: entry.size_bytes)

    def get_snapshot(
        self, study: Study, status: Status, kind: SnapshotKind, allow_stale: bool
    ) -> CachedSnapshot:
        """Return the snapshot at `status.change`; with `allow_stale`, any within the refresh interval.

        `status` must have been read with the request's token, which authorizes access to the snapshot.
        """
        max_age_seconds = MIN_REFRESH_INTERVAL_SECONDS[kind] if allow_stale else 0.0
        with self._lock:
            entry = self._entries.get(study.uid) or _StudyEntry()
            entry.size_bytes = min(_estimate_size_bytes(status), _MAX_STUDY_BYTES)
            self._entries[study.uid] = entry
            snapshot = entry.snapshots.get(kind)
            if snapshot is None or (
                snapshot.status.change != status.change
                and time.monotonic() - snapshot.created_at >= max_age_seconds
            ):
                snapshot = entry.snapshots[kind] = CachedSnapshot(status, entry.read_snapshot)
            return snapshot


def _estimate_size_bytes(status: Status) -> int:
    parameter_count = len(status.best.params) if status.best else 20
    return 2**21 + sum(status.counts.values()) * (1_500 + 200 * parameter_count)
