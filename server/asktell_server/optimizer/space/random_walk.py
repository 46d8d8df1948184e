"""Markov chains that spread over a feasible set which is too small for rejection sampling.

The chains move in the unit cube, so they are uniform in each parameter's own scale. They treat numeric grids
as continuous, because the neighbors of a feasible grid point can all be infeasible.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from asktell_server.gp.linalg import Array, Indices, Mask
from asktell_server.optimizer.space.constraint_system import ConstraintSystem
from asktell_server.optimizer.space.projection import project_points

CHAIN_COUNT = 128
_STEPS_PER_COLUMN, _MAX_STEPS = 24, 480
_SNAPSHOT_COUNT = 8
_ITERATIONS_PER_STEP = 5  # of the projection onto equalities
_START_INSETS = (
    0.01,
    1e-4,
    0.0,
    0.0,
    0.0,
)  # a chain that starts in a corner of many inequalities stays there


@dataclass(frozen=True)
class RandomWalk:
    system: ConstraintSystem
    columns: Indices
    """Those that are not fixed, and that the constraints depend on."""
    is_required: Mask
    """The columns that must stay active."""
    is_movable: Callable[[Array], Mask]
    """Returns the entries of points that a projection may change."""

    def explore(self, x: Array, rng: np.random.Generator) -> Array:
        """Starting from `x`, return points spread over the feasible set, or else the least infeasible."""
        step_count = min(_STEPS_PER_COLUMN * len(self.columns), _MAX_STEPS)
        for inset in _START_INSETS:
            projected = project_points(self.system, x, self.is_movable(x), inset)
            is_feasible = self.system.is_satisfied(projected)
            if is_feasible.sum() >= len(x) / 4:
                break
            if not inset:
                x = self.advance(projected, step_count // 2, rng)
        if not is_feasible.any():
            return x[np.argsort(self.system.compute_violation(x))]
        snapshots = [self.advance(np.resize(projected[is_feasible], x.shape), step_count // 2, rng)]
        for _ in range(_SNAPSHOT_COUNT):
            snapshots.append(self.advance(snapshots[-1], step_count // (2 * _SNAPSHOT_COUNT), rng))
        return np.vstack(snapshots[1:])

    def advance(self, x: Array, step_count: int, rng: np.random.Generator) -> Array:
        """Take Metropolis steps in one column each. A step is accepted unless it increases the violation."""
        system, encoding = self.system, self.system.encoding
        violations = system.compute_violation(x)
        # No step lands on an alternative such as `a == 0`, so none may leave it either.
        is_kept = np.zeros(x.shape, dtype=bool)
        is_kept[:, system.columns] = (system.to_points(x).q == 0) & (violations == 0)[:, None]
        is_kept &= self.is_movable(x) & np.isin(
            np.arange(encoding.dimension), np.intersect1d(system.equality_columns, system.branch_columns)
        )
        for _ in range(step_count if len(self.columns) else 0):
            is_changed = np.arange(encoding.dimension) == rng.choice(self.columns, (len(x), 1))
            is_changed &= ~is_kept
            is_movable = self.is_movable(x)
            shifted = x + 10 ** rng.uniform(-2, 0, (len(x), 1)) * rng.standard_normal((len(x), 1))
            proposals = np.where(is_changed, shifted, x)
            if (is_resampled := is_changed & ~is_movable).any():
                uniform = encoding.transform_from_unit_cube(rng.random(x.shape))
                proposals = np.where(is_resampled, encoding.round_to_grid(uniform), proposals)
            if system.is_equality.any():
                is_free = self.is_movable(proposals) & ~is_changed
                proposals = project_points(
                    system, proposals, is_free, 0.0, system.is_equality, _ITERATIONS_PER_STEP
                )
            is_outside = ((proposals <= 0) | (proposals >= 1)) & (proposals != x) & ~is_resampled
            new_violations = system.compute_violation(proposals)
            is_accepted = (new_violations <= violations) & ~(is_outside.any(axis=1) & (violations == 0))
            is_accepted &= encoding.is_active(proposals)[:, self.is_required].all(axis=1)
            x = np.where(is_accepted[:, None], np.where(is_outside, proposals.clip(0, 1), proposals), x)
            violations = np.where(is_accepted, new_violations, violations)
        return x
