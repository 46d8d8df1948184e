"""Gradient ascent on an acquisition from several starts."""

from typing import Any

import numpy as np
from scipy.optimize import Bounds, minimize

from asktell_server.gp.linalg import Array, Indices, Mask
from asktell_server.optimizer.acquisition.base import Acquisition
from asktell_server.optimizer.config import OptimConfig
from asktell_server.optimizer.space.base import SearchSpace
from asktell_server.optimizer.space.constraint_system import ConstraintSystem
from asktell_server.optimizer.space.projection import compute_bounds

_LINE_SEARCH_LENGTHS = np.array([0.1, 0.4, 1.0, 2.0, 5.0])  # in quasi-Newton steps
_SLSQP_START_COUNT = 2
_SLSQP_UNIT = 0.05  # SLSQP's first step has about this length


def optimize_locally(
    acquisition: Acquisition,
    space: SearchSpace,
    starts: Array,
    step_sizes: Array | float,
    config: OptimConfig,
) -> Array:
    """Return valid points at local maxima near `starts`. `step_sizes` are the lengths of the first steps."""
    if not (is_free := space.is_continuous(starts)).any():
        return starts[:0]
    if constraints := space.constraints:
        pairs = zip(starts[:_SLSQP_START_COUNT], is_free, strict=False)
        maxima = np.array([_maximize_slsqp(acquisition, x, mask, constraints, config) for x, mask in pairs])
    else:
        maxima = maximize_bfgs(acquisition, starts, is_free, step_sizes, config)
    if len(valid := space.project(maxima)) == len(maxima):
        return valid
    # A maximum in a corner may have been tried already; then the best new point is next to it.
    return np.vstack([valid, space.project(maxima + 0.01 * (starts[: len(maxima)] - maxima))])


def maximize_bfgs(
    acquisition: Acquisition, starts: Array, is_free: Mask, step_sizes: Array | float, config: OptimConfig
) -> Array:
    """Run projected BFGS in the unit cube on the `is_free` entries of all `starts` at once.

    A call of the acquisition costs about the same for thirty points as for one, so each call evaluates a
    whole line search for every start. SciPy's optimizers evaluate one point per call.
    """
    x, (values, gradients) = starts.copy(), acquisition.evaluate_with_gradients(starts)
    gradients, lengths = gradients * is_free, _LINE_SEARCH_LENGTHS
    inverse = InverseHessian(step_sizes / np.sqrt(np.vecdot(gradients, gradients) + 1e-200), x.shape[1])
    low, high = np.minimum(x, 0)[:, None], np.maximum(x, 1)[:, None]  # label codes stay as they are
    for iteration in range(config.max_iterations):
        is_moving = is_free & np.where(gradients > 0, x < 1, x > 0)
        directions = inverse.multiply(gradients * is_moving) * is_moving
        gains = np.vecdot(directions, gradients)
        if iteration >= 2 and not ((gains > config.tolerance) & (values + 5 * gains > values.max())).any():
            break
        probes = np.minimum(np.maximum(x[:, None] + lengths[:, None] * directions[:, None], low), high)
        probe_values, probe_gradients = acquisition.evaluate_with_gradients(probes := np.concatenate(probes))
        choices = probe_values.reshape(len(x), -1).argmax(axis=1)
        best = choices + len(lengths) * np.arange(len(x))
        inverse.update(probes[best] - x, (gradients - probe_gradients[best]) * is_moving, lengths[choices])
        rows = np.flatnonzero(probe_values[best] > values)
        x[rows], gradients[rows] = probes[best[rows]], probe_gradients[best[rows]] * is_free[rows]
        values = np.maximum(values, probe_values[best])
    return x


class InverseHessian:
    """For each start, the BFGS estimate of the negated inverse Hessian, in the form scale · (I + AᵀB)."""

    def __init__(self, scale: Array, dimension: int) -> None:
        self._scale, self._a = scale, np.zeros((len(scale), 0, dimension))
        self._b = self._a

    def multiply(self, vectors: Array) -> Array:
        return np.asarray(self._scale[:, None] * (vectors + np.vecmat(np.matvec(self._b, vectors), self._a)))

    def update(self, steps: Array, gradient_changes: Array, best_lengths: Array) -> None:
        """Adapt the scale to the `best_lengths` of the line search, and update the concave cases."""
        curvature = np.vecdot(steps, gradient_changes)
        is_concave = curvature > 1e-12
        # The first step meets the largest curvature, so other directions allow longer steps.
        initial = 2.5 * curvature / (np.vecdot(gradient_changes, gradient_changes) + 1e-200)
        adapted = self._scale * np.sqrt(best_lengths) if self._a.size else initial
        self._scale = np.where(is_concave, adapted, self._scale * best_lengths)
        rate, expected = is_concave / np.maximum(curvature, 1e-12), self.multiply(gradient_changes)
        other = (0.5 + 0.5 * rate * np.vecdot(gradient_changes, expected))[:, None] * steps - expected
        pair = np.stack([other * (rate / self._scale)[:, None], steps], axis=1)
        self._a, self._b = (
            np.concatenate([self._a, pair], axis=1),
            np.concatenate([self._b, pair[:, ::-1]], axis=1),
        )


def _maximize_slsqp(
    acquisition: Acquisition, start: Array, is_free: Mask, constraints: ConstraintSystem, config: OptimConfig
) -> Array:
    """Maximize subject to the comparisons that hold at `start`, so that each `or` keeps its alternative."""
    is_selected = constraints.select_comparisons(
        constraints.to_points(start[None]), is_free[None, constraints.columns]
    )
    low, high = (
        constraints.from_quantities(np.full((1, len(start)), default), q)[0]
        for default, q in zip((0.0, 1.0), compute_bounds(constraints, is_selected), strict=True)
    )
    if not (is_free := is_free & (low < high)).any():
        return start

    def to_point(z: Array) -> Array:
        x = start.copy()
        x[is_free] = z * _SLSQP_UNIT
        return x

    def compute_loss(z: Array) -> tuple[float, Array]:
        values, gradients = acquisition.evaluate_with_gradients(to_point(z)[None])
        return -float(values[0]), -_SLSQP_UNIT * gradients[0, is_free]

    def build_constraint(kind: str, rows: Indices) -> dict[str, Any]:
        """Return the comparisons `rows` as functions that must be zero or positive, of unit slope."""
        has_low = np.isfinite(constraints.low[rows])
        bounds = np.where(has_low, constraints.low[rows], constraints.high[rows])
        scales = np.where(has_low, 1, -1) / np.abs(compute_jacobian(start, rows)).max(axis=1)
        return {
            "type": kind,
            "fun": lambda z: (
                scales
                * (
                    constraints.compute_sums(constraints.to_points(to_point(z)[None])).values[0, rows]
                    - bounds
                )
            ),
            "jac": lambda z: scales[:, None] * _SLSQP_UNIT * compute_jacobian(to_point(z), rows),
        }

    def compute_jacobian(x: Array, rows: Indices) -> Array:
        points, jacobian = constraints.to_points(x[None]), np.zeros((len(rows), len(x)))
        jacobian[:, constraints.columns] = constraints.compute_jacobian(points, rows[None])[
            0
        ] * constraints.compute_slopes(points.q)
        return jacobian[:, is_free]

    rows = np.flatnonzero(is_selected[0] & ~constraints.is_bound)
    rows = rows[compute_jacobian(start, rows).any(axis=1)]
    groups = {"eq": rows[constraints.is_equality[rows]], "ineq": rows[~constraints.is_equality[rows]]}
    z = minimize(
        compute_loss,
        start[is_free] / _SLSQP_UNIT,
        jac=True,
        method="SLSQP",
        bounds=Bounds(low[is_free] / _SLSQP_UNIT, high[is_free] / _SLSQP_UNIT),
        constraints=[build_constraint(kind, group) for kind, group in groups.items() if len(group)],
        options={"maxiter": config.max_iterations, "ftol": config.tolerance / 30},
    ).x
    return to_point(z) if np.isfinite(z).all() else start
