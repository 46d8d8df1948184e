"""Enumeration of a finite space, one column at a time, pruning what can no longer satisfy the constraints."""

import numpy as np

from asktell.domain.parameters import Range
from asktell_server.gp.linalg import Array, Mask
from asktell_server.optimizer.space.constraint_system import ConstraintSystem
from asktell_server.optimizer.space.encoding import Encoding


def enumerate_points(
    encoding: Encoding, is_fixed: Mask, fixed_x: Array, constraints: ConstraintSystem | None, limit: int
) -> Array | None:
    """Return all valid points, or None if there are more than `limit`."""
    x, is_decided = np.where(is_fixed, fixed_x, encoding.inactive_x)[None], np.zeros_like(is_fixed)
    for column in encoding.order:
        is_active, is_decided[column] = encoding.is_active(x)[:, column], True
        x[~is_active, column] = encoding.inactive_x[column]
        if not is_fixed[column] and is_active.any():
            if not encoding.is_discrete[column]:
                return None
            x[is_active, column] = 0.0
            first, last = np.zeros(is_active.sum()), np.full(is_active.sum(), encoding.sizes[column] - 1)
            if (
                constraints
                and column in constraints.columns
                and isinstance(encoding.parameters[column], Range)
            ):
                rates = (
                    constraints.linear_weights[
                        _select_rows(constraints), constraints.columns.searchsorted(column)
                    ]
                    * encoding.step[column]
                )
                slack = _compute_slack(constraints, x[is_active], is_decided, is_fixed)
                ends = slack[:, :, rates != 0] / rates[rates != 0]
                first = np.maximum(first, np.ceil(ends.min(axis=0).max(axis=1, initial=0)))
                last = np.minimum(last, np.floor(ends.max(axis=0).min(axis=1, initial=np.inf)))
            counts = np.maximum(last - first + 1, 0)
            if counts.sum() > (max(limit, min(16 * limit, 2**16)) if constraints else limit):
                return None
            rows = np.repeat(np.arange(len(counts)), counts.astype(int))
            indices = np.arange(len(rows)) + (first + counts - counts.cumsum())[rows]
            expanded, raw = x[is_active][rows], np.tile(encoding.low, (len(rows), 1))
            raw[:, column] += indices * encoding.step[column]
            expanded[:, column] = encoding.from_raw(raw)[:, column]
            x = np.vstack([x[~is_active], expanded])
        if constraints:
            lower, upper = _compute_slack(constraints, x, is_decided, is_fixed)
            x = x[((lower <= 0) & (upper >= 0)).all(axis=1)]
        if len(x) > limit:
            return None
    return x[constraints.is_satisfied(x)] if constraints else x


def _select_rows(constraints: ConstraintSystem) -> Mask:
    """Return the comparisons that can prune incomplete points. The others test complete ones."""
    return constraints.is_linear & constraints.is_unconditional


def _compute_slack(constraints: ConstraintSystem, x: Array, is_decided: Mask, is_fixed: Mask) -> Array:
    """Return the range (2, m, c) by which each sum may change while the undecided columns can satisfy it."""
    rows = _select_rows(constraints)
    columns, weights = constraints.columns, constraints.linear_weights[rows]
    is_conditional, is_fixed = np.isin(columns, list(constraints.encoding.conditions)), is_fixed[columns]
    is_decided = is_decided[columns] | (is_fixed & ~is_conditional)
    if (is_fixed & ~is_decided).any():
        return np.multiply.outer([-np.inf, np.inf], np.ones((len(x), len(weights))))
    min_q = np.where(is_conditional, np.minimum(constraints.min_q, 0), constraints.min_q)
    max_q = np.where(is_conditional, np.maximum(constraints.max_q, 0), constraints.max_q)
    ends = np.array([weights * min_q, weights * max_q])
    tolerance = 1e-9 * np.abs(ends).sum(axis=(0, 2))
    sums = (constraints.to_points(x).q * is_decided) @ weights.T
    lowest, highest = sums + ends.min(axis=0) @ ~is_decided, sums + ends.max(axis=0) @ ~is_decided
    return np.array(
        [constraints.low[rows] - tolerance - highest, constraints.high[rows] + tolerance - lowest]
    )
