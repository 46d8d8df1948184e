"""The surrogate of one outcome: which trials it is fitted on, and with which configuration."""

import math
from dataclasses import replace

import numpy as np

from asktell_server.gp.config import GPConfig
from asktell_server.gp.dataset import Dataset
from asktell_server.gp.fit import FittedGP, WarmStart, fit_gp
from asktell_server.gp.linalg import Array, Indices
from asktell_server.gp.means import LinearMean
from asktell_server.gp.model import GPSpec
from asktell_server.optimizer.history import History
from asktell_server.optimizer.surrogates.learning_curves import estimate_final_values
from asktell_server.optimizer.surrogates.specification import build_spec, remove_warps, restrict_warps

_MAX_AUXILIARY_VALUES = 600  # of the other outcomes in a joint model


def has_model(history: History, name: str) -> bool:
    """Return whether the outcome has results, or a prior with nothing left to fit."""
    definition = history.definition
    is_specified = name in definition.objectives and definition.model.is_fully_specified(definition.space)
    return is_specified or bool(len(history.get_results(name)[0]))


def build_problem(
    history: History,
    name: str,
    rows: Indices,
    config: GPConfig,
    rng: np.random.Generator,
    covariates: LinearMean | None = None,
) -> tuple[Dataset, GPSpec]:
    """Return the data and the model of outcome `name`. The dataset starts with the trials in `rows`."""
    definition, selections = history.definition, {name: rows}
    others = [other for other in definition.outcome_names if other != name and definition.model.joint]
    for other in others:  # prefer the trials that measured both outcomes
        measured = history.get_results(other)[0]
        if len(measured := measured[history.get_sides(other, measured) == 0]):
            order = np.argsort(~np.isin(measured, rows) + 2 * rng.random(len(measured)))
            selections[other] = measured[order[: _MAX_AUXILIARY_VALUES // len(others)]]
            rows = np.append(rows, np.setdiff1d(selections[other], rows))
    names, x = list(selections), history.x[rows]
    cells = np.ix_(rows, [definition.outcome_names.index(output) for output in names])
    y, noise = (
        estimate_final_values(history)[cells] * [history.signs[output] for output in names],
        history.noise[cells],
    )
    if others:
        y[~np.transpose([np.isin(rows, selected) for selected in selections.values()])] = np.nan
    if definition.model.noise is not None:
        noise[np.isnan(noise) & np.isin(names, list(definition.objectives))] = definition.model.noise
    gradients = np.full(x.shape, np.nan)
    if history.gradients and name == definition.objective and definition.model.kernel != "matern12":
        gradients[:] = [history.gradients.get(row, [math.nan] * x.shape[1]) for row in rows.tolist()]
        with np.errstate(over="ignore"):
            gradients *= history.signs[name] * history.encoding.compute_raw_slopes(x)
    dataset = Dataset(
        history.encoding.metric, x, y, noise, gradients, history.get_sides(name, rows) * ~np.isnan(y[:, 0])
    )
    return dataset, build_spec(history, names, dataset, config, covariates)


def fit_search_model(
    history: History,
    name: str,
    rows: Indices,
    config: GPConfig,
    covariates: LinearMean | None,
    warm_start: WarmStart | None,
    rng: np.random.Generator,
) -> FittedGP:
    """Fit the outcome times its sign on the trials in `rows`, adapting `config` to the outcome's role."""
    definition = history.definition
    if name in definition.match or (
        name not in definition.objectives and np.isfinite(definition.outcome_bounds[name]).all()
    ):
        config = replace(remove_warps(config), mean_quantile=0.5)  # the outcome has no direction
    elif name in definition.objectives and len(definition.objectives) > 1:
        # A front extends far from the best value, where a warp costs precision and the trend matters more.
        config = replace(restrict_warps(config), log_trend_variance=1.0)
    return fit_gp(*build_problem(history, name, rows, config, rng, covariates), warm_start, rng)


def select_subset(history: History, x: Array, y: Array, size: int, rng: np.random.Generator) -> Indices:
    """Return at most `size` indices: the best results, those nearest to the best, the latest, a sample."""
    if len(y) <= size:
        return np.arange(len(y))
    count, distances = size // 4, history.encoding.metric.compute_squared_distances(x[[y.argmax()]], x)[0]
    best, nearest = np.argpartition(-y, count)[:count], np.argpartition(distances, count)[:count]
    latest, sample = np.arange(len(y) - count, len(y)), rng.choice(len(y), count, replace=False)
    return np.unique(np.concatenate([best, nearest, latest, sample]))
