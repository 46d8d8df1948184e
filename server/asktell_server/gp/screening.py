"""Gross outliers, which predictions exclude and report. The test is stricter than that of `outliers`.

Outliers mask each other, since a model that is fitted on them has a large noise. So the results with the
largest leave-one-out residuals are trimmed, and those that a fit to the remainder explains are reinstated.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from asktell_server.gp.cross_validation import LeaveOneOut
from asktell_server.gp.dataset import Dataset
from asktell_server.gp.fit import fit_gp
from asktell_server.gp.linalg import Array, Indices, Mask
from asktell_server.gp.model import GPSpec
from asktell_server.gp.outliers import NEIGHBOR_DISTANCE
from asktell_server.gp.posterior import Posterior

# Residuals and standard deviations are in standard deviations of the results.
_MIN_RESULTS = 8
_TRIMMED_FRACTION = 0.2
_OUTLIER_PROBABILITY, _OUTLIER_SCALE = 0.02, 2.0  # the Cauchy component of the residuals
_REPLICATE_DISTANCE = 1e-3
_MAX_PREDICTION_SD = 0.5  # a less certain prediction refutes nothing
_MAX_JUMP = 2.0  # above the best regular result, in ranges of the regular results
_MIN_DISCONTINUITY_SIZE = 3  # fewer points are often separable from the others by chance


class OutlierReport(NamedTuple):
    residuals: Array
    """Each outlier minus its prediction from the other results; zero for those."""
    is_peak: Mask
    """The results that are too good to be noise, and that no other result refutes."""


def detect_outliers(dataset: Dataset, spec: GPSpec, rng: np.random.Generator) -> OutlierReport:
    """Test the values of output 0, all of which must be measured."""
    x, y, count = dataset.x, dataset.y[:, 0], len(dataset.x)
    is_suspect = np.zeros(count, dtype=bool)
    if count < _MIN_RESULTS:
        return OutlierReport(np.zeros(count), is_suspect)
    distances = dataset.metric.compute_rms_distances(x, x)
    groups = _group_replicates(distances, y)
    is_first = groups == np.arange(count)  # agreeing replicates count once, or they would mask each other
    spec = GPSpec(replace(spec.config, cold_start_count=1), spec.kernel)

    def fit_without(is_excluded: Mask) -> tuple[Posterior, Array, Array]:
        model = fit_gp(Dataset.from_values(dataset.metric, x, y)[~is_excluded], spec, None, rng)
        known_variance = np.fmax(model.transform.transform_noise(y, dataset.noise[:, 0]), 0)
        return model.posterior, model.transform.forward(y).clip(-1e6, 1e6), known_variance

    for _ in range(2):
        posterior, z, _ = fit_without(is_suspect | ~is_first)
        trimmed = np.flatnonzero(is_first & is_suspect)
        posterior = posterior.condition(x[trimmed], z[trimmed], posterior.noise_variance)
        loo, rows = LeaveOneOut(posterior.inverse_cholesky, posterior.weights), np.flatnonzero(is_first)
        for _ in range(int(_TRIMMED_FRACTION * len(rows))):
            loo.remove(int(loo.compute_scores().argmax()))
        is_suspect = np.isin(groups, rows[np.argsort(is_suspect[rows], kind="stable")][loo.removed_rows])
    while is_suspect.any():
        posterior, z, known_variance = fit_without(is_suspect)
        mean, variance = posterior.predict(x)
        residuals, sd = (z - mean) * is_suspect, np.sqrt(variance + posterior.noise_variance + known_variance)
        if (is_gross := is_suspect & _is_gross_error(residuals, sd))[is_suspect].all():
            is_gross &= ~np.isin(groups, groups[~is_first])  # replicates confirm each other
            rows = np.flatnonzero(is_gross)
            is_implausible, ordered_x = _is_implausible(y, ~is_suspect), x * dataset.metric.is_ordered
            is_gross[rows] = _is_refuted(
                ordered_x, distances[rows], z, residuals, rows, sd, is_implausible[rows]
            )
            return OutlierReport(residuals * is_gross, ~is_gross & (residuals > 0))
        is_suspect = is_gross
    return OutlierReport(np.zeros(count), is_suspect)


def _group_replicates(distances: Array, y: Array) -> Indices:
    """Return for each result the first of its replicates if they all agree, and otherwise its own row."""
    is_replicate, y = distances < _REPLICATE_DISTANCE, y / 4  # so that no difference overflows
    distinct = y[np.unique(is_replicate.argmax(axis=1))]
    tolerance = 0.5 * np.median(np.abs(distinct - np.median(distinct)))
    agrees = ~(is_replicate & (np.abs(y - y[:, None]) > tolerance)).any(axis=1)
    return np.where(agrees, (is_replicate & agrees).argmax(axis=1), np.arange(len(y)))


def _is_gross_error(residuals: Array, sd: Array) -> Mask:
    """Return where a Cauchy outlier is likelier than a Student's t error with four degrees of freedom."""
    regular_density = 0.375 / sd * (1 + (residuals / sd) ** 2 / 4) ** -2.5
    outlier_density = 1 / (np.pi * _OUTLIER_SCALE * (1 + (residuals / _OUTLIER_SCALE) ** 2))
    return _OUTLIER_PROBABILITY * outlier_density > regular_density


def _is_implausible(y: Array, is_regular: Mask) -> Mask:
    """Return which results are too far above the others to be a narrow peak.

    If the regular results are skewed to the good side, as in a screen with rare hits, none is.
    """
    worst, median, best = np.quantile(y[is_regular] / 4, [0, 0.5, 1])  # so that no difference overflows
    return ((y / 4 - best) / _MAX_JUMP > best - worst) & ((best - median) / 3 < median - worst)


def _is_refuted(
    x: Array, distances: Array, z: Array, residuals: Array, rows: Indices, sd: Array, is_implausible: Mask
) -> Mask:
    """Return which suspects in `rows` are neither part of a narrow peak nor beyond a discontinuity."""
    distances[np.arange(len(rows)), rows] = np.inf
    neighbors, is_regular = distances.argsort(axis=1)[:, :4], residuals == 0
    shortfalls = (z[rows, None] - z[neighbors]) / residuals[rows, None]
    is_supported = (shortfalls[:, 0] < 0.5) & ~is_regular[neighbors[:, 0]]
    is_supported |= ((np.abs(shortfalls) < 0.25) & is_regular[neighbors]).any(axis=1)
    is_good, is_suspect = residuals[rows] > 0, np.ones(len(rows), dtype=bool)
    for is_on_side in (is_good, ~is_good):  # a few outliers are supported by chance, but not most of them
        is_suspect[is_on_side] = 2 * is_supported[is_on_side].sum() < is_on_side.sum()
    if (~is_good).sum() >= _MIN_DISCONTINUITY_SIZE and _is_separable(x[rows[~is_good]], x[is_regular]):
        is_suspect &= is_good
    has_neighbor, is_predictable = distances.min(axis=1) < NEIGHBOR_DISTANCE, sd[rows] < _MAX_PREDICTION_SD
    is_refuted = is_suspect & (has_neighbor | is_predictable & ~is_good | is_implausible)
    evidence_count = is_refuted.sum() + (is_suspect & (has_neighbor | is_predictable)).sum()
    return is_suspect if evidence_count > 2 else is_refuted  # the study evidently produces outliers


def _is_separable(a: Array, b: Array) -> bool:
    """Return whether the convex hulls of the two sets of points are disjoint."""
    membership = np.repeat(np.eye(2), [len(a), len(b)], axis=1)
    target = np.append(np.zeros(a.shape[1]), [1.0, 1.0])
    return bool(nnls(np.vstack([np.vstack([a, -b]).T, membership]), target)[1] > 1e-9)
