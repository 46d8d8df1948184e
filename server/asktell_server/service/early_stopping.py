"""`early_stopping=True`: stop a trial that is behind the top trials and too slow to reach the best.

A good trial can have a poor start, so the rule stops as few trials as it can while saving about half of all
steps. The more steps recent trials have saved, the more top trials a trial must be worse than to be stopped.
"""

import math
import statistics

from asktell_server.service.transaction import StudyTransaction
from asktell_server.store import reports
from asktell_server.store.rows import TrialRow

_WINDOW_REPORT_COUNT = 3  # a score is the best of this many reports, so one outlier does not stop a trial
_MIN_PROGRESS, _MAX_PROGRESS = 0.05, 0.75  # fractions of the top trials' median length at which to stop
_TARGET_MEAN_PROGRESS = 0.45  # the fraction of that length that the average trial should run
_EXTRAPOLATION_FACTOR = 1.5  # multiplies the observed rate at which the gap to the best trial shrinks
_BASE_REFERENCE_COUNT, _MAX_REFERENCE_COUNT = 4, 8  # top trials that a stopped trial must be worse than
_HISTORY_TRIAL_COUNT = 40  # recent trials over which the saved steps are summed


def should_stop(transaction: StudyTransaction, trial: TrialRow, step: float) -> bool:
    db, study, definition = transaction.db, transaction.study, transaction.definition
    sign = definition.objectives[definition.objective]

    def compute_score(trial_number: int, max_step: float, skip_count: int = 0) -> float:
        """Return the best signed value in the window up to `max_step`, without its last `skip_count`."""
        recent = reports.list_recent_values(db, study, trial_number, max_step, _WINDOW_REPORT_COUNT)
        values = [reports.name_values(value, definition.objective)[definition.objective] for value in recent]
        return max((sign * value for value in values[skip_count:] if math.isfinite(value)), default=-math.inf)

    if trial.report_count < _WINDOW_REPORT_COUNT:
        return False
    if not (top_curves := reports.list_top_curves(db, study, _MAX_REFERENCE_COUNT)):
        return False
    first_step = statistics.median(curve.first_step for curve in top_curves)
    curve_length = statistics.median(curve.last_step for curve in top_curves) - first_step
    elapsed_steps = step - first_step
    if elapsed_steps <= 0 or not _MIN_PROGRESS * curve_length <= elapsed_steps < _MAX_PROGRESS * curve_length:
        return False

    score, best_number = compute_score(trial.number, step), top_curves[0].trial_number
    gap = compute_score(best_number, step) - score
    middle_step = (first_step + step) / 2
    gap_decrease = compute_score(best_number, middle_step) - compute_score(trial.number, middle_step) - gap
    # `gap_decrease` took one doubling of `elapsed_steps`; extrapolate it over the remaining doublings.
    if gap <= 0 or gap <= _EXTRAPOLATION_FACTOR * gap_decrease * math.log2(curve_length / elapsed_steps):
        return False
    previous_score = compute_score(trial.number, step, skip_count=1)
    if previous_score >= compute_score(best_number, step, skip_count=1) > -math.inf:
        return False  # the gap appeared only with the latest report

    last_steps = reports.list_last_steps(db, study, _HISTORY_TRIAL_COUNT)
    progress_fractions = [min(max((last_step - first_step) / curve_length, 0), 1) for last_step in last_steps]
    savings = sum(
        _TARGET_MEAN_PROGRESS - fraction for fraction in progress_fractions
    )  # in full-length trials
    reference_curves = top_curves[: max(round(_BASE_REFERENCE_COUNT + 2 * savings), 1)]
    return all(score < compute_score(curve.trial_number, step) for curve in reference_curves)
