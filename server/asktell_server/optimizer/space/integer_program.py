"""Finds feasible grid points that rounding misses, such as the solutions of 17 a + 29 b == 1000."""

from typing import Any

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

from asktell_server.gp.linalg import Array, Mask
from asktell_server.optimizer.space.constraint_system import ConstraintSystem


def solve_integer_program(
    system: ConstraintSystem, x: Array, is_movable: Mask, rng: np.random.Generator
) -> Array:
    """Return a grid point that satisfies the constraints as linearized at `x` (d,), or no row.

    The point is extreme in a random direction. Half of the time one parameter may not pass its value in `x`,
    which leads to points that are no vertices. The program's variables are z, with q = offset + basis · z.
    """
    encoding, points, is_free = system.encoding, system.to_points(x[None]), is_movable[system.columns]
    if not is_free.any():
        return x[None]
    variables = []  # the parameter, the unit and the upper bound of each z
    for index in np.flatnonzero(is_free).tolist():
        column = system.columns[index]
        if index in system.levels:  # one binary variable per level
            variables += [(index, level - system.min_q[index], 1.0) for level in system.levels[index]]
        elif encoding.is_discrete[column]:
            variables.append((index, encoding.step[column], encoding.sizes[column] - 1))
        else:
            variables.append((index, system.widths[index], 1.0))
    owners, units, upper_bounds = map(np.array, zip(*variables, strict=True))
    q, rows = points.q[0], np.flatnonzero(system.select_comparisons(points, is_free[None])[0])
    membership, offset = 1.0 * (np.arange(len(q))[:, None] == owners), np.where(is_free, system.min_q, q)
    basis, jacobian = membership * units, system.compute_jacobian(points, rows[None])[0]
    matrix, constant = jacobian @ basis, system.compute_sums(points).values[0, rows] + jacobian @ (offset - q)
    if not np.isfinite(matrix).all() or not np.isfinite(constant).all():
        return x[None][:0]
    # The solver's tolerance is absolute, and must stay below one step of a fine grid.
    ranges = (np.abs(jacobian) * system.widths).max(axis=1, initial=1e-300)
    steps = np.minimum(np.abs(matrix).min(axis=1, where=matrix != 0, initial=np.inf), ranges).clip(
        1e-9 * ranges
    )
    margins = 1e-3 * system.is_strict[rows]
    low, high = (
        (system.low[rows] - constant) / steps + margins,
        (system.high[rows] - constant) / steps - margins,
    )
    is_affected = matrix.any(axis=1)
    constraints = [
        LinearConstraint(matrix[is_affected] / steps[is_affected, None], low[is_affected], high[is_affected])
    ]
    constraints += [LinearConstraint(membership[index], 1, 1) for index in system.levels if is_free[index]]
    direction = rng.standard_normal(len(q)) / system.widths
    if rng.random() < 0.5:
        sign = np.sign(direction[index := rng.choice(owners)]) / system.widths[index]
        constraints.append(LinearConstraint(sign * basis[index], ub=sign * (q - offset)[index]))
    is_integer = encoding.is_discrete[system.columns[owners]]
    solution: Any = milp(
        -direction @ basis,
        constraints=constraints,
        integrality=is_integer,
        bounds=Bounds(0, upper_bounds),
        options={"node_limit": 2000, "mip_rel_gap": 0.5},
    ).x
    if solution is None:
        return x[None][:0]
    q = offset + basis @ np.where(is_integer, np.rint(solution), solution)
    return np.where(is_movable, system.from_quantities(x[None], q[None]), x)
