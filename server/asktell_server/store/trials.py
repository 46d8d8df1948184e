"""Queries on a study's trials and their results.

States are SQL literals, because the query planner does not match a bound parameter to a partial index.
"""

import dataclasses
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import batched
from operator import attrgetter
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, bindparam

from asktell_server.store.rows import ResultRow, StudyRow, TrialRow
from asktell_server.store.schema import results, trials

_MIN_PAGE_ROWS, _MAX_PAGE_ROWS = 16, 1_024
_MAX_NUMBERS_PER_QUERY = 5_000
_MAX_ROWS_PER_WRITE = 1_000  # bounds the memory of a large insert
_MIN_TRIALS_TO_ANALYZE = 1_000

_TRIAL_KEYS = [field.name for field in dataclasses.fields(TrialRow) if field.name != "result"]
_RESULT_KEYS = [field.name for field in dataclasses.fields(ResultRow)]
_MUTABLE_KEYS = [
    key for key in _TRIAL_KEYS if key not in ("number", "uid", "key", "source", "created_at", "repeat_of")
]
_get_trial_values = attrgetter(*_TRIAL_KEYS)
_get_result_values = attrgetter(*_RESULT_KEYS)
_get_mutable_values = attrgetter(*_MUTABLE_KEYS)

_IS_IN_STUDY = trials.c.study_id == bindparam("study")
_IS_RUNNING = trials.c.state == sa.literal_column("'running'")
_IS_QUEUED = trials.c.state == sa.literal_column("'queued'")
_IS_CHANGED = trials.c.change_number > bindparam("since")
_IS_LATEST_RESULT = sa.and_(*(results.c[key] == trials.c[key] for key in ("study_id", "number", "revision")))

_SELECT_TRIALS = (
    sa.select(*(trials.c[key] for key in _TRIAL_KEYS), *(results.c[key] for key in _RESULT_KEYS))
    .select_from(trials.outerjoin(results, _IS_LATEST_RESULT))
    .where(_IS_IN_STUDY)
)
_SELECT_PAGE = (
    _SELECT_TRIALS.where(trials.c.number > bindparam("after"))
    .order_by(trials.c.number)
    .limit(bindparam("limit"))
)
_SELECT_BY_NUMBER = _SELECT_TRIALS.where(trials.c.number == bindparam("number"))
_SELECT_BY_NUMBERS = _SELECT_TRIALS.where(trials.c.number.in_(bindparam("numbers", expanding=True)))
_SELECT_BY_UID = _SELECT_TRIALS.where(trials.c.uid == bindparam("uid"))
_SELECT_CHANGED = _SELECT_TRIALS.where(_IS_CHANGED)
_SELECT_QUEUED_PAGE = _SELECT_PAGE.where(_IS_QUEUED, trials.c.is_requeued == bindparam("is_requeued"))
_SELECT_EXPIRED = _SELECT_TRIALS.where(_IS_RUNNING, trials.c.expires_at < bindparam("now"))
_SELECT_ORPHANED = _SELECT_TRIALS.where(
    _IS_RUNNING, trials.c.worker == bindparam("worker"), trials.c.session != bindparam("session")
)
_SELECT_REPEATS = _SELECT_TRIALS.where(trials.c.repeat_of.is_not(None), trials.c.key == bindparam("key"))
_MAX_SCORE = (
    sa.select(sa.func.max(trials.c.score))
    .where(_IS_IN_STUDY, trials.c.score.is_not(None))
    .correlate(None)
    .scalar_subquery()
)
_BEST_TRIAL_NUMBER = (
    sa.select(sa.func.min(trials.c.number + 0))
    .where(_IS_IN_STUDY, trials.c.score == _MAX_SCORE)
    .correlate(None)
    .scalar_subquery()
)
_SELECT_BEST = _SELECT_TRIALS.where(trials.c.number == _BEST_TRIAL_NUMBER)
_SUM_COSTS = sa.select(sa.func.sum(trials.c.cost)).where(_IS_IN_STUDY, trials.c.source != "added")
_COUNT_LEASES = sa.select(sa.func.count()).where(_IS_IN_STUDY, _IS_RUNNING, trials.c.expires_at.is_not(None))
_COUNT_LIVE_LEASES = _COUNT_LEASES.where(trials.c.expires_at > bindparam("now"), ~trials.c.is_in_grace_period)
_RENEW_LEASES = (
    trials.update()
    .where(_IS_IN_STUDY, _IS_RUNNING, trials.c.uid.in_(bindparam("uids", expanding=True)))
    .values(expires_at=bindparam("now", type_=sa.Double) + trials.c.lease_seconds, is_in_grace_period=False)
)
_INSERT_TRIAL, _INSERT_RESULT = trials.insert(), results.insert()
_UPDATE_TRIAL = trials.update().where(_IS_IN_STUDY, trials.c.number == bindparam("trial"))
_ANALYZE_TABLES = f"ANALYZE (SKIP_LOCKED) {trials.name} (study_id, number, change), {results.name} (study_id)"


def _fetch_trials(
    db: Connection, query: sa.Select[Any], study: StudyRow, **parameters: Any
) -> list[TrialRow]:
    offset = len(_TRIAL_KEYS)  # of the first result column
    return [
        TrialRow(*row[:offset], None if row[offset] is None else ResultRow(*row[offset:]))  # type: ignore[call-arg]
        for row in db.execute(query, {"study": study.id, **parameters}).all()
    ]


def _paginate_trials(
    db: Connection, query: sa.Select[Any], study: StudyRow, after: int, **parameters: Any
) -> Iterator[TrialRow]:
    limit = _MIN_PAGE_ROWS  # most callers consume only the first few rows
    while True:
        page = _fetch_trials(db, query, study, after=after, limit=limit, **parameters)
        yield from page
        if len(page) < limit:
            return
        after, limit = page[-1].number, min(4 * limit, _MAX_PAGE_ROWS)


def find_trial(db: Connection, study: StudyRow, number: int, uid: str = "") -> TrialRow | None:
    """Return the trial with `number` or, if `number` is 0, the trial with `uid`."""
    if number > study.trial_count:
        return None
    query = _SELECT_BY_NUMBER if number else _SELECT_BY_UID
    return next(iter(_fetch_trials(db, query, study, number=number, uid=uid)), None)


def get_trials_by_number(db: Connection, study: StudyRow, numbers: Collection[int]) -> Iterator[TrialRow]:
    valid_numbers = sorted(number for number in numbers if number <= study.trial_count)
    for batch in batched(valid_numbers, _MAX_NUMBERS_PER_QUERY, strict=False):
        yield from sorted(
            _fetch_trials(db, _SELECT_BY_NUMBERS, study, numbers=batch), key=attrgetter("number")
        )


def list_trials(
    db: Connection, study: StudyRow, after: int = 0, states: Collection[str] = (), since: int = 0
) -> Iterator[TrialRow]:
    """Yield the trials numbered above `after` in order, filtered by `states` and change number `since`."""
    return _paginate_trials(db, _build_list_query(frozenset(states), bool(since)), study, after, since=since)


@cache
def _build_list_query(states: frozenset[str], has_change_filter: bool) -> sa.Select[Any]:
    query = _SELECT_PAGE
    if states:
        query = query.where(trials.c.state.in_([sa.literal(state) for state in states]))
    return query.where(_IS_CHANGED) if has_change_filter else query


def list_changed_trials(db: Connection, study: StudyRow, since: int) -> Iterator[TrialRow]:
    """Yield the trials whose change number exceeds `since`, in unspecified order."""
    return iter(_fetch_trials(db, _SELECT_CHANGED, study, since=since)) if since else list_trials(db, study)


def list_queued_trials(db: Connection, study: StudyRow, is_requeued: bool) -> Iterator[TrialRow]:
    return _paginate_trials(db, _SELECT_QUEUED_PAGE, study, 0, is_requeued=is_requeued)


def list_expired_trials(db: Connection, study: StudyRow) -> list[TrialRow]:
    return _fetch_trials(db, _SELECT_EXPIRED, study, now=study.now)


def list_orphaned_trials(db: Connection, study: StudyRow, worker: str, session: str) -> list[TrialRow]:
    """Return the running trials of `worker` that belong to a session other than `session`."""
    rows = _fetch_trials(db, _SELECT_ORPHANED, study, worker=worker, session=session)
    return sorted(rows, key=attrgetter("number"))


def list_repeats(db: Connection, study: StudyRow, key: str) -> list[TrialRow]:
    return _fetch_trials(db, _SELECT_REPEATS, study, key=key)


def find_best_trial(db: Connection, study: StudyRow) -> TrialRow | None:
    """Return the trial with the highest score. A tie goes to the lowest trial number."""
    return next(iter(_fetch_trials(db, _SELECT_BEST, study)), None)


def sum_costs(db: Connection, study: StudyRow) -> float:
    """Return the total cost of the finished trials, less those that were added from outside the study."""
    return float(db.execute(_SUM_COSTS, {"study": study.id}).scalar_one() or 0.0)


def count_leased_trials(db: Connection, study: StudyRow, live_only: bool = False) -> int:
    """Count the running trials with a lease. `live_only` excludes expired leases and grace periods."""
    query = _COUNT_LIVE_LEASES if live_only else _COUNT_LEASES
    return int(db.execute(query, {"study": study.id, "now": study.now}).scalar_one())


def renew_leases(db: Connection, study: StudyRow, uids: Sequence[str]) -> None:
    db.execute(_RENEW_LEASES, {"study": study.id, "now": study.now, "uids": uids})


def list_revisions(db: Connection, study: StudyRow, trial_number: int) -> list[ResultRow]:
    query = (
        sa.select(*(results.c[key] for key in _RESULT_KEYS))
        .where(results.c.study_id == study.id, results.c.number == trial_number)
        .order_by(results.c.revision)
    )
    return [ResultRow(*row) for row in db.execute(query)]


def _execute_many(
    db: Connection, statement: sa.Executable, parameter_names: Sequence[str], rows: Iterable[Sequence[Any]]
) -> None:
    for batch in batched(rows, _MAX_ROWS_PER_WRITE, strict=False):
        db.execute(statement, [dict(zip(parameter_names, row, strict=True)) for row in batch])


def insert_trials(db: Connection, study: StudyRow, rows: Sequence[TrialRow]) -> None:
    values = ((study.id, *_get_trial_values(row)) for row in rows)
    _execute_many(db, _INSERT_TRIAL, ("study_id", *_TRIAL_KEYS), values)


def update_trials(db: Connection, study: StudyRow, rows: Sequence[TrialRow]) -> None:
    values = ((study.id, row.number, *_get_mutable_values(row)) for row in rows)
    _execute_many(db, _UPDATE_TRIAL, ("study", "trial", *_MUTABLE_KEYS), values)


def insert_results(db: Connection, study: StudyRow, rows: Sequence[tuple[int, int, ResultRow]]) -> None:
    """Insert `rows`, each a tuple of trial number, revision and result."""
    values = ((study.id, number, revision, *_get_result_values(row)) for number, revision, row in rows)
    _execute_many(db, _INSERT_RESULT, ("study_id", "number", "revision", *_RESULT_KEYS), values)


def analyze_if_doubled(db: Connection, old_trial_count: int, new_trial_count: int) -> None:
    """Update Postgres's planner statistics when the trial count reaches the next power of two.

    Autovacuum may run much later. Until then the planner estimates that the study is empty, and chooses
    plans that scan all of its rows for each row.
    """
    has_doubled = new_trial_count.bit_length() > old_trial_count.bit_length()
    if has_doubled and new_trial_count >= _MIN_TRIALS_TO_ANALYZE and db.dialect.name == "postgresql":
        db.exec_driver_sql(_ANALYZE_TABLES)
