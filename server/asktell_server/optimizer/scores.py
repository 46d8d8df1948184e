"""Objectives that are matched to a value.

The model describes the outcome f itself. Its score is f reflected at the value, the `peak`, so it falls with
the distance on both sides. An objective that is minimized or maximized has its peak at infinity.
"""

import math

import numpy as np

from asktell_server.gp.linalg import Array
from asktell_server.gp.output_transforms import OutputTransform
from asktell_server.gp.posterior import Posterior


def transform_peak(transform: OutputTransform, peak: float) -> float:
    """Return `peak` on the model's scale."""
    return float(transform.forward(peak)) if peak < math.inf else peak


def estimate_score(peak: float, mean: Array, sd: Array) -> tuple[Array, Array, Array]:
    """A `UtilityFunction` for a finite `peak`: the score at the root mean square distance."""
    distance = np.hypot(mean - peak, sd)
    return peak - distance, (peak - mean) / distance, -sd / distance


def reflect_at_peak(peak: Array | float, values: Array) -> Array:
    """Return the scores of `values`."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.where(values > peak, peak - (values - peak), values)


def predict_scores(peak: float, posterior: Posterior, x: Array) -> Array:
    """Return the posterior mean, or `estimate_score` if `peak` is finite: an uncertain hit is no hit."""
    if peak == math.inf:
        return posterior.predict_mean(x)
    mean, variance = posterior.predict(x)
    return estimate_score(peak, mean, np.sqrt(variance))[0]
