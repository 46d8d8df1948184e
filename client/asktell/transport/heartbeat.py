"""A background thread that renews the leases of the trials that this process is evaluating."""

import itertools
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from asktell import limits
from asktell.errors import Error, Unavailable
from asktell.serialization import pb

log = logging.getLogger("asktell")

_RENEWALS_PER_LEASE = 3


class Lease(NamedTuple):
    study_name: str
    study_uid: str
    duration_seconds: float

    @property
    def renewal_interval_seconds(self) -> float:
        return self.duration_seconds / _RENEWALS_PER_LEASE


class Heartbeat:
    def __init__(self, send_request: Callable[[pb.RenewRequest, float], object]) -> None:
        self._send_request = send_request
        self._condition = threading.Condition()
        self._leases: dict[str, Lease] = {}  # by trial uid
        self._next_renewal_time: float | None = None  # None while the thread is not running

    def add_lease(self, trial_uid: str, lease: Lease) -> None:
        renewal_time = time.monotonic() + lease.renewal_interval_seconds
        with self._condition:
            self._leases[trial_uid] = lease
            if self._next_renewal_time is None:
                threading.Thread(target=self._run_loop, name="asktell-heartbeat", daemon=True).start()
            if self._next_renewal_time is None or renewal_time < self._next_renewal_time:
                self._next_renewal_time = renewal_time
                self._condition.notify()

    def remove_lease(self, trial_uid: str) -> bool:
        """Stop renewing the lease of `trial_uid`, and return whether this process was renewing it."""
        with self._condition:
            return self._leases.pop(trial_uid, None) is not None

    def stop(self) -> None:
        with self._condition:
            self._leases.clear()
            if self._next_renewal_time is not None:
                self._next_renewal_time = 0.0
                self._condition.notify()

    def _run_loop(self) -> None:
        while uids_by_lease := self._wait_for_renewal():
            successes = [self._renew_leases(lease, uids) for lease, uids in uids_by_lease.items()]
            if not all(successes):
                min_duration_seconds = min(lease.duration_seconds for lease in uids_by_lease)
                retry_time = time.monotonic() + min(0.5, min_duration_seconds / 10)
                with self._condition:
                    self._next_renewal_time = min(self._next_renewal_time or 0.0, retry_time)

    def _wait_for_renewal(self) -> dict[Lease, list[str]]:
        """Block until `_next_renewal_time`, schedule the next renewal, and return the trial uids by lease."""
        with self._condition:
            while (remaining_seconds := (self._next_renewal_time or 0.0) - time.monotonic()) > 0:
                self._condition.wait(remaining_seconds)
            uids_by_lease = defaultdict(list)
            for trial_uid, lease in self._leases.items():
                uids_by_lease[lease].append(trial_uid)
            self._next_renewal_time = min(
                (time.monotonic() + lease.renewal_interval_seconds for lease in uids_by_lease), default=None
            )
            return uids_by_lease

    def _renew_leases(self, lease: Lease, trial_uids: list[str]) -> bool:
        """Return False if the service is unavailable, in which case the renewal must be retried."""
        timeout_seconds = min(max(lease.renewal_interval_seconds, 1.0), 10.0)
        try:
            for batch in itertools.batched(trial_uids, limits.PAGE, strict=False):
                request = pb.RenewRequest(study=lease.study_name, study_uid=lease.study_uid, trial_uids=batch)
                self._send_request(request, timeout_seconds)
        except Unavailable:
            return False
        except Error as error:
            log.warning("asktell: could not renew the leases in %r: %s", lease.study_name, error)
        return True
