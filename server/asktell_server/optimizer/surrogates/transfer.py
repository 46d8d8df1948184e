"""Transfer learning: each related study's posterior mean is a term of the trend, with a learned weight.

Related studies that vary the same parameters share one multi-task Gaussian process, so that each is predicted
from the results of all, and one kernel matrix serves them all.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from operator import itemgetter

import numpy as np
from cachetools import LRUCache

from asktell.domain.space import select_compatible_values
from asktell_server.gp.dataset import Dataset, Observations
from asktell_server.gp.fit import fit_gp
from asktell_server.gp.linalg import Array, Mask, Pullback, compute_inverse_cholesky
from asktell_server.gp.means import LinearMean
from asktell_server.gp.model import GPSpec
from asktell_server.gp.output_transforms import TransformCandidates
from asktell_server.gp.posterior import GaussianProcess
from asktell_server.optimizer.config import OptimizerConfig
from asktell_server.optimizer.history import History
from asktell_server.optimizer.scores import reflect_at_peak
from asktell_server.optimizer.surrogates.builder import select_subset
from asktell_server.optimizer.surrogates.specification import remove_warps

# The grid of the multi-task fit. The noise of a pooled fit includes the differences between the studies.
_CORRELATIONS = (0.0, 0.5, 0.8, 0.95)
_NOISE_FRACTIONS = (1.0, 0.3)
_MIN_FEATURE_SD = 1e-6


@dataclass(frozen=True, eq=False)
class SourceGroup:
    """A `Basis`: the posterior means of the standardized results of the studies `names`, up to constants."""

    names: Sequence[str]
    prior: GaussianProcess
    data: Observations
    weights: Array
    """(n, studies)."""

    @cached_property
    def is_varied(self) -> Mask:
        """The columns that these studies vary. Their means are constant along the others."""
        return np.asarray(np.ptp(self.data.x, axis=0) > 0)

    def compute_features(self, x: Array) -> Array:
        return self._evaluate(x)[0]

    def differentiate(self, x: Array, weights: Array) -> Array:
        return self._evaluate(x)[1](np.atleast_2d(weights @ self.weights.T)) * self.is_varied

    def _evaluate(self, x: Array) -> tuple[Array, Pullback]:
        """Return the features and the pullback of the covariance. One prediction needs them several times."""
        if (key := x.tobytes()) not in self._cache:
            covariance, pullback = self._compute_cross_covariance(np.where(self.is_varied, x, self.data.x[0]))
            self._cache[key] = covariance @ self.weights, pullback
        return self._cache[key]

    @cached_property
    def _cache(self) -> LRUCache[bytes, tuple[Array, Pullback]]:
        return LRUCache(2)

    @cached_property
    def _compute_cross_covariance(self) -> Callable[[Array], tuple[Array, Pullback]]:
        return self.prior.build_cross_covariance(self.data)


@dataclass(frozen=True, eq=False)
class Sources:
    """A `Basis` with one feature for each of `names`."""

    groups: Sequence[SourceGroup]
    tried_x: Array
    """Each study's points at its highest fidelity; NaN for a parameter or a label that only one side has."""
    distances: Array | None = None
    """Of the results at `tried_x` from the value to match, if the objective has one."""

    @cached_property
    def names(self) -> list[str]:
        return [name for group in self.groups for name in group.names]

    @cached_property
    def best_x(self) -> Array:
        """The row of `tried_x` with the highest average mean, or the smallest distance."""
        if self.distances is not None:
            return np.asarray(self.tried_x[self.distances.argmin()])
        means = self.compute_features(np.nan_to_num(self.tried_x, nan=0.5))
        return np.asarray(self.tried_x[means.sum(axis=1).argmax()])

    def compute_features(self, x: Array) -> Array:
        return np.hstack([group.compute_features(x) for group in self.groups])

    def differentiate(self, x: Array, weights: Array) -> Array:
        ends = np.cumsum([len(group.names) for group in self.groups])
        parts = zip(self.groups, np.split(weights, ends[:-1], axis=-1), strict=True)
        return sum((group.differentiate(x, part) for group, part in parts), np.zeros(x.shape))

    def build_mean(self, shared_sd: float = 0.0, individual_sd: float = 0.0) -> LinearMean:
        """Return the average of the means. Both standard deviations are those of the sum of the weights."""
        count = len(self.names)
        root = np.hstack([np.full((count, 1), shared_sd / count), individual_sd / count**0.5 * np.eye(count)])
        return LinearMean(self, np.full(count, 1 / count), root[:, root.any(axis=0)])


def fit_sources(history: History, config: OptimizerConfig, peak: float = math.inf) -> Sources | None:
    """Model the values times the objective's sign, reflected at `peak`.

    A study is left out if its values are all equal, or if it varies no parameter of this study.
    """
    definition, encoding = history.definition, history.encoding
    rng, groups = np.random.default_rng([definition.seed, 0, 2]), dict[bytes, dict[str, Dataset]]()
    tried, values, match = [], list[float](), definition.match.get(definition.objective)
    for name, results in definition.related.items():
        points = [definition.migrate_params(params) for params, _ in results]
        x, y = encoding.encode(points), np.array([value for _, value in results])
        y = reflect_at_peak(peak, y * history.signs[definition.objective])
        rows = select_subset(history, x, y, config.max_search_size // len(definition.related), rng)
        is_varied, transforms = np.ptp(x[rows], axis=0) > 0, TransformCandidates(y, config.predictive_gp)
        if is_varied.any() and transforms.has_variation(rows):
            x = np.where(is_varied, x, encoding.inactive_x)
            dataset = Dataset.from_values(encoding.metric, x, transforms.values[:, 0])
            groups.setdefault(is_varied.tobytes(), {})[name] = dataset[rows]
            if definition.fidelity:
                rows = np.array(definition.fidelity.find_highest(points))
            tried += [select_compatible_values(definition.space, points[row]) for row in rows]
            values += y[rows].tolist()
    if not groups:
        return None
    return Sources(
        [_fit_group(group, config, rng) for group in groups.values()],
        encoding.encode(tried, np.nan),
        None if match is None else np.abs(np.subtract(values, match)),
    )


def estimate_weights(history: History, config: OptimizerConfig) -> dict[str, float]:
    """Return the standardized coefficients of a ridge regression of the results on the studies' means.

    The ridge pulls towards equal weights. The surrogate's own coefficients would say less about relevance:
    they fall to zero once its kernel and its parabolas explain the results without them.
    """
    weights = dict.fromkeys(history.definition.related, 0.0)
    if not (sources := fit_sources(history, config)):
        return weights
    coefficients, (rows, y) = (
        sources.build_mean().coefficients,
        history.get_results(history.definition.objective),
    )
    if len(y) and y.min() < y.max():
        rows, y = rows[-config.max_predictive_size :], y[-config.max_predictive_size :]
        z = TransformCandidates(y, config.predictive_gp).values[:, 0]
        features = sources.compute_features(history.x[rows])
        features = (features - features.mean(axis=0)) / np.maximum(features.std(axis=0), _MIN_FEATURE_SD)
        gram = features.T @ features + np.eye(len(coefficients))
        coefficients = np.linalg.solve(gram, z @ features + coefficients)
    return weights | dict(zip(sources.names, coefficients.tolist(), strict=True))


def _fit_group(
    datasets: dict[str, Dataset], config: OptimizerConfig, rng: np.random.Generator
) -> SourceGroup:
    """Select the covariance, the correlation between the studies and the noise by likelihood.

    The covariance is that of a fit to the pooled results, which suits similar studies, or to the largest
    study alone.
    """
    spec = GPSpec(replace(remove_warps(config.search_gp), mean_quantile=0.5, integrates_trend=True))
    fits = [fit_gp(dataset, spec, None, rng).posterior for dataset in datasets.values()]
    data = sum((fit.data for fit in fits[1:]), fits[0].data)  # with winsorized outliers
    if len(fits) == 1:
        return SourceGroup(list(datasets), fits[0].prior, data, fits[0].weights[:, None])
    pooled = Dataset.from_values(next(iter(datasets.values())).metric, data.x, data.z)
    is_member = np.repeat(np.eye(len(fits), dtype=bool), [len(fit.data.z) for fit in fits], axis=0)
    is_same_study, candidates = is_member @ is_member.T, []
    for fit in (fit_gp(pooled, spec, None, rng).posterior, max(fits, key=lambda fit: len(fit.data.z))):
        gram = fit.prior.build_cross_covariance(data)(data.x)[0]
        for correlation, noise_fraction in product(_CORRELATIONS, _NOISE_FRACTIONS):
            covariance = gram * np.where(is_same_study, 1.0, correlation) + is_same_study  # own constants
            covariance.flat[:: len(gram) + 1] += noise_fraction * fit.noise_variance
            inverse = compute_inverse_cholesky(covariance, covariance.diagonal().max())
            whitened = inverse @ data.z
            loss = len(gram) / 2 * np.log(whitened @ whitened) - np.log(inverse.diagonal()).sum()
            weights = (whitened @ inverse)[:, None] * np.where(is_member, 1.0, correlation)
            candidates.append((loss, SourceGroup(list(datasets), fit.prior, data, weights)))
    return min(candidates, key=itemgetter(0))[1]
