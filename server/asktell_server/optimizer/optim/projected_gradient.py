"""Projected gradient ascent along active outcome constraints.

Along an active constraint the acquisition is a ridge too thin for sampling. A line search stalls on it too,
because a straight step leaves a curved ridge, and only the next projection shows the gain.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls

from asktell_server.gp.linalg import Array, Mask
from asktell_server.gp.posterior import Posterior
from asktell_server.optimizer.acquisition.feasibility import OutcomeConstraint

_CONSTRAINT_MARGIN, _OBJECTIVE_BONUS = 0.4, 1.5  # in posterior standard deviations
_STEP_SIZES = np.geomspace(5e-4, 5, 6)  # the projection removes most of a long step
_IS_ASCENT_STEP = (True, True, True, False, False, True, False, False)  # the other steps only project
_MAX_FREE_COLUMNS = 100  # the cost of a projection is cubic in their number


def ascend_projected_gradient(
    objective: Posterior, constraints: Sequence[OutcomeConstraint], start: Array, is_free: Mask
) -> Array:
    """Return probably feasible points with a high upper confidence bound, for all step sizes at once."""
    slopes = np.abs(_compute_confidence_bound(objective, start[None], 0.0)[1][0]) * is_free
    free = np.argsort(-slopes)[: min(np.count_nonzero(slopes), _MAX_FREE_COLUMNS)]
    sides = [(c.posterior, sign, bound) for c in constraints for sign, bound in ((1, c.low), (-1, c.high))]
    sides = [side for side in sides if np.isfinite(side[2])]
    x, points = np.tile(start, (len(_STEP_SIZES), 1)), [start[None]]
    for is_ascent in _IS_ASCENT_STEP if len(free) else ():
        steps = np.zeros((len(x), len(free)))
        if is_ascent:
            gradients = _compute_confidence_bound(objective, x, _OBJECTIVE_BONUS)[1][:, free]
            steps = (
                _STEP_SIZES[:, None] * gradients / (np.linalg.norm(gradients, axis=1, keepdims=True) + 1e-30)
            )
        margins, normals = np.empty((len(x), len(sides))), np.empty((len(x), len(sides), len(free)))
        for index, (posterior, sign, bound) in enumerate(sides):
            values, gradients = _compute_confidence_bound(posterior, x, -sign * _CONSTRAINT_MARGIN)
            norms = sign * (np.linalg.norm(gradients[:, free], axis=1) + 1e-30)
            margins[:, index], normals[:, index] = (
                (values - bound) / norms,
                gradients[:, free] / norms[:, None],
            )
        x[:, free] = list(map(_project_step, x[:, free], steps, margins, normals, strict=True))
        if not is_ascent:
            points.append(x.copy())
    return np.vstack(points)


def _compute_confidence_bound(posterior: Posterior, x: Array, beta: float) -> tuple[Array, Array]:
    """Return μ + `beta` σ and its gradient."""
    mean, variance, mean_gradient, variance_gradient = posterior.predict_with_gradients(x)
    sd = np.sqrt(variance)
    return mean + beta * sd, mean_gradient + variance_gradient * (beta / (2 * sd))[:, None]


def _project_step(x: Array, step: Array, margins: Array, normals: Array) -> Array:
    """Return the x + s in the unit cube with `margins` + `normals` · s ≥ 0 and s nearest to `step`, or `x`.

    This is the least distance program of Lawson and Hanson (1974).
    """
    rows = np.vstack([normals, np.eye(len(x)), -np.eye(len(x))])
    violations = -np.concatenate([margins.clip(-1e3, 1e3), x, 1 - x]) - rows @ step
    system, target = np.vstack([rows.T, violations]), np.append(np.zeros(len(x)), 1.0)
    residuals = system @ nnls(system, target)[0] - target
    return np.clip(x + step - residuals[:-1] / residuals[-1], 0, 1) if residuals[-1] < -1e-9 else x
