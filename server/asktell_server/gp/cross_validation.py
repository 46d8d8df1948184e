"""Leave-one-out residuals in closed form (Rasmussen and Williams 2006, section 5.4.2)."""

import numpy as np

from asktell_server.gp.linalg import Array
from asktell_server.gp.posterior import Posterior


def compute_loo_residuals(posterior: Posterior) -> tuple[Array, Array]:
    """Return each value of output 0 minus its prediction from the other trials, and the variance of that."""
    data, count, inverse = posterior.data, len(posterior.targets.z), posterior.inverse_cholesky
    variances = 1 / np.vecdot(inverse.T[:count], inverse.T[:count])
    residuals = posterior.weights[:count] * variances
    derivative_rows = np.flatnonzero(data.derivative_index >= 0)
    for row in range(count if len(derivative_rows) else 0):  # a value's gradient is left out with it
        rows = np.append(row, derivative_rows[(data.x[derivative_rows] == data.x[row]).all(axis=1)])
        covariance = np.linalg.pinv(inverse[:, rows].T @ inverse[:, rows], hermitian=True)[0]
        residuals[row], variances[row] = covariance @ posterior.weights[rows], covariance[0]
    return residuals, variances


class LeaveOneOut:
    """Leave-one-out scores, updated as observations are removed. `weights` is K⁻¹ (z − m)."""

    def __init__(self, inverse_cholesky: Array, weights: Array) -> None:
        self.weights = weights
        self.removed_rows: list[int] = []
        self._inverse, self._precisions = inverse_cholesky, np.vecdot(inverse_cholesky.T, inverse_cholesky.T)
        self._downdates = np.empty((0, len(weights)))

    def compute_scores(self) -> Array:
        """Return the squared standardized residuals; −1 for removed observations."""
        scores: Array = self.weights**2 / self._precisions
        scores[self.removed_rows] = -1.0
        return scores

    def remove(self, row: int) -> None:
        scale = np.sqrt(self._precisions[row])
        downdate = (self._inverse[:, row] @ self._inverse - self._downdates[:, row] @ self._downdates) / scale
        self.weights = self.weights - downdate * (self.weights[row] / scale)
        self._precisions = np.maximum(self._precisions - downdate * downdate, 1e-9)
        self._downdates = np.vstack([self._downdates, downdate])
        self.removed_rows.append(row)
