"""Queries on the intermediate values that trials report."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection, bindparam

from asktell_server.store.rows import StudyRow
from asktell_server.store.schema import reports, trials

type ReportedValue = float | dict[str, float]
"""The value of the first objective, or the values by outcome."""

_TRIAL_FILTER = (reports.c.study_id == bindparam("study")) & (reports.c.number == bindparam("trial"))
_JOIN_CONDITION = (reports.c.study_id == trials.c.study_id) & (reports.c.number == trials.c.number)
_FIRST_STEP = sa.select(sa.func.min(reports.c.step)).where(_JOIN_CONDITION).scalar_subquery()
_LAST_STEP = sa.select(sa.func.max(reports.c.step)).where(_JOIN_CONDITION).scalar_subquery()

_INSERT_REPORT = reports.insert()
_UPDATE_REPORT = reports.update().where(_TRIAL_FILTER, reports.c.step == bindparam("report_step"))
_SELECT_CURVE = sa.select(reports.c.step, reports.c.value).where(_TRIAL_FILTER).order_by(reports.c.step)
_SELECT_RECENT_VALUES = (
    sa.select(reports.c.value)
    .where(_TRIAL_FILTER, reports.c.step <= bindparam("max_step"))
    .order_by(reports.c.step.desc())
    .limit(bindparam("limit"))
)
_SELECT_TOP_CURVES = (
    sa.select(trials.c.number, _FIRST_STEP, _LAST_STEP)
    .where(trials.c.study_id == bindparam("study"), trials.c.score.is_not(None), trials.c.report_count > 1)
    .order_by(trials.c.score.desc(), trials.c.number)
    .limit(bindparam("limit"))
)
_SELECT_LAST_STEPS = (
    sa.select(_LAST_STEP)
    .where(
        trials.c.study_id == bindparam("study"),
        (trials.c.state == "completed") | (trials.c.state == "stopped"),
        trials.c.report_count > 0,
    )
    .order_by(trials.c.number.desc())
    .limit(bindparam("limit"))
)
_IS_IN_STEP_RANGE = (reports.c.step >= bindparam("low")) & (reports.c.step < bindparam("high"))
_SELECT_ANY_STEP = sa.select(reports.c.step).where(_TRIAL_FILTER, _IS_IN_STEP_RANGE).limit(1)
_VALUES_IN_STEP_RANGE = sa.select(reports.c.value).where(_JOIN_CONDITION, _IS_IN_STEP_RANGE)
_SELECT_FIRST_VALUES = (
    sa.select(trials.c.number, _VALUES_IN_STEP_RANGE.order_by(reports.c.step).limit(1).scalar_subquery())
    .where(
        trials.c.study_id == bindparam("study"),
        sa.or_(*(trials.c.state == state for state in ("queued", "running", "stopped", "completed"))),
        _VALUES_IN_STEP_RANGE.exists(),
    )
    .order_by(trials.c.number.desc())
    .limit(bindparam("limit"))
)
_SELECT_CHANGED_REPORTS = (
    sa.select(trials.c.number, reports.c.step, reports.c.value)
    .where(
        trials.c.study_id == bindparam("study"),
        trials.c.change_number > bindparam("since"),
        (trials.c.state == "completed") | (trials.c.state == "stopped"),
        _JOIN_CONDITION,
        _IS_IN_STEP_RANGE,
    )
    .order_by(trials.c.number, reports.c.step)
)


class CurveRange(NamedTuple):
    trial_number: int
    first_step: float
    last_step: float


def name_values(value: ReportedValue, first_objective: str) -> dict[str, float]:
    return value if isinstance(value, dict) else {first_objective: value}


def upsert_report(
    db: Connection, study: StudyRow, trial_number: int, step: float, value: ReportedValue
) -> bool:
    """Store `value` at `step`, and return whether `step` is new."""
    parameters = {"study": study.id, "trial": trial_number, "report_step": step, "value": value}
    if db.execute(_UPDATE_REPORT, parameters).rowcount:
        return False
    db.execute(_INSERT_REPORT, {"study_id": study.id, "number": trial_number, "step": step, "value": value})
    return True


def get_curve(db: Connection, study: StudyRow, trial_number: int) -> list[tuple[float, ReportedValue]]:
    rows = db.execute(_SELECT_CURVE, {"study": study.id, "trial": trial_number})
    return [(step, value) for step, value in rows]


def list_recent_values(
    db: Connection, study: StudyRow, trial_number: int, max_step: float, limit: int
) -> list[ReportedValue]:
    """Return the values of the trial's last `limit` reports up to `max_step`, latest first."""
    parameters = {"study": study.id, "trial": trial_number, "max_step": max_step, "limit": limit}
    return list(db.scalars(_SELECT_RECENT_VALUES, parameters))


def has_report(db: Connection, study: StudyRow, trial_number: int, low: float, high: float) -> bool:
    """Return whether the trial has a report from step `low` to before `high`."""
    parameters = {"study": study.id, "trial": trial_number, "low": low, "high": high}
    return db.scalar(_SELECT_ANY_STEP, parameters) is not None


def list_first_values(
    db: Connection, study: StudyRow, low: float, high: float, limit: int
) -> dict[int, ReportedValue]:
    """Return by trial number the first report from step `low` to before `high`, for the latest trials.

    Failed, lost and cancelled trials are omitted.
    """
    rows = db.execute(_SELECT_FIRST_VALUES, {"study": study.id, "low": low, "high": high, "limit": limit})
    return dict(rows.all())


def iter_changed_reports(
    db: Connection, study: StudyRow, since: int, low: float, high: float
) -> Iterator[tuple[int, float, ReportedValue]]:
    """Yield (trial number, step, value) in order, for the completed and stopped trials changed `since`."""
    yield from db.execute(
        _SELECT_CHANGED_REPORTS, {"study": study.id, "since": since, "low": low, "high": high}
    )


def list_top_curves(db: Connection, study: StudyRow, limit: int) -> list[CurveRange]:
    """Return the step ranges of the best feasible trials that have at least two reports, best first."""
    return [CurveRange(*row) for row in db.execute(_SELECT_TOP_CURVES, {"study": study.id, "limit": limit})]


def list_last_steps(db: Connection, study: StudyRow, limit: int) -> list[float]:
    """Return the last reported step of each of the latest `limit` completed or stopped trials."""
    return list(db.scalars(_SELECT_LAST_STEPS, {"study": study.id, "limit": limit}))


def list_trial_numbers(
    db: Connection, study: StudyRow, after: int, trial_numbers: Collection[int], limit: int
) -> list[int]:
    """Return the numbers above `after` of the trials with reports, filtered by `trial_numbers` if any."""
    query = sa.select(trials.c.number).where(
        trials.c.study_id == study.id, trials.c.report_count > 0, trials.c.number > after
    )
    query = query.where(trials.c.number.in_(trial_numbers)) if trial_numbers else query
    return list(db.scalars(query.order_by(trials.c.number).limit(limit)))
