"""Priors on hyperparameters."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from asktell_server.gp.config import GPConfig
from asktell_server.gp.linalg import Array


@dataclass(frozen=True, eq=False)
class HyperparameterPrior:
    """A normal prior with bounds, one entry per hyperparameter. Equal bounds fix a hyperparameter."""

    mode: Array
    sd: Array
    shared_sd: Array
    """Of one offset that is common to all entries where it is not zero."""
    low: Array
    high: Array

    @classmethod
    def create(
        cls,
        fixed: ArrayLike,
        mode: ArrayLike,
        sd: float,
        low: ArrayLike,
        high: ArrayLike,
        shared_sd: float = 0,
    ) -> HyperparameterPrior:
        """`fixed` holds the value of each fixed hyperparameter, and NaN for each fitted one."""
        is_free = np.isnan(np.asarray(fixed, dtype=float))
        modes, lows, highs = (np.where(is_free, part, fixed).ravel() for part in (mode, low, high))
        return cls(modes, np.full(modes.size, sd), shared_sd * is_free.ravel(), lows, highs)

    @classmethod
    def concatenate(cls, *priors: HyperparameterPrior) -> HyperparameterPrior:
        return cls(*map(np.concatenate, zip(*(vars(prior).values() for prior in priors), strict=True)))

    def compute_penalty(self, theta: Array) -> tuple[float, Array]:
        """Return −log p(θ), up to a constant, and its gradient."""
        offsets, shared = (theta - self.mode) / self.sd, self.shared_sd / self.sd
        gradient = offsets - shared * ((shared @ offsets) / (1 + shared @ shared))
        return 0.5 * float(offsets @ gradient), gradient / self.sd


def build_lengthscale_prior(
    fixed_lengthscales: Array, ranges: Array, config: GPConfig
) -> HyperparameterPrior:
    """Return the prior on the log lengthscales of columns with these `ranges`, (d,).

    Distances grow with the dimension d, so the lengthscales do too (Hvarfner et al. 2024).
    """
    mode = np.log(config.lengthscale * len(ranges) ** config.lengthscale_exponent * ranges)
    sd, shared_sd = config.log_lengthscale_sd, config.shared_log_lengthscale_sd
    return HyperparameterPrior.create(np.log(fixed_lengthscales), mode, sd, mode - 6, mode + 6, shared_sd)
