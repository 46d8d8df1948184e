"""The noise of each result, estimated from replicates without a model."""

import numpy as np

from asktell_server.gp.linalg import Array

_MIN_DEGREES_OF_FREEDOM = 8  # with fewer, the likelihood of the Gaussian process estimates the noise better
_WINDOW_SIZE = 11  # groups of replicates with similar means that share a noise level
_PRIOR_DEGREES_OF_FREEDOM = 4  # the weight of that level against a group's own variance


def estimate_replicate_noise(x: Array, y: Array) -> Array:
    """Return a standard deviation for each result; NaN for all if there are too few replicates.

    The variance of a group of replicates is shrunk towards that of the groups with the nearest means, so the
    noise may vary with both the point and the level of the outcome.
    """
    groups, counts = np.unique(x, axis=0, return_inverse=True, return_counts=True)[1:]
    if len(y) - len(counts) < _MIN_DEGREES_OF_FREEDOM or not (unit := np.abs(y).max()):
        return np.full(len(y), np.nan)
    means = np.bincount(groups, y / unit) / counts
    squares, freedom = np.bincount(groups, (y / unit - means[groups]) ** 2), counts - 1
    replicated = np.flatnonzero(freedom)[np.argsort(means[freedom > 0])]
    window = np.ones(min(_WINDOW_SIZE, len(replicated)))
    levels = np.convolve(squares[replicated], window, "same") / np.convolve(
        freedom[replicated], window, "same"
    )
    prior_squares = _PRIOR_DEGREES_OF_FREEDOM * np.interp(means, means[replicated], levels)
    return np.asarray(
        unit * np.sqrt((squares + prior_squares) / (freedom + _PRIOR_DEGREES_OF_FREEDOM))[groups]
    )
