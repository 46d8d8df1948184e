"""Terms that subtract from an acquisition."""

from dataclasses import dataclass

import numpy as np

from asktell_server.gp.linalg import Array
from asktell_server.gp.metric import Metric
from asktell_server.optimizer.acquisition.base import Acquisition

_PENDING_PENALTY = 100.0
_INFEASIBILITY_PENALTY = 1e3


@dataclass(frozen=True)
class QuarticPenalty(Acquisition):
    """A soft box: q = Σ uᵢ⁴ with u = (x − center) / radius, saturating as q / (1 + q / `limit`)."""

    center: Array
    inverse_radius: Array
    limit: float
    free_offset: Array | float = 0.0
    """An offset from the center up to which the penalty is zero, in each column."""

    def evaluate_with_gradients(self, x: Array) -> tuple[Array, Array]:
        u, free = (x - self.center) * self.inverse_radius, self.free_offset * self.inverse_radius
        cube = u * u * u
        terms = np.maximum(cube * u - (u * free > 0) * np.square(free * free), 0)
        damping = 1 / (1 + (total := terms.sum(axis=1)) / self.limit)
        return -total * damping, (terms > 0) * cube * (-4 * self.inverse_radius) * (damping * damping)[
            :, None
        ]


@dataclass(frozen=True)
class LocalPenalty(Acquisition):
    """A steep penalty within `radius` of any of `points`."""

    metric: Metric
    points: Array
    radius: float

    def evaluate_with_gradients(self, x: Array) -> tuple[Array, Array]:
        depths = np.maximum(1 - self.metric.compute_squared_distances(x, self.points) / self.radius**2, 0)
        gradients = self.metric.differentiate_points(depths, x, self.points, np.full(x.shape[1], self.radius))
        return -_PENDING_PENALTY * np.vecdot(depths, depths), 2 * _PENDING_PENALTY * gradients


@dataclass(frozen=True)
class FeasibilityPenalty(Acquisition):
    """A steep quadratic penalty where `log_probability` is below `minimum`."""

    log_probability: Acquisition
    minimum: float

    def evaluate_with_gradients(self, x: Array) -> tuple[Array, Array]:
        values, gradients = self.log_probability.evaluate_with_gradients(x)
        shortfall = np.minimum(values - self.minimum, 0)
        return -_INFEASIBILITY_PENALTY * shortfall**2, -2 * _INFEASIBILITY_PENALTY * shortfall[
            :, None
        ] * gradients
