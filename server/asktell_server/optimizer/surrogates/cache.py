"""The surrogates of the search, fitted on demand as a function of the history and the warm starts."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy.spatial.distance import cdist

from asktell.domain.definition import Definition
from asktell_server.gp.fit import FittedGP, WarmStart
from asktell_server.gp.linalg import Array, Indices, Mask
from asktell_server.optimizer.config import OptimizerConfig
from asktell_server.optimizer.history import FAILED, History
from asktell_server.optimizer.scores import reflect_at_peak
from asktell_server.optimizer.surrogates.builder import fit_search_model, has_model, select_subset
from asktell_server.optimizer.surrogates.cost import CostModel, fit_cost_model
from asktell_server.optimizer.surrogates.failure_classifier import fit_failure_classifier
from asktell_server.optimizer.surrogates.predictive import fit_predictive_model
from asktell_server.optimizer.surrogates.transfer import Sources, fit_sources

type Fitter = Callable[[WarmStart | None, np.random.Generator], FittedGP | None]

BASIN_RADIUS = 0.05
"""Points this close in every coordinate are in the same basin of the objective."""


class SurrogateCache:
    """The latest fit under each name, shared between asks."""

    def __init__(self, history: History, config: OptimizerConfig) -> None:
        self.history, self.config = history, config
        self._entries: dict[str, tuple[tuple[int, WarmStart | None], FittedGP | None]] = {}

    @cached_property
    def sources(self) -> Sources | None:
        return fit_sources(self.history, self.config)

    @cached_property
    def source_scores(self) -> Sources | None:
        """`sources` with larger values better also if the objective is matched."""
        peak = self.history.peaks[self.history.definition.objective]
        return self.sources if np.isinf(peak) else fit_sources(self.history, self.config, peak)

    def fit(self, name: str, warm_start: WarmStart | None, fitter: Fitter) -> FittedGP | None:
        key = (self.history.revision, warm_start)
        if name not in self._entries or self._entries[name][0] != key:
            rng = np.random.default_rng([self.history.definition.seed, self.history.count_trials(FAILED), 1])
            self._entries[name] = key, fitter(warm_start, rng)
        return self._entries[name][1]


class Surrogates:
    """The surrogates of one ask. Each models an outcome times `history.signs[name]`."""

    def __init__(self, cache: SurrogateCache, warm_starts: dict[str, WarmStart]) -> None:
        self.cache, self._history, self._warm_starts = cache, cache.history, warm_starts
        self.ends: dict[str, WarmStart] = {}
        """The hyperparameters of the surrogates that this ask has used."""

    def get_outcome(self, name: str) -> FittedGP:
        """Raise `LookupError` if no trial has measured the outcome."""
        model, rows = self._get_full_model(name), self.get_rows(name)
        if len(rows) == len(self._history.get_results(name)[0]):
            return model
        return self._get(f"reliable {name}", partial(self._fit, name, rows)) or model

    def get_rows(self, name: str) -> Indices:
        """Return the trials that inform the search: all results, less those at unreliable fidelities."""
        rows = self._history.get_results(name)[0]
        if self._history.definition.fidelity is None or uses_plain_maximum(self._history.definition):
            return rows
        reliable_rows = rows[self.is_reliable(name, self._history.x[rows])]
        return reliable_rows if len(reliable_rows) else rows

    def is_reliable(self, name: str, x: Array) -> Mask:
        """Return which points have a fidelity whose results correlate with those at the highest."""
        columns = [parameter.fidelity for parameter in self._history.encoding.parameters]
        lengthscales = self._get_full_model(name).posterior.prior.kernel.lengthscales[columns]
        return np.all(1 - x[:, columns] <= self.cache.config.max_fidelity_distance * lengthscales, axis=1)

    def _get_full_model(self, name: str) -> FittedGP:
        rows = self._history.get_results(name)[0]
        if not has_model(self._history, name) or not (
            model := self._get(f"outcome {name}", partial(self._fit, name, rows))
        ):
            raise LookupError(f"no trial has measured {name!r}")
        return model

    def get_restart_model(self, rows: Indices) -> FittedGP | None:
        """Return the surrogate of the first objective on the trials of the current restart."""
        name, config = self._history.definition.objective, self.cache.config.search_gp
        return self._get("restart", partial(fit_search_model, self._history, name, rows, config, None))

    def get_failure_classifier(self) -> FittedGP | None:
        return self._get("success", partial(fit_failure_classifier, self._history))

    def get_cost_model(self) -> CostModel:
        fitter = partial(fit_cost_model, self._history, self.cache.config.search_gp)
        return CostModel(self._history, self._get("cost", fitter) if self._history.definition.cost else None)

    def fit_all(self) -> None:
        self.get_cost_model()
        for name in (*self._history.definition.objectives, *self._history.definition.outcome_bounds):
            self.get_outcome(name)
        self.get_failure_classifier()

    def _get(self, name: str, fitter: Fitter) -> FittedGP | None:
        if model := self.cache.fit(name, self._warm_starts.get(name), fitter):
            self.ends[name] = model.warm_start
        return model

    def _fit(
        self, name: str, rows: Indices, warm_start: WarmStart | None, rng: np.random.Generator
    ) -> FittedGP:
        history, config, definition = self._history, self.cache.config, self._history.definition
        if uses_plain_maximum(definition):
            return fit_predictive_model(history, name, config).model
        y = history.values[rows, definition.outcome_names.index(name)] * history.signs[name]
        y = reflect_at_peak(history.peaks[name], y)
        subset = select_subset(history, history.x[rows], y, config.max_search_size, rng)
        rows, y = rows[subset], y[subset]
        if (history.sources[rows] == "restart").any():  # clusters in other basins would make it overconfident
            is_close = cdist(history.x[rows], history.x[rows], "chebyshev") < BASIN_RADIUS
            rows = rows[is_close[y.argmax()] | ~(is_close & (y > y[:, None])).any(axis=1)]
        sources = self.cache.sources if name == definition.objective else None
        covariates = (
            sources.build_mean(config.shared_source_sd, config.individual_source_sd) if sources else None
        )
        return fit_search_model(history, name, rows, config.search_gp, covariates, warm_start, rng)


def uses_plain_maximum(definition: Definition) -> bool:
    """Return whether asks maximize the unmodified acquisition, under the model that predictions use."""
    return definition.policy == "global_ei" or definition.model.is_fully_specified(definition.space)
