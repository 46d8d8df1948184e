"""Moves points onto the feasible set, by Gauss-Newton steps on the comparisons that they violate."""

import numpy as np

from asktell_server.gp.linalg import Array, Mask
from asktell_server.optimizer.space.constraint_system import ConstraintSystem, Points

_MARGIN = 1e-12  # relative to the terms; keeps a continuous point feasible in any order of summation
_STRICT_MARGIN = 1e-6  # the same for < and >
_SNAP_DISTANCE = 1e-9  # in the unit cube; a value this close to a bound is set to the bound
_MAX_ITERATIONS = 30
_MAX_BLOCK_NUMBERS = 2**22


def project_to_grid(system: ConstraintSystem, x: Array, is_movable: Mask) -> Array:
    """Return feasible grid points near the grid points `x`, where changing `is_movable` entries finds one."""
    encoding, start, is_movable = system.encoding, x, is_movable.copy()
    x = project_points(system, x, is_movable)
    # Round one parameter at a time, so that the others compensate for it.
    for column in system.columns[encoding.is_discrete[system.columns]]:
        raw, size = encoding.to_raw(x), encoding.sizes[column]
        indices = (raw[:, column] - encoding.low[column]) / encoding.step[column]
        is_off_grid = np.abs(indices - np.rint(indices)) > min(_SNAP_DISTANCE * size, 0.1)
        rows = np.flatnonzero(is_off_grid & is_movable[:, column])
        is_movable[:, column] = False
        if len(rows):  # rounding back towards the start would violate an inequality again
            rounded = np.where(x[:, column] > start[:, column], np.ceil(indices), np.floor(indices))
            raw[:, column] = encoding.low[column] + rounded * encoding.step[column]
            x[rows, column] = encoding.from_raw(raw[rows])[:, column]
            x[rows] = project_points(system, x[rows], is_movable[rows])
    x = np.where(x != start, encoding.round_to_grid(x), start)
    return x[system.is_satisfied(x)]


def project_points(
    system: ConstraintSystem,
    x: Array,
    is_movable: Mask,
    inset: float = 0.0,
    is_enforced: Mask | bool = True,
    max_iterations: int = _MAX_ITERATIONS,
) -> Array:
    """Return a point for each of `x`, which is feasible if the iteration converges. Grids are ignored.

    `inset` is the distance in the unit cube to keep from inequalities. `is_enforced` (c,) selects the
    comparisons to consider.
    """
    if (block_count := 1 + len(x) * system.weights.size // _MAX_BLOCK_NUMBERS) > 1 and len(x) > 1:
        blocks = np.array_split(np.arange(len(x)), min(block_count, len(x)))
        return np.vstack(
            [project_points(system, x[b], is_movable[b], inset, is_enforced, max_iterations) for b in blocks]
        )
    points, is_free = system.to_points(x), is_movable[:, system.columns] & system.is_numeric
    is_selected, start = system.select_comparisons(points, is_free) & is_enforced, points.q.copy()
    low, high = (np.where(is_free, bound, start) for bound in compute_bounds(system, is_selected))
    _iterate(system, points, is_selected & ~system.is_bound, low, high, inset, max_iterations)
    is_changed = np.zeros_like(is_movable)
    is_changed[:, system.columns] = points.q != start
    return np.where(is_changed, system.from_quantities(x, points.q), x)


def compute_bounds(system: ConstraintSystem, is_selected: Mask) -> tuple[Array, Array]:
    """Return the bounds on q, (m, k), narrowed by the selected comparisons of one parameter with a number."""
    low, high = (np.tile(bound, (len(is_selected), 1)) for bound in (system.min_q, system.max_q))
    for row in np.flatnonzero(system.is_bound & is_selected.any(axis=0)):
        index, points = np.abs(system.linear_weights[row]).argmax(), is_selected[:, row]
        ends = np.sort(np.array([system.low[row], system.high[row]]) / system.linear_weights[row, index])
        if system.is_strict[row]:
            slope = system.compute_slopes(np.clip(ends[np.isfinite(ends)], system.min_q, system.max_q))[index]
            ends += _STRICT_MARGIN * slope * np.array([1, -1])
        low[points, index] = np.maximum(low[points, index], min(ends[0], system.max_q[index]))
        high[points, index] = np.minimum(high[points, index], max(ends[1], system.min_q[index]))
    return np.minimum(low, high), high


def _iterate(
    system: ConstraintSystem,
    points: Points,
    is_selected: Mask,
    low: Array,
    high: Array,
    inset: float,
    max_iterations: int,
) -> None:
    """Update `points.q` in place. A value on a bound stays there unless the error stops falling."""
    q, rows = points.q, np.arange(len(points.q))
    q[:] = _clip(q, low, high, _SNAP_DISTANCE * system.compute_slopes(q))
    last_errors = np.full(len(q), np.inf)
    for iteration in range(max_iterations if is_selected.any() else 0):
        current = points.select_rows(rows)
        sums, slopes = system.compute_sums(current), system.compute_slopes(current.q)
        with np.errstate(invalid="ignore"):
            margins = _MARGIN * sums.magnitudes
            reach = slopes @ np.abs(system.linear_weights).T + ~system.is_linear * sums.magnitudes
            insets = (
                2 * margins + np.maximum(inset, _STRICT_MARGIN * system.is_strict) * reach
            ) * ~system.is_equality
            below, above = system.low + insets - sums.values, sums.values - system.high + insets
            excess = np.where(is_selected[rows], np.maximum(below, above), np.nan)
            is_violated, is_binding = excess > np.maximum(margins, insets / 2), excess >= -margins
        if not (is_open := is_violated.any(axis=1)).any():
            return
        rows, slopes, is_binding = rows[is_open], slopes[is_open], is_binding[is_open]
        # Only the binding comparisons enter the linear system, so that its size does not grow with c.
        order = np.argsort(~is_binding, axis=1, kind="stable")[:, : is_binding.sum(axis=1).max()]
        errors = np.where(is_binding, np.where(below > above, below, -above)[is_open], 0.0)
        errors, is_binding = (np.take_along_axis(array, order, axis=1) for array in (errors, is_binding))
        normals = system.compute_jacobian(points.select_rows(rows), order) * is_binding[..., None]
        normals *= (slopes * (low[rows] < high[rows]))[:, None]
        with np.errstate(all="ignore"):
            norms = np.linalg.norm(normals, axis=2)
            norms = np.where((norms > 0) & np.isfinite(norms), norms, np.inf)
            normals, errors = (
                np.nan_to_num(normals / norms[..., None]),
                np.nan_to_num(errors / norms).clip(-1e6, 1e6),
            )
        total_errors, descent = np.linalg.norm(errors, axis=1), np.vecmat(errors, normals)
        is_stalled = (total_errors > 0.9 * last_errors[rows])[:, None]
        is_held = (q[rows] == low[rows]) & ~(is_stalled & (descent > 0))
        is_held |= (q[rows] == high[rows]) & ~(is_stalled & (descent < 0))
        steps = _solve_least_squares(normals * ~is_held[:, None], errors)
        snap_distance = _SNAP_DISTANCE * slopes * (iteration < _MAX_ITERATIONS // 2)
        q[rows] = _clip(q[rows] + steps * slopes, low[rows], high[rows], snap_distance)
        last_errors[rows] = total_errors
        rows = rows[steps.any(axis=1) | descent.any(axis=1) & ~is_stalled[:, 0]]
        if not len(rows):
            return


def _solve_least_squares(matrices: Array, targets: Array) -> Array:
    """Return the least-squares solutions of least norm, from the smaller of the two Gram matrices."""
    row_count, column_count = matrices.shape[1:]
    ridge = 1e-13 * np.eye(min(row_count, column_count))
    if row_count <= column_count:
        return np.vecmat(
            np.linalg.solve(matrices @ matrices.mT + ridge, targets[..., None])[..., 0], matrices
        )
    return np.linalg.solve(matrices.mT @ matrices + ridge, matrices.mT @ targets[..., None])[..., 0]


def _clip(q: Array, low: Array, high: Array, snap_distance: Array) -> Array:
    return np.where(q < low + snap_distance, low, np.where(q > high - snap_distance, high, q))
