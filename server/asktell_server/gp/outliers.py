"""Winsorization of results that the others contradict, such as typing errors and diverged runs.

A Gaussian likelihood could explain such a result only by raising the noise of all. It is replaced by its
prediction from the others. Every fit tests all results again, so later results can reinstate one.
"""

from dataclasses import replace

import numpy as np

from asktell_server.gp.cross_validation import LeaveOneOut
from asktell_server.gp.linalg import Array
from asktell_server.gp.metric import Metric
from asktell_server.gp.posterior import Posterior

NEIGHBOR_DISTANCE = 0.02
"""The RMS distance within which one result can refute another. A larger one would reject narrow peaks."""
_MIN_RESULTS = 10
_MAX_OUTLIER_FRACTION = 1 / 8


def compute_outlier_corrections(
    metric: Metric, x: Array, inverse_cholesky: Array, residuals: Array, threshold: float
) -> Array:
    """Return what to add to `residuals`, of which the first are values at `x`. Most corrections are zero.

    The value with the largest leave-one-out residual is removed until none exceeds `threshold` standard
    deviations. An unexpectedly good value may be a real optimum, so it is removed only if it has a neighbor.
    """
    weights, corrections = inverse_cholesky @ residuals @ inverse_cholesky, np.zeros(len(residuals))
    loo, sum_of_squares = LeaveOneOut(inverse_cholesky, weights), residuals @ weights
    outliers, tested_rows = loo.removed_rows, list[int]()
    for _ in range(int(_MAX_OUTLIER_FRACTION * len(x)) if len(x) >= _MIN_RESULTS else 0):
        scores = loo.compute_scores()[: len(x)]
        scores[tested_rows] = -1.0
        tested_rows.append(row := int(scores.argmax()))
        remainder, freedom = sum_of_squares - scores[row], len(residuals) - 2 - len(outliers)
        if remainder <= 0 or scores[row] * freedom / remainder < threshold**2:
            break
        if loo.weights[row] < 0 or (metric.compute_rms_distances(x[[row]], x) < NEIGHBOR_DISTANCE).sum() > 1:
            loo.remove(row)
            sum_of_squares = remainder
    if outliers:
        columns = inverse_cholesky[:, outliers]
        corrections[outliers] = -np.linalg.solve(columns.T @ columns, weights[outliers])
    return corrections


def winsorize_outliers(posterior: Posterior, metric: Metric, threshold: float) -> Posterior:
    """Return the posterior with the outliers among the values of output 0 winsorized."""
    x, inverse, data = posterior.targets.x, posterior.inverse_cholesky, posterior.data
    corrections = compute_outlier_corrections(metric, x, inverse, posterior.residuals, threshold)
    return replace(posterior, data=replace(data, z=data.z + corrections))
