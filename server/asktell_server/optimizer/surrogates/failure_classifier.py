"""Where evaluations fail. A classifier of its own keeps imputed values out of the objective's surrogate."""

import math

import numpy as np

from asktell_server.gp.classification import fit_classifier, get_label_noise
from asktell_server.gp.fit import FittedGP, WarmStart
from asktell_server.gp.linalg import Indices
from asktell_server.optimizer.acquisition.base import Acquisition
from asktell_server.optimizer.acquisition.feasibility import build_success_probability
from asktell_server.optimizer.history import FAILED, History

_MAX_CLASS_SIZE = 100
_RECENT_COUNT = 40


def fit_failure_classifier(
    history: History, warm_start: WarmStart | None, rng: np.random.Generator
) -> FittedGP | None:
    """Return None if no trial has failed."""
    if not (is_failure := history.find_failures()).any():
        return None
    classes = ((history.stages > FAILED) & ~is_failure, is_failure)
    rows = np.concatenate([_subsample(np.flatnonzero(is_member), rng) for is_member in classes])
    return fit_classifier(history.encoding.metric, history.x[rows], ~is_failure[rows], warm_start)


def build_success_terms(history: History, classifier: FittedGP | None) -> list[Acquisition]:
    """Return the log probability of success, with a weight that grows while failures exceed an allowance.

    EI stays high where nothing is ever measured, so with weight 1 the search would retry one boundary
    forever.
    """
    if classifier is None:
        return []
    is_failure = history.find_failures()[history.stages >= FAILED]
    excess, allowance = 0.0, get_label_noise(classifier) + 0.5 / math.sqrt(len(is_failure))
    # A run of successes resets the weight, since the boundary may have come from label noise.
    if is_failure[-math.ceil(0.7 * math.sqrt(len(is_failure))) :].any():
        for has_failed in is_failure[-_RECENT_COUNT:].tolist():
            excess = max(excess + has_failed - allowance, 0.0)
    return [build_success_probability(classifier.posterior, math.exp(min(excess, 12.0)))]


def _subsample(rows: Indices, rng: np.random.Generator) -> Indices:
    """Return the latest rows, which are where the search is, and a sample of the rest."""
    if len(rows) <= _MAX_CLASS_SIZE:
        return rows
    half = _MAX_CLASS_SIZE // 2
    return np.concatenate([rng.choice(rows[:-half], half, replace=False), rows[-half:]])
