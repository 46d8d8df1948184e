"""Asynchronous successive halving: a trial passes a rung if it is among the best that have reached it."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from asktell.domain.definition import Definition
from asktell.domain.early_stopping import EarlyStopping
from asktell_server.service.transaction import StudyTransaction
from asktell_server.store import reports, trials
from asktell_server.store.rows import StudyRow, TrialRow

_REDUCTION_FACTOR = 4  # one trial in this many passes a rung
_MAX_PEER_COUNT = 200  # the latest trials at a rung


class _Peer(NamedTuple):
    scores: list[float]
    """At the rung."""
    final_scores: list[float] | None
    """Of a completed, feasible trial."""


def should_stop(
    transaction: StudyTransaction,
    settings: EarlyStopping,
    trial: TrialRow,
    step: float,
    values: Mapping[str, float],
) -> bool:
    """Return whether `trial`, which has just reported `values` at `step`, fails to pass a rung."""
    db, study, definition = transaction.db, transaction.study, transaction.definition
    if (rung := settings.find_rung(step)) is None:
        return False
    low, high = settings.rung_bounds[rung : rung + 2]
    if reports.has_report(db, study, trial.number, low, step):
        return False
    if not all(math.isfinite(values[name]) for name in definition.objectives):
        return True
    if not study.completed_count and not transaction.remaining_budget:
        return False  # the study must not end without a result

    peers = _list_peers(transaction, trial, low, high)
    scores = _compute_scores(definition, values, unknown_violation=0.0)
    quota = (len(peers) + 1) // _REDUCTION_FACTOR
    if rung or trial.source != "design":  # a point of the initial design is unlikely to be worth a full run
        quota = max(quota, 1)
    if sum(_is_at_least(peer.scores, scores) for peer in peers) < quota:
        return False
    # Trials that start fast and end badly must not block those that start like the best completed ones.
    completed = [(peer.scores, peer.final_scores) for peer in peers if peer.final_scores]
    return not completed or any(
        _is_at_least(peer_scores, scores)
        and not any(other != final and _is_at_least(other, final) for _, other in completed)
        for peer_scores, final in completed
    )


def load_curves(
    db: Connection, study: StudyRow, definition: Definition, since: int
) -> dict[int, dict[int, dict[str, float]]]:
    """Return the entries of `History.curves` for the trials whose change number exceeds `since`."""
    curves: dict[int, dict[int, dict[str, float]]] = {}
    if isinstance(settings := definition.early_stopping, EarlyStopping):
        low, *_, high = settings.rung_bounds
        for number, step, value in reports.iter_changed_reports(db, study, since, low, high):
            if (rung := settings.find_rung(step)) is not None:
                curves.setdefault(number - 1, {}).setdefault(
                    rung, reports.name_values(value, definition.objective)
                )
    return curves


def _list_peers(transaction: StudyTransaction, trial: TrialRow, low: float, high: float) -> list[_Peer]:
    """Return the other trials with the context of `trial` and a report from step `low` to before `high`."""
    db, study, definition = transaction.db, transaction.study, transaction.definition
    reported = reports.list_first_values(db, study, low, high, _MAX_PEER_COUNT)
    context_names = [name for name, parameter in definition.space.items() if parameter.context]
    peers = []
    for row in trials.get_trials_by_number(db, study, reported.keys() - {trial.number}):
        if any(row.params.get(name) != trial.params.get(name) for name in context_names):
            continue
        values, final_scores = reports.name_values(reported[row.number], definition.objective), None
        if row.state == "completed":
            if not definition.is_feasible(row.params, row.outcomes):
                continue
            final_scores = _compute_scores(definition, row.outcomes, unknown_violation=0.0)
        scores = _compute_scores(definition, values, unknown_violation=math.inf)
        if final_scores:  # it is feasible, whatever its values were at the rung
            scores[len(definition.objectives) :] = [0.0] * len(definition.outcome_bounds)
        peers.append(_Peer(scores, final_scores))
    return peers


def _compute_scores(
    definition: Definition, values: Mapping[str, float], unknown_violation: float
) -> list[float]:
    """Return the signed objectives, then the negated violation of each outcome's bounds. Higher is better."""
    scores = [definition.compute_score(name, values.get(name, math.nan)) for name in definition.objectives]
    return [score if math.isfinite(score) else -math.inf for score in scores] + [
        -(max(low - values[name], values[name] - high, 0.0) if name in values else unknown_violation)
        for name, (low, high) in definition.outcome_bounds.items()
    ]


def _is_at_least(scores: Sequence[float], other_scores: Sequence[float]) -> bool:
    return all(score >= other for score, other in zip(scores, other_scores, strict=True))
