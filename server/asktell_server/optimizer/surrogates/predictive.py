"""The model behind predictions, and the conversion of its output to the user's units.

Unlike the pessimistic surrogate of the search, it is fitted from a cold start on completed trials, excludes
gross outliers, and uses cross-validation to select its form and to calibrate its standard deviation.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from asktell_server.gp.cross_validation import compute_loo_residuals
from asktell_server.gp.dataset import Dataset, Observations
from asktell_server.gp.fit import FittedGP, fit_gp
from asktell_server.gp.linalg import Array, Indices, Mask
from asktell_server.gp.local_gp import LocalGP
from asktell_server.gp.model import GPSpec
from asktell_server.gp.posterior import Posterior
from asktell_server.gp.screening import detect_outliers
from asktell_server.optimizer.config import OptimizerConfig
from asktell_server.optimizer.history import STOPPED, History
from asktell_server.optimizer.scores import reflect_at_peak, transform_peak
from asktell_server.optimizer.surrogates.builder import build_problem
from asktell_server.optimizer.surrogates.replicate_noise import estimate_replicate_noise
from asktell_server.optimizer.surrogates.specification import remove_trend, remove_warps

# Equally probable values of a standard normal variable, without the far tails that a warp would amplify.
_NODES = ndtri((np.arange(64) + 0.5) / 64)
_NODES /= _NODES.std()
_MAX_VALUE = 1e306
_SMALL_SAMPLE_SIZE = 5.0  # with this many effective results, unknown hyperparameters double the uncertainty
_MAX_ERROR_RATIO = 0.8  # a trend or a warp extrapolates, so it must reduce the leave-one-out error this much


@dataclass(frozen=True, eq=False)
class PredictiveModel:
    """z is the model's scale, on which larger is better; y is the outcome as the user tells it."""

    model: FittedGP
    sign: float
    peak: float
    """The z to match, or infinity. If it is finite, z is linear in y."""
    limits: tuple[float, float]
    """The physical range of y."""
    rows: Indices
    """The trials of the posterior's values."""
    outlier_rows: Indices
    irregular_x: Array
    """Points around which predictions are unreliable: narrow peaks, and outliers on the unsafe side."""
    calibration_scale: float
    """The factor on the posterior standard deviation."""
    local_gp: LocalGP | None
    """All results, if the posterior holds only a subset."""

    @property
    def posterior(self) -> Posterior:
        return self.model.posterior

    def to_user(self, z: ArrayLike) -> Array:
        """Beyond its physical range, the outcome saturates."""
        return np.clip(self.sign * self.model.transform.inverse(z), *self.limits)

    def from_user(self, y: ArrayLike) -> Array:
        return self.model.transform.forward(self.sign * np.asarray(y))

    def compute_inverse_slope(self, z: ArrayLike) -> Array:
        """Return |dy/dz|."""
        return 1 / np.maximum(
            self.model.transform.compute_slope(self.model.transform.inverse(z)), 1 / _MAX_VALUE
        )

    def to_score(self, z: Array) -> Array:
        """Return `Definition.compute_score` of the y that corresponds to `z`."""
        return self.sign * self.to_user(reflect_at_peak(self.peak, z))

    def predict(self, x: Array, *, uses_all_results: bool = False) -> tuple[Array, Array]:
        """Return the mean and standard deviation of z. In a long study `uses_all_results` takes longer."""
        mean, variance = self.posterior.predict(x)
        if uses_all_results and self.local_gp:
            local = self.local_gp.predict(x)
            mean, variance = np.where(local[1] < variance, local, (mean, variance))
        return mean, self.calibration_scale * np.sqrt(variance)

    def sample(self, x: Array, count: int, rng: np.random.Generator) -> Array:
        """Return joint samples of z, (count, m)."""
        return self.posterior.predict_mean(x) + self.calibration_scale * self.posterior.sample_centered(
            x, count, rng
        )

    def summarize(self, mean: Array, sd: Array, level: float) -> dict[str, Array]:
        """Return the mean, standard deviation, central interval and median of y, given the moments of z."""
        y = self.to_user(mean[:, None] + sd[:, None] * _NODES)
        width = np.maximum(np.abs(y[:, -1] - y[:, 0]), 1e-300)  # so that no square overflows
        half_interval = self.sign * ndtri(0.5 + level / 2) * sd
        low, high, median = self.to_user([mean - half_interval, mean + half_interval, mean])
        sd = width * ((y - y[:, :1]) / width[:, None]).std(axis=1)
        return {
            "mean": y.mean(axis=1).clip(*self.limits),
            "sd": sd,
            "low": low,
            "high": high,
            "median": median,
        }

    def compute_expected_value(self, mean: Array, sd: Array) -> tuple[Array, Array, Array]:
        """A `UtilityFunction` of the uncalibrated posterior: the z that corresponds to the mean of y."""
        nodes = self.calibration_scale * _NODES
        y = self.to_user(z := mean[:, None] + sd[:, None] * nodes)
        value, is_unsaturated = self.from_user(y.mean(axis=1)), (self.limits[0] < y) & (y < self.limits[1])
        slopes = self.compute_inverse_slope(z) * is_unsaturated / self.compute_inverse_slope(value)[:, None]
        return value, np.minimum(slopes, 1e100).mean(axis=1), (np.minimum(slopes, 1e100) * nodes).mean(axis=1)


def select_final_results(history: History, name: str) -> tuple[Indices, Array]:
    """Return `history.get_results` without the stopped trials, whose values are intermediate."""
    rows, y = history.get_results(name)
    is_final = history.stages[rows] != STOPPED
    return rows[is_final], y[is_final]


def fit_predictive_model(history: History, name: str, config: OptimizerConfig) -> PredictiveModel:
    definition, (rows, y) = history.definition, select_final_results(history, name)
    rng, is_objective = np.random.default_rng([definition.seed, len(y), 2]), name in definition.objectives
    has_given_amplitude = is_objective and definition.model.amplitude is not None
    subset, residuals, is_peak = _select_training_rows(history, name, config, not has_given_amplitude, rng)
    is_regular, noise = residuals == 0, history.noise[rows, definition.outcome_names.index(name)]
    if is_objective and definition.model.noise is not None:
        noise = np.where(np.isnan(noise), definition.model.noise, noise)
    if (is_unknown := is_regular & np.isnan(noise) & (history.get_sides(name, rows) == 0)).any():
        noise[is_unknown] = estimate_replicate_noise(history.x[rows[is_unknown]], y[is_unknown])
    if (is_unknown := is_peak & np.isnan(noise)).any():  # the model must not explain a peak as noise
        noise[is_unknown] = 0.02 * np.median(np.abs(y / 2 - np.median(y / 2)))
    gp_config = remove_warps(config.predictive_gp) if name in definition.match else config.predictive_gp
    dataset, spec = build_problem(history, name, rows[subset], gp_config, rng)
    dataset.noise[: len(subset), 0] = noise[subset]
    model, local_gp = _select_model(dataset, spec, rng), None
    if len(y) > config.max_predictive_size:
        order = rng.permutation(np.flatnonzero(is_regular & (history.get_sides(name, rows) == 0)))
        threshold = math.inf if is_regular.all() else config.search_gp.outlier_threshold
        data = _build_observations(model, history.x[rows[order]], y[order], noise[order])
        local_gp = LocalGP(model.posterior.prior, dataset.metric, data, threshold)
    low, high = definition.outcome_ranges.get(name, (None, None))
    return PredictiveModel(
        model=model,
        sign=history.signs[name],
        peak=transform_peak(model.transform, history.peaks[name]),
        limits=(-_MAX_VALUE if low is None else low, _MAX_VALUE if high is None else high),
        rows=rows[subset],
        outlier_rows=rows[~is_regular],
        irregular_x=history.x[rows[is_peak | (residuals < 0 if is_objective else ~is_regular)]],
        calibration_scale=1.0 if has_given_amplitude else _compute_calibration_scale(model.posterior),
        local_gp=local_gp,
    )


def _select_training_rows(
    history: History, name: str, config: OptimizerConfig, excludes_outliers: bool, rng: np.random.Generator
) -> tuple[Indices, Array, Mask]:
    """Return the indices of the final results to condition on, and the fields of their `OutlierReport`.

    A long study is represented by the neighbors of its best result and a random sample. Selecting more
    results by their value would select for noise.
    """
    (rows, y), size = select_final_results(history, name), config.max_predictive_size
    residuals, is_peak, subset = np.zeros(len(y)), np.zeros(len(y), dtype=bool), np.arange(len(y))
    for _ in range(2):  # a subset that was drawn around an outlier misses the true best result
        if len(y) > size:
            best, x = subset[reflect_at_peak(history.peaks[name], y[subset]).argmax()], history.x[rows]
            distances = history.encoding.metric.compute_squared_distances(x[[best]], x)[0]
            sample = rng.choice(len(y), size * 3 // 4, replace=False)
            subset = np.unique([best, *np.argpartition(distances, size // 4)[: size // 4], *sample])
        if excludes_outliers:
            dataset, spec = build_problem(history, name, rows[subset], config.predictive_gp, rng)
            residuals[subset], is_peak[subset] = detect_outliers(dataset[np.arange(len(subset))], spec, rng)
            residuals[history.get_sides(name, rows) != 0] = 0  # a bound is not tested
        subset = subset[residuals[subset] == 0]
        if len(y) <= size or not residuals[y.argmax()]:
            break
    return subset, residuals, is_peak


def _select_model(dataset: Dataset, spec: GPSpec, rng: np.random.Generator) -> FittedGP:
    """Fit a plain model, one with a trend and one with a warp. Compare them in the user's units."""
    plain = fit_gp(dataset, replace(spec, config=remove_trend(remove_warps(spec.config))), None, rng)
    if spec.outputs[0].transform or len(y := dataset.y[~np.isnan(dataset.y[:, 0]), 0]) < _SMALL_SAMPLE_SIZE:
        return plain

    def compute_error(model: FittedGP) -> float:
        """The plain model's transform is linear, except that it compresses penalty values."""
        residuals, variances = compute_loo_residuals(model.posterior)
        z = (model.posterior.targets.z - residuals)[:, None] + np.sqrt(variances)[:, None] * _NODES
        means = plain.transform.forward(model.transform.inverse(z)).mean(axis=1)
        errors = (means - plain.transform.forward(y)) / np.sqrt(1 + known_variances)
        error = math.hypot(*errors[~model.posterior.targets.is_censored])
        return error * (_MAX_ERROR_RATIO if model is plain else 1.0)

    known_variances = np.fmax(plain.transform.transform_noise(y, dataset.noise[: len(y), 0]), 0)
    configs = (
        simplify(replace(spec.config, cold_start_count=1)) for simplify in (remove_warps, remove_trend)
    )
    return min(
        plain, *(fit_gp(dataset, replace(spec, config=c), None, rng) for c in configs), key=compute_error
    )


def _build_observations(model: FittedGP, x: Array, y: Array, noise: Array) -> Observations:
    limit = 2 * np.abs(model.posterior.targets.z).max()  # a result outside the subset may be a penalty value
    variances = np.where(
        np.isnan(noise), model.posterior.noise_variance, model.transform.transform_noise(y, noise)
    )
    return Observations.from_values(x, model.transform.forward(y).clip(-limit, limit), variances)


def _compute_calibration_scale(posterior: Posterior) -> float:
    """Return the leave-one-out error over its predicted size, enlarged if it rests on few results.

    A ratio of sums gives most weight to isolated results, which resemble new points. A converged search has
    few of those, however many results it has.
    """
    residuals, variances = compute_loo_residuals(posterior)
    ratio, weights = float(residuals @ residuals / variances.sum()), variances / variances.sum()
    count = 1 / float(weights @ weights)
    return math.sqrt((count * ratio + 3) / (count + 3)) * (1 + _SMALL_SAMPLE_SIZE / max(count, 3))
