"""The initial design of a study that has related studies."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from asktell_server.gp.dataset import Observations
from asktell_server.gp.linalg import Array
from asktell_server.gp.posterior import GaussianProcess
from asktell_server.optimizer.acquisition.base import AnalyticAcquisition
from asktell_server.optimizer.history import FAILED, PENDING
from asktell_server.optimizer.optim.batch import select_diverse_batch
from asktell_server.optimizer.optim.maximize import maximize_acquisition
from asktell_server.optimizer.policies.base import Candidate, PolicyContext

_MAX_EARLIER_POINTS = 256
_MAX_BATCH_SIZE = 128


class RelatedDesignPolicy:
    """Until two trials have finished, maximize the related studies' mean plus a multiple of log σ.

    σ is zero at the earlier points, which spreads a batch over the promising region.
    """

    def suggest(self, context: PolicyContext, count: int) -> Iterator[Candidate]:
        history, config, space = context.history, context.config, context.space
        if history.count_trials(FAILED) >= 2 or not (sources := context.surrogates.cache.source_scores):
            return
        prior = GaussianProcess(sources.groups[0].prior.kernel, np.ones((1, 1)), [sources.build_mean()])
        earlier = np.vstack([history.x[history.stages > PENDING], context.pending])[-_MAX_EARLIER_POINTS:]
        posterior = prior.condition(
            Observations.from_values(earlier, prior.compute_moments(earlier)[0], 1e-6)
        )
        count = min(max(len(earlier) - config.max_sequential_pending, 1), count, _MAX_BATCH_SIZE)
        optim = replace(config.optim, global_candidate_count=config.optim.global_candidate_count + 4 * count)
        center = np.where(np.isnan(sources.best_x), history.encoding.inactive_x, sources.best_x)
        acquisition = AnalyticAcquisition(posterior, partial(_compute_utility, config.related_spread))
        ranked = maximize_acquisition(
            acquisition, space, space.apply_fixed_values(center[None]), optim, context.rng
        )
        yield from (Candidate(x, "related") for x in select_diverse_batch(ranked, posterior, count))


def _compute_utility(spread: float, mean: Array, sd: Array) -> tuple[Array, Array, Array]:
    return mean + spread * np.log(sd), np.ones_like(mean), spread / sd
