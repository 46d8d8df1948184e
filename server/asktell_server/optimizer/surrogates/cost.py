"""The cost of a trial: a Gaussian process on its logarithm, around a cost proportional to the fidelity."""

from dataclasses import dataclass, replace

import numpy as np

from asktell.domain.parameters import Levels
from asktell_server.gp.config import GPConfig
from asktell_server.gp.dataset import Dataset
from asktell_server.gp.fit import FittedGP, WarmStart, fit_gp
from asktell_server.gp.linalg import Array
from asktell_server.gp.model import GPSpec
from asktell_server.optimizer.history import COMPLETED, History
from asktell_server.optimizer.surrogates.specification import remove_warps

_MAX_RESULT_COUNT = 150  # the latest, which are where the search is


@dataclass(frozen=True)
class CostModel:
    history: History
    model: FittedGP | None
    """Of the log cost minus `compute_log_fidelity`. None if no cost is measured."""

    def predict_log(self, x: Array) -> Array:
        """Return the log of the median cost at each point."""
        log_fidelity = compute_log_fidelity(self.history, x)
        if self.model is None:
            return log_fidelity
        return log_fidelity + self.model.transform.inverse(self.model.posterior.predict_mean(x))

    def predict(self, x: Array) -> Array:
        """Return the median cost at each point; 0 while its unit is unknown."""
        if self.model is None and self.history.definition.cost:
            return np.zeros(len(x))
        return np.exp(self.predict_log(x))


def compute_log_fidelity(history: History, x: Array) -> Array:
    """Return the log of the fidelity's value at each point; 0 unless its values are positive numbers."""
    fidelity, encoding = history.definition.fidelity, history.encoding
    if fidelity is None or not fidelity.is_positive:
        return np.zeros(len(x))
    values = encoding.to_raw(x)[:, encoding.columns[fidelity.name]]
    if isinstance(fidelity.parameter, Levels):
        values = np.array(fidelity.parameter.values, dtype=float)[np.rint(values).astype(int)]
    return np.log(values)


def fit_cost_model(
    history: History, config: GPConfig, warm_start: WarmStart | None, rng: np.random.Generator
) -> FittedGP | None:
    """Fit on completed trials only: the cost of a failed or stopped trial is that of a partial evaluation."""
    rows = np.flatnonzero((history.stages == COMPLETED) & (history.costs >= 0))[-_MAX_RESULT_COUNT:]
    x, costs = history.x[rows], history.costs[rows]
    if not history.definition.cost or not costs.any():
        return None
    y = np.log(np.maximum(costs, costs[costs > 0].min() / 2)) - compute_log_fidelity(history, x)
    spec = GPSpec(replace(remove_warps(config), mean_quantile=0.5))
    return fit_gp(Dataset.from_values(history.encoding.metric, x, y), spec, warm_start, rng)
