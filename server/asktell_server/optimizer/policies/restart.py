"""Restarts after convergence to a local optimum.

A surrogate that has resolved one basin is confident, and would refine it forever. So two trials in three then
go to a new search that sees only its own results, until that improves on the best result.
"""

import numpy as np

from asktell_server.gp.linalg import Indices
from asktell_server.optimizer.acquisition.penalties import QuarticPenalty
from asktell_server.optimizer.history import History
from asktell_server.optimizer.policies.bayesian import AcquisitionProblem, BayesianContext
from asktell_server.optimizer.policies.gains import GainBuilder
from asktell_server.optimizer.policies.trust_region import plan_phase
from asktell_server.optimizer.surrogates.cache import BASIN_RADIUS

# Both are relative to the gap between the best result and the lower quartile.
_MIN_PROGRESS = 1e-4
_MAX_SPREAD = 1e-3  # among the best d + 2 results; noise exceeds it

_MIN_STEP = 0.01  # two shorter steps in a row end a restart
_MAX_RESTART_SIZE = 200


def plan_restart(build_gain: GainBuilder, context: BayesianContext) -> AcquisitionProblem | None:
    """Under outcome constraints or fixed values the best results may not count, so there are no restarts."""
    history = context.history
    if history.definition.outcome_bounds or context.space.fixed or not _should_restart(context):
        return None
    rows = _find_restart_rows(history)
    if len(rows) >= context.config.initial_design_size and (
        model := context.surrogates.get_restart_model(rows)
    ):
        return plan_phase(build_gain, context, model, rows)._replace(source="restart")
    if not len(x := context.space.sample(1, context.rng)[:1]):
        return None
    attraction = QuarticPenalty(
        x[0], np.full(x.size, 10.0), np.inf
    )  # a random point, unless it probably fails
    posterior = context.surrogates.get_outcome(history.definition.objective).posterior
    return AcquisitionProblem([attraction], x, posterior, "restart")


def _should_restart(context: BayesianContext) -> bool:
    history, count = context.history, context.history.encoding.dimension + 2
    (rows, y), stall_length = (
        history.get_scores(history.definition.objective),
        context.config.restart_stall_length * count,
    )
    if not 0 < 2 * stall_length <= len(y) or (len(y) + len(context.pending_and_failed)) % 3 == 0:
        return False
    y, best = y / 2, np.argpartition(-y, count)[:count]  # differences of halves cannot overflow
    gap = y.max() - np.partition(y, len(y) // 4)[len(y) // 4]
    if y.max() - y[:-stall_length].max() >= _MIN_PROGRESS * gap or np.ptp(y[best]) >= _MAX_SPREAD * gap:
        return False
    # Next to penalty values all differences look small, and replicates agree without resolving a basin.
    x = history.x[rows[best]]
    return bool(np.median(np.ptp(x, axis=0)) < BASIN_RADIUS and len(np.unique(x, axis=0)) == count)


def _find_restart_rows(history: History) -> Indices:
    """Return the rows of the current restart. A restart ends when it converges or reaches the best basin."""
    rows, y = history.get_scores(history.definition.objective)
    best_x, rows = history.x[rows[y.argmax()]], rows[history.sources[rows] == "restart"][-_MAX_RESTART_SIZE:]
    is_end = np.abs(history.x[rows] - best_x).max(axis=1) < BASIN_RADIUS
    is_short = np.abs(np.diff(history.x[rows], axis=0)).max(axis=1) < _MIN_STEP
    is_end[2:] |= is_short[1:] & is_short[:-1]
    return np.asarray(rows[np.flatnonzero(is_end)[-1] + 1 :] if is_end.any() else rows)
