"""Extrapolates the curves of stopped trials, so that a surrogate sees all trials at their last step."""

import math

import numpy as np

from asktell_server.gp.linalg import Array
from asktell_server.optimizer.history import COMPLETED, STOPPED, History

_MAX_REFERENCE_COUNT = 200  # the latest completed trials with a curve


def estimate_final_values(history: History) -> Array:
    """Return `history.values`, with the estimated final values of each trial that was stopped at a rung.

    The estimate adds the median change of the completed trials from that rung to their result. It never
    exceeds the best completed result, because the trial was behind that one.
    """
    stopped_rows = [row for row, curve in history.curves.items() if history.stages[row] == STOPPED]
    completed_rows = sorted(row for row in history.curves if history.stages[row] == COMPLETED)
    if not stopped_rows or not completed_rows:
        return history.values
    definition, estimates = history.definition, history.values.copy()
    last_rungs = np.array([max(history.curves[row]) for row in stopped_rows])
    for column, name in enumerate(definition.outcome_names):
        values = history.values[:, column].tolist()
        for rung in np.unique(last_rungs).tolist():
            changes = [
                values[row] - history.curves[row].get(rung, {}).get(name, math.nan)
                for row in completed_rows[-_MAX_REFERENCE_COUNT:]
            ]
            if changes := list(filter(math.isfinite, changes)):
                estimates[np.compress(last_rungs == rung, stopped_rows), column] += np.median(changes)
    for column, sign in enumerate(definition.objectives.values()):
        best = np.fmax.reduce(sign * history.values[history.stages == COMPLETED, column])
        signed = sign * estimates[stopped_rows, column]
        estimates[stopped_rows, column] = sign * np.where(signed > best, best, signed)
    return estimates
