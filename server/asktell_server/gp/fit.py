"""Maximum a posteriori fitting, in two stages that share the kernel, the priors and the likelihood.

1. For each output, a fit with the amplitude profiled out selects the output transform and winsorizes
outliers. 2. Known noise, several outputs, and a given mean or amplitude need an explicit amplitude. If any of
them is present, a second fit to all observations estimates the hyperparameters.
"""

from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from asktell_server.gp.censoring import condition_on_bounds
from asktell_server.gp.dataset import Dataset, Observations
from asktell_server.gp.linalg import Array, Indices
from asktell_server.gp.marginal_likelihood import Evaluation, NegativeLogPosterior
from asktell_server.gp.model import GPModel, GPSpec, OutputSpec
from asktell_server.gp.outliers import compute_outlier_corrections, winsorize_outliers
from asktell_server.gp.output_transforms import OutputTransform, TransformCandidates
from asktell_server.gp.posterior import Posterior

type WarmStart = dict[str, list[float]]
"""The hyperparameters of each stage of a fit, by the stage's name. They survive JSON exactly."""

_MAX_DERIVATIVES = 600  # in a posterior
_MAX_FIT_DERIVATIVES = 180  # in the likelihood


@dataclass(frozen=True, eq=False)
class FittedGP:
    posterior: Posterior
    """Its first observations are the measured values of output 0, in the order of the dataset."""
    transform: OutputTransform
    warm_start: WarmStart


def fit_gp(
    dataset: Dataset, spec: GPSpec, warm_start: WarmStart | None, rng: np.random.Generator
) -> FittedGP:
    """Return a deterministic function of the arguments. A `warm_start` for another model is ignored.

    Censored values are fitted at their bounds first, and then at their posterior means.
    """
    model = _fit_values(dataset, spec, warm_start, rng)
    if dataset.sides is None or not dataset.sides.any():
        return model
    rows, y = np.flatnonzero(dataset.sides), dataset.y.copy()
    bounds, sides, indices = y[rows, 0], dataset.sides[rows], np.cumsum(~np.isnan(y[:, 0]))[rows] - 1
    posterior = condition_on_bounds(model.posterior, indices, model.transform.forward(bounds), sides)
    y[rows, 0] = model.transform.inverse(posterior.predict_mean(dataset.x[rows]))
    model = _fit_values(replace(dataset, y=y), spec, warm_start, rng)
    posterior = condition_on_bounds(model.posterior, indices, model.transform.forward(bounds), sides)
    return replace(model, posterior=posterior)


def _fit_values(
    dataset: Dataset, spec: GPSpec, warm_start: WarmStart | None, rng: np.random.Generator
) -> FittedGP:
    starts, ends, transforms = warm_start or {}, {}, []
    dataset = replace(dataset, y=dataset.y.copy(), gradients=dataset.gradients.copy())
    for index, output in enumerate(spec.outputs):
        if output.transform and (output.has_unit_amplitude or not len(dataset.y)):
            transforms.append(output.transform)
            continue
        rows, name = _select_precise_rows(dataset, index), f"output {index}"
        single = Dataset.from_values(dataset.metric, dataset.x[rows], dataset.y[rows, index])
        single = replace(single, gradients=dataset.gradients[rows]) if index == 0 else single
        model = GPModel(replace(spec, outputs=[OutputSpec(has_unit_amplitude=True)]), single)
        theta, scale, transform = _fit_profiled(single, model, starts.get(name), rng)
        dataset.y[rows, index], ends[name] = single.y[:, 0], theta.tolist()
        dataset.gradients[rows] = single.gradients if index == 0 else dataset.gradients[rows]
        transforms.append(output.transform or transform)
    has_known_noise = (dataset.noise > 0 if spec.config.has_nugget else dataset.noise >= 0).any()
    if has_known_noise or len(transforms) > 1 or spec.outputs[0].transform:
        model, scale = GPModel(spec, dataset), 1.0
        subset = _flatten(dataset[_sample_rows(dataset, spec, rng)], transforms, spec, _MAX_FIT_DERIVATIVES)
        theta = model.prior.mode
        if len(subset.z) > 1:
            objective = NegativeLogPosterior(model, subset)
            theta = _refine(objective, _initialize(objective, starts.get("joint")), len(dataset.y)).theta
        ends["joint"] = theta.tolist()
    posterior = model.condition(theta, _flatten(dataset, transforms, spec, _MAX_DERIVATIVES), scale)
    if len(dataset.y) > spec.config.max_fit_size:  # the first stage has tested only a sample for outliers
        posterior = winsorize_outliers(posterior, dataset.metric, spec.config.outlier_threshold)
    return FittedGP(posterior, transforms[0], ends)


def _fit_profiled(
    dataset: Dataset, model: GPModel, start: list[float] | None, rng: np.random.Generator
) -> tuple[Array, float, OutputTransform]:
    """Run the first stage, which winsorizes `dataset` in place. Return θ, the amplitude and the transform."""
    config, y, rows = model.spec.config, dataset.y[:, 0], _sample_rows(dataset, model.spec, rng)
    if not (candidates := TransformCandidates(y, config)).has_variation(rows):
        return model.prior.mode, 1.0, candidates[0]
    best = _initialize(objective := _build_profiled_objective(model, dataset, rows, candidates), start)
    residuals, x = objective.residuals[:, best.transform_index], dataset.x[rows]
    corrections = compute_outlier_corrections(
        dataset.metric, x, best.inverse_cholesky, residuals, config.outlier_threshold
    )
    if len(outliers := np.flatnonzero(corrections)):
        winsorized, transform = y.copy(), candidates[best.transform_index]
        z = candidates.values[rows[outliers], best.transform_index] + corrections[outliers]
        winsorized[rows[outliers]] = transform.inverse(z).clip(y.min(), y.max())
        if (cleaned := TransformCandidates(winsorized, config)).has_variation(np.delete(rows, outliers)):
            y[:], dataset.gradients[rows[outliers]] = winsorized, np.nan
            rows, candidates = np.delete(rows, outliers), cleaned
            best = _initialize(
                objective := _build_profiled_objective(model, dataset, rows, candidates), start
            )
    best = _refine(objective, best, len(y))
    return best.theta, best.scale, candidates[best.transform_index]


def _build_profiled_objective(
    model: GPModel, dataset: Dataset, rows: Indices, candidates: TransformCandidates
) -> NegativeLogPosterior:
    z, costs = candidates.values[rows], -(len(rows) - 1) * candidates.mean_log_slopes
    data = Observations.from_values(dataset.x[rows], z[:, 0])
    if not np.isnan(dataset.gradients).all():
        derivatives, y = _select_derivatives(dataset[rows], candidates[0], model.spec, _MAX_FIT_DERIVATIVES)
        slopes = np.column_stack([candidates[index].compute_slope(y) for index in range(len(costs))])
        z = np.vstack([z, derivatives.z[:, None] * (slopes / slopes[:, :1])])
        data, costs = data + derivatives, costs - np.log(slopes / slopes[:, :1]).sum(axis=0)
    return NegativeLogPosterior(model, data, (z, costs))


def _initialize(objective: NegativeLogPosterior, start: list[float] | None) -> Evaluation:
    """Evaluate the warm `start`, or fit from the cold starts if it is unusable."""
    prior = objective.model.prior
    if start is not None and len(start) == len(prior.mode) and np.isfinite(start).all():
        return objective.evaluate(np.clip(start, prior.low, prior.high))
    return _fit_cold(objective, objective.model.spec.config.cold_evaluation_count)


def _refine(objective: NegativeLogPosterior, best: Evaluation, result_count: int) -> Evaluation:
    """Take a few steps. They can stay in a poor local minimum, so at intervals also try a cold start."""
    config = objective.model.spec.config
    if objective.estimate_decrease(best) > config.min_loss_decrease:
        best = objective.minimize(best, config.warm_evaluation_count)
    if result_count % config.cold_restart_interval == 0 and result_count <= config.max_fit_size:
        return min(best, _fit_cold(objective, 3 * config.warm_evaluation_count), key=attrgetter("loss"))
    return best


def _fit_cold(objective: NegativeLogPosterior, evaluation_count: int) -> Evaluation:
    model, data, prior = objective.model, objective.data, objective.model.prior
    values = data[(data.output_index == data.output_index[0]) & (data.derivative_index < 0)]
    parts = model.kernel_spec.propose_starts(model.kernel_prior.mode, values.x, values.z)
    thetas = [np.append(part, prior.mode[len(part) :]).clip(prior.low, prior.high) for part in parts]
    starts = map(objective.evaluate, thetas[: model.spec.config.cold_start_count])
    return min((objective.minimize(start, evaluation_count) for start in starts), key=attrgetter("loss"))


def _select_precise_rows(dataset: Dataset, output_index: int) -> Indices:
    """Return the rows that measured an output, less those whose known noise exceeds the spread of all."""
    rows = np.flatnonzero(~np.isnan(dataset.y[:, output_index]))
    y, noise = dataset.y[rows, output_index], dataset.noise[rows, output_index]
    if not (noise > 0).any():
        return rows
    precise = rows[~(noise > 3 * np.median(np.abs(y - np.median(y))))]
    return precise if len(precise) > max(2, len(rows) // 2) else rows


def _sample_rows(dataset: Dataset, spec: GPSpec, rng: np.random.Generator) -> Indices:
    """Return the rows to fit hyperparameters on: a random sample that prefers rarely measured outputs."""
    is_measured = ~np.isnan(dataset.y)
    size = spec.config.max_fit_size * 2 // max(is_measured.shape[1], 2)
    if len(is_measured) <= size:
        return np.arange(len(is_measured))
    order = rng.permutation(len(is_measured))
    return np.asarray(
        order[np.argsort(is_measured[order] @ (-1 / is_measured.sum(axis=0)), kind="stable")[:size]]
    )


def _flatten(
    dataset: Dataset, transforms: list[OutputTransform], spec: GPSpec, max_derivatives: int
) -> Observations:
    """Return the values of each output on the model's scale, then the derivatives at the best results."""
    parts = []
    for index, transform in enumerate(transforms):
        is_measured = ~np.isnan(dataset.y[:, index])
        y, noise = dataset.y[is_measured, index], dataset.noise[is_measured, index]
        variances = noise if np.isnan(noise).all() else transform.transform_noise(y, noise)
        parts.append(Observations.from_values(dataset.x[is_measured], transform.forward(y), variances, index))
    if not np.isnan(dataset.gradients).all():
        parts.append(_select_derivatives(dataset, transforms[0], spec, max_derivatives)[0])
    return sum(parts[1:], parts[0])


def _select_derivatives(
    dataset: Dataset, transform: OutputTransform, spec: GPSpec, count: int
) -> tuple[Observations, Array]:
    """Return up to `count` derivatives at the best results, on the model's scale, and the result at each."""
    ranked = dataset[np.argsort(-dataset.y[:, 0])]
    factors = transform.compute_slope(ranked.y[:, :1])
    with np.errstate(over="ignore", invalid="ignore"):
        slopes = ranked.gradients * factors
    rows, columns = (indices[:count] for indices in np.nonzero((np.abs(slopes) < 1e100) & (factors > 0)))
    values = Observations.from_values(ranked.x[rows], slopes[rows, columns], spec.gradient_noise_variance)
    return replace(values, derivative_index=columns), ranked.y[rows, 0]
