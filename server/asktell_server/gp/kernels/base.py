"""The interface of a kernel."""

from typing import Protocol

import numpy as np

from asktell_server.gp.config import GPConfig
from asktell_server.gp.linalg import Array, Indices, Pullback
from asktell_server.gp.priors import HyperparameterPrior


class Kernel(Protocol):
    """A correlation function: k(x, x) = 1. `derivatives` is `Observations.derivatives`."""

    @property
    def lengthscales(self) -> Array: ...

    def compute_cross(self, a: Array, b: Array, derivatives: Indices | None) -> tuple[Array, Pullback]:
        """Return the correlation of values at `a` with observations at `b`, and its pullback to `a`."""

    def compute_gram(self, x: Array, derivatives: Indices | None) -> tuple[Array, Pullback]:
        """Return the correlation among observations, and the pullback of symmetric weights to θ."""


class KernelSpec(Protocol):
    """A family of kernels, indexed by hyperparameters θ."""

    def build_prior(self, ranges: Array, config: GPConfig) -> HyperparameterPrior:
        """Return the prior on θ for input columns with these `ranges`."""

    def build_kernel(self, theta: Array) -> Kernel: ...

    def propose_starts(self, mode: Array, x: Array, z: Array) -> list[Array]:
        """Return initial values of θ for a fit to values `z`, best first. `mode` is that of the prior."""


def compute_differences(a: Array, b: Array, derivatives: Indices) -> Array:
    """Return a − b in the column that each observation at `b` is a derivative by, (m, n)."""
    return np.asarray(a.take(derivatives, axis=1) - b[np.arange(len(b)), derivatives])
