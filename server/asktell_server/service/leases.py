"""Lease expiry, and retries of the points whose trials are lost."""

from asktell_server.service.transaction import StudyTransaction
from asktell_server.store import trials
from asktell_server.store.rows import TrialRow

MAX_ATTEMPTS = 3


def expire_leases(transaction: StudyTransaction) -> None:
    """Give each expired lease one grace period, and mark its trial as lost when that expires too.

    The first expiry may be caused by an outage of the service while the worker is still running.
    """
    if not transaction.study.running_count:
        return
    for trial in transaction.track_rows(trials.list_expired_trials(transaction.db, transaction.study)):
        if trial.is_in_grace_period:
            mark_lost(transaction, trial, "its worker stopped renewing the lease")
        else:
            trial.is_in_grace_period = True
            trial.expires_at = transaction.now + (trial.lease_seconds or 0.0)
            transaction.save_trial(trial)
    transaction.flush()


def mark_lost(transaction: StudyTransaction, trial: TrialRow, reason: str, event: str = "trial lost") -> None:
    """Mark `trial` as lost and queue a repeat or, after `MAX_ATTEMPTS` attempts, mark it as failed."""
    trial.failed_attempt_count += 1
    if trial.failed_attempt_count < MAX_ATTEMPTS:
        transaction.set_state(trial, "lost", reason=reason)
        transaction.create_repeat(trial)
    else:
        transaction.set_state(trial, "failed", trial.is_charged, reason)
    transaction.log_on_commit(event, trial)
