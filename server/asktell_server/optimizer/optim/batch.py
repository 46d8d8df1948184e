"""Several points from one maximization, for when so many trials are pending that each matters little."""

from collections.abc import Iterator

import numpy as np

from asktell_server.gp.linalg import Array
from asktell_server.gp.posterior import Posterior
from asktell_server.optimizer.optim.maximize import RankedCandidates

_MIN_DISTANCE = 0.01  # between points of one batch, in the maximum norm


def select_diverse_batch(candidates: RankedCandidates, posterior: Posterior, count: int) -> Iterator[Array]:
    """Yield the best candidates, each penalized by the variance that the earlier ones will remove."""
    x, values = candidates.x[: 4 * count + 128], candidates.values[: 4 * count + 128].copy()
    if count == 1 or not len(x):
        yield from x[:1]
        return
    covariance, factor = posterior.predict_covariance(x), np.zeros((count, len(x)))
    variance = initial_variance = np.maximum(covariance.diagonal(), 1e-12)
    for step in range(min(count, len(x))):  # a Cholesky factorization, pivoted on the selected points
        index = np.argmax(values + 2 * np.log(variance / initial_variance))
        yield x[index]
        values[np.abs(x - x[index]).max(axis=1) < _MIN_DISTANCE] -= 1e6
        values[index] = -np.inf
        if variance[index] > 1e-9:
            factor[step] = (covariance[index] - factor[:, index] @ factor) / np.sqrt(variance[index])
            variance = np.maximum(variance - factor[step] ** 2, 1e-6 * initial_variance)
