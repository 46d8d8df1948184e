"""Pareto fronts of k objectives, all maximized."""

import numpy as np
lazy import moocore

from asktell_server.gp.linalg import Array, Mask

_MAX_FRONT_SIZES = {2: 64, 3: 32, 4: 20, 5: 14, 6: 10}  # by k, for an affordable decomposition


def is_nondominated(y: Array) -> Mask:
    """Return which rows no other dominates. Equal rows are all kept."""
    if not len(y) or y.shape[1] == 1:
        return np.asarray(y[:, 0] == y.max(initial=-np.inf))
    return np.asarray(moocore.is_nondominated(-y, keep_weakly=True))


def compute_reference_point(front: Array, y: Array, thresholds: Array) -> Array:
    """Return `thresholds` where not NaN, and elsewhere a point well below `front`, so that it can widen."""
    worst, best = front.min(axis=0), front.max(axis=0)
    margin = np.maximum(0.2 * (best - worst), 0.1 * (best - np.quantile(y, 0.25, axis=0)))
    margin = np.maximum(margin, 1e-9 * np.abs(worst) + 1e-100)
    return np.where(
        np.isnan(thresholds), worst - np.clip(best - y.min(axis=0), margin, 20 * margin), thresholds
    )


def count_best_ties(y: Array) -> Array:
    """Return how many rows have each objective's best value. Ties suggest a limit, such as zero errors."""
    if not len(y):
        return np.ones(y.shape[1])
    best = y.max(axis=0)
    counts = (y >= best - 1e-12 * np.abs(best - np.median(y, axis=0))).sum(axis=0)
    return np.where(counts < len(y), counts, 1.0)


def subsample_front(front: Array, reference: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return the part of `front` above `reference`, raising that along a random ray if it is too large."""
    front, size = front[(front > reference).all(axis=1)], _MAX_FRONT_SIZES[len(reference)]
    if len(front) <= size:
        return front, reference
    ray = np.abs(rng.standard_normal(len(reference))) * (front.max(axis=0) - reference)
    distances = ((front - reference) / ray).min(axis=1)
    order = np.argsort(-distances)
    return front[order[:size]], reference + distances[order[size]] * ray


def decompose_nondominated_region(front: Array, reference: Array) -> tuple[Array, Array]:
    """Return the lower and upper corners of disjoint boxes that cover the region above `reference`."""
    k = len(reference)
    low, high = reference[None], np.full((1, k), np.inf)
    for point in front[np.argsort(-front[:, 0])]:
        # Box i of the remainder exceeds the point in objective i, and in none before it.
        is_cut = (low < point).all(axis=1)
        lows = np.where(np.eye(k), point, low[is_cut, None])
        highs = np.where(np.tri(k, k, -1), np.minimum(high[is_cut, None], point), high[is_cut, None])
        is_nonempty = point < high[is_cut]
        low, high = (
            np.vstack([low[~is_cut], lows[is_nonempty]]),
            np.vstack([high[~is_cut], highs[is_nonempty]]),
        )
    return low, high
