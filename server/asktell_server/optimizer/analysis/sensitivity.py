"""Parameter importances: total Sobol indices of a posterior mean over the whole space."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
lazy from scipy.stats import qmc

from asktell_server.gp.cross_validation import compute_loo_residuals
from asktell_server.gp.dataset import Dataset
from asktell_server.gp.fit import fit_gp
from asktell_server.gp.linalg import Array
from asktell_server.gp.model import GPSpec
from asktell_server.gp.posterior import Posterior
from asktell_server.gp.screening import detect_outliers
from asktell_server.optimizer.config import OptimizerConfig
from asktell_server.optimizer.history import History
from asktell_server.optimizer.space.encoding import Encoding
from asktell_server.optimizer.surrogates.predictive import select_final_results
from asktell_server.optimizer.surrogates.specification import restrict_warps

_MIN_RESULTS, _MAX_RESULTS, _MAX_CLUSTERS = 30, 2000, 200
_CLUSTER_RADIUS = 0.05  # an RMS distance


def compute_total_sobol_indices(
    posterior: Posterior, encoding: Encoding, names: Sequence[str], rng: np.random.Generator
) -> Array:
    """Use the estimator of Jansen (1999), and scale the indices of `names` to add up to 1."""
    d = encoding.dimension

    def predict_mean(u: Array) -> Array:
        x = encoding.round_to_grid(encoding.transform_from_unit_cube(u))
        return posterior.predict_mean(np.where(encoding.is_active(x), x, encoding.inactive_x))

    # The first two dimensions of a Sobol sequence are the most uniform pair, so they give each column's pair.
    points: Array = qmc.Sobol(d + 2, rng=rng).random(256)
    first, second, rest = points[:, :1], points[:, 1:2], points[:, 2:]
    effects = np.empty(len(names))
    for index, column in enumerate(encoding.columns[name] for name in names):
        a, b = (predict_mean(np.where(np.arange(d) == column, part, rest)) for part in (first, second))
        effects[index] = np.mean((a - b) ** 2)
    return effects / effects.sum() if effects.sum() > 1e-24 else np.zeros(len(names))


def fit_global_model(
    history: History, name: str, config: OptimizerConfig, rng: np.random.Generator
) -> Posterior | None:
    """Return a model in which each cluster of results counts once, or None to use the predictive model.

    A search concentrates its results at the optimum. Fitted on all of them, the lengthscales and the warp
    would describe only that region.
    """
    rows, y = select_final_results(history, name)
    if len(rows) < _MIN_RESULTS or history.definition.model.is_customized:
        return None
    sample = rng.permutation(len(rows))[:_MAX_RESULTS]
    dataset = _average_clusters(
        Dataset.from_values(history.encoding.metric, history.x[rows[sample]], y[sample])
    )
    spec = GPSpec(restrict_warps(replace(config.predictive_gp, cold_start_count=1)))
    posterior = fit_gp(dataset, spec, None, rng).posterior
    if np.abs(compute_loo_residuals(posterior)[0]).max() < 1:  # no outlier matters at this scale
        return posterior
    return fit_gp(dataset[detect_outliers(dataset, spec, rng).residuals == 0], spec, None, rng).posterior


def _average_clusters(dataset: Dataset) -> Dataset:
    """Return the mean point and value of each cluster, which is a result and its unassigned neighbors."""
    x, y, points, values = dataset.x, dataset.y[:, 0], list[Array](), list[float]()
    while len(x) and len(points) < _MAX_CLUSTERS:
        is_member = dataset.metric.compute_rms_distances(x[:1], x)[0] < _CLUSTER_RADIUS
        points.append(np.where(dataset.metric.is_categorical, x[0], x[is_member].mean(axis=0)))
        values.append((y[is_member] / is_member.sum()).sum())
        x, y = x[~is_member], y[~is_member]
    return Dataset.from_values(dataset.metric, np.array(points), np.array(values))
