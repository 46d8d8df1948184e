"""Predictions from more results than one posterior can hold.

A point belongs to the cell with the nearest center, and is conditioned on the results nearest to that center.
The points of a cell share one factorization, and no prediction depends on the other points requested.
"""

from dataclasses import dataclass

import numpy as np

from asktell_server.gp.dataset import Observations
from asktell_server.gp.linalg import Array
from asktell_server.gp.metric import Metric
from asktell_server.gp.outliers import winsorize_outliers
from asktell_server.gp.posterior import GaussianProcess

_CELL_SIZE = 64  # results per cell, on average
_NEIGHBOR_COUNT = 400


@dataclass(frozen=True, eq=False)
class LocalGP:
    prior: GaussianProcess
    metric: Metric
    data: Observations
    """Values of output 0, in random order."""
    outlier_threshold: float

    def predict(self, x: Array) -> tuple[Array, Array]:
        """Return μ and σ², (m,) each."""
        means, variances = np.empty((2, len(x)))
        centers, lengthscales = self.data.x[::_CELL_SIZE], self.prior.kernel.lengthscales
        cells = self.metric.compute_squared_distances(x, centers, lengthscales).argmin(axis=1)
        for cell in np.unique(cells):
            distances = self.metric.compute_squared_distances(centers[[cell]], self.data.x, lengthscales)[0]
            posterior = self.prior.condition(self.data[np.argsort(distances)[:_NEIGHBOR_COUNT]])
            posterior = winsorize_outliers(posterior, self.metric, self.outlier_threshold)
            means[cells == cell], variances[cells == cell] = posterior.predict(x[cells == cell])
        return means, variances
