"""A user's prior on the location of the optimum, as in πBO (Hvarfner et al. 2022)."""

from dataclasses import dataclass

import numpy as np

from asktell_server.gp.linalg import Array, Mask
from asktell_server.optimizer.acquisition.base import Acquisition


@dataclass(frozen=True)
class LogPriorWeight(Acquisition):
    """`weight` times the log of a Student's t density around `center`, in which NaN means any value."""

    center: Array
    is_categorical: Mask
    width: float
    weight: float = 1.0

    def evaluate_with_gradients(self, x: Array) -> tuple[Array, Array]:
        offsets = np.nan_to_num(x - self.center)
        offsets = np.where(self.is_categorical, 2.0 * (offsets != 0), offsets / self.width)
        base = 1 + offsets**2 / 4
        gradients = -1.25 * self.weight * offsets / base / self.width * ~self.is_categorical
        return -2.5 * self.weight * np.log(base).sum(axis=1), gradients


def compute_rank_correlation(a: Array, b: Array) -> float:
    """Return Kendall's τ, shrunk towards 1 for few pairs, and clipped at 0."""
    concordance = np.sign(a[:, None] - a) * np.sign(b[:, None] / 2 - b / 2)
    return max(float(concordance.sum() + 2) / float(np.abs(concordance).sum() + 2), 0.0)
