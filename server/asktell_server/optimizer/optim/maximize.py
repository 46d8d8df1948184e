"""Random candidates, then gradient ascent from the best of them, then discrete moves."""

from typing import NamedTuple

import numpy as np

from asktell_server.gp.linalg import Array
from asktell_server.optimizer.acquisition.base import Acquisition
from asktell_server.optimizer.config import OptimConfig
from asktell_server.optimizer.optim.local import optimize_locally
from asktell_server.optimizer.space.base import SearchSpace


class RankedCandidates(NamedTuple):
    """Points and their acquisition values, the best first."""

    x: Array
    values: Array


def rank_candidates(acquisition: Acquisition, x: Array, *others: RankedCandidates) -> RankedCandidates:
    """Evaluate `acquisition` at `x`, and merge the points with `others`."""
    values = acquisition.evaluate(x) if len(x) else np.empty(0)
    if np.isnan(values).any():
        raise FloatingPointError("the acquisition is NaN")
    x, values = map(np.concatenate, zip(*others, (x, values), strict=True))
    order = np.argsort(-values, kind="stable")
    return RankedCandidates(x[order], values[order])


def maximize_acquisition(
    acquisition: Acquisition,
    space: SearchSpace,
    centers: Array,
    config: OptimConfig,
    rng: np.random.Generator,
) -> RankedCandidates:
    """Return all evaluated points; none if `space` is used up.

    `centers` are points near which high values are likely. The last of several is a candidate itself.
    """
    if (x := space.enumerate_points()) is not None:
        return rank_candidates(acquisition, x)
    remote = rank_candidates(acquisition, space.sample(config.global_candidate_count, rng))
    x = space.sample_near(centers, config.local_candidate_count, rng)
    near = rank_candidates(
        acquisition, np.vstack([x, space.project(centers[-1:])]) if len(centers) > 1 else x
    )
    ranked, count = rank_candidates(acquisition, x[:0], near, remote), config.start_count
    starts = np.vstack([near.x[:1], remote.x[:count], near.x[1:count]])
    for _ in range(config.round_count if len(starts) else 0):
        # A local maximum is about as narrow as it is close to a center.
        distances = np.sqrt(space.encoding.metric.compute_squared_distances(starts, centers[:32]).min(axis=1))
        maxima = optimize_locally(acquisition, space, starts, np.clip(0.25 * distances, 1e-5, 0.1), config)
        ranked = rank_candidates(acquisition, maxima, ranked)
        for _ in range(config.max_discrete_moves):
            best_value, ranked = (
                ranked.values[0],
                rank_candidates(acquisition, space.list_neighbors(ranked.x[0]), ranked),
            )
            if ranked.values[0] <= best_value:
                break
        starts = ranked.x[:1]
    return ranked
