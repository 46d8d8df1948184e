"""The gain from one more result of a single objective: EI, the knowledge gradient, or a Thompson sample."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from asktell_server.gp.linalg import Array
from asktell_server.gp.posterior import Posterior
from asktell_server.optimizer.acquisition.base import Acquisition, AnalyticAcquisition
from asktell_server.optimizer.acquisition.improvement import build_augmented_ei, build_ei, compute_log_ei
from asktell_server.optimizer.acquisition.knowledge_gradient import KnowledgeGradient
from asktell_server.optimizer.optim.maximize import maximize_acquisition
from asktell_server.optimizer.policies.bayesian import BayesianContext

_ALTERNATIVE_COUNT = 48  # for the knowledge gradient: near the maxima of the mean, and as many elsewhere
_PATH_SIZE = 384  # points at which a Thompson sample is drawn


class Incumbent(NamedTuple):
    x: Array
    """(1, d)."""
    value: float
    """The posterior mean to improve on."""
    result_count: int
    peak: float
    """The value to match on the model's scale, or infinity."""


type GainBuilder = Callable[[BayesianContext, Posterior, Incumbent], tuple[Acquisition, Array]]
"""Returns the log gain, and points near which it is probably high."""


def compute_exploration_scale(context: BayesianContext, result_count: int) -> float:
    """Return the multiplier on the posterior standard deviation, which decays as `result_count` grows."""
    config, progress = context.config, (result_count + 2) / (5 * context.history.encoding.dimension + 2)
    return float(
        max(config.exploration_scale * progress**-config.exploration_decay, config.min_exploration_scale)
    )


def build_plain_ei(
    context: BayesianContext, posterior: Posterior, incumbent: Incumbent
) -> tuple[Acquisition, Array]:
    return build_ei(posterior, incumbent.value, incumbent.peak), incumbent.x


def build_exploratory_ei(
    context: BayesianContext, posterior: Posterior, incumbent: Incumbent
) -> tuple[Acquisition, Array]:
    """Each observed derivative counts as a result in the exploration scale."""
    scale = compute_exploration_scale(
        context, incumbent.result_count + int((posterior.data.derivative_index >= 0).sum())
    )
    margin = context.config.noise_margin * posterior.noise_variance**0.5
    level = incumbent.value + min(margin, (incumbent.peak - incumbent.value) / 2)
    return build_augmented_ei(posterior, level, scale, incumbent.peak), incumbent.x


def build_knowledge_gradient(
    context: BayesianContext, posterior: Posterior, incumbent: Incumbent
) -> tuple[Acquisition, Array]:
    space, rng = context.space, context.rng
    mean = AnalyticAcquisition(posterior, lambda mean, sd: (mean, np.ones_like(mean), np.zeros_like(sd)))
    maxima = np.vstack(
        [maximize_acquisition(mean, space, incumbent.x, context.config.optim, rng).x[:4], incumbent.x]
    )
    remote = _sample_by_ucb(context, posterior, _ALTERNATIVE_COUNT)
    x = np.vstack([maxima, space.sample_near(maxima, _ALTERNATIVE_COUNT, rng), remote])
    x = np.vstack([incumbent.x, x[context.feasibility.evaluate(x) > np.log(0.5)]])
    return KnowledgeGradient(posterior, x), np.vstack([x[posterior.predict_mean(x).argmax()], incumbent.x])


def build_thompson_sample(
    context: BayesianContext, posterior: Posterior, incumbent: Incumbent
) -> tuple[Acquisition, Array]:
    """Draw one path jointly at many points, and interpolate it. A soft hinge turns it into a log gain."""
    near = context.space.sample_near(incumbent.x, _PATH_SIZE // 4, context.rng)
    x = np.vstack([incumbent.x, near, _sample_by_ucb(context, posterior, _PATH_SIZE)])
    z = posterior.predict_mean(x) + posterior.sample_centered(x, 1, context.rng)[0]
    path = posterior.condition(x, z, 1e-8 * posterior.prior.compute_moments(x)[1])

    def compute_utility(mean: Array, sd: Array) -> tuple[Array, Array, Array]:
        value, by_mean, _ = compute_log_ei(z[0], mean, np.full_like(mean, max((z.max() - z[0]) / 2, 1e-3)))
        return value, by_mean, np.zeros_like(sd)

    values = compute_utility(z, z)[0] + context.feasibility.evaluate(x)
    return AnalyticAcquisition(path, compute_utility), x[np.argsort(-values)[:2]]


def _sample_by_ucb(context: BayesianContext, posterior: Posterior, count: int) -> Array:
    """Return `count` points of the whole space, selected by a randomized upper confidence bound."""
    if (x := context.space.enumerate_points()) is None:
        x = context.space.sample(4 * count, context.rng)
    mean, variance = posterior.predict(x)
    return x[np.argsort(-mean - np.sqrt(variance) * (2 + context.rng.standard_normal(len(x))))[:count]]
