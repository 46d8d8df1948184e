"""The interface of an acquisition function, and its general forms."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from asktell_server.gp.linalg import Array
from asktell_server.gp.posterior import Posterior

type UtilityFunction = Callable[[Array, Array], tuple[Array, Array, Array]]
"""Maps the mean and standard deviation of a normal distribution to a value and its derivatives by both."""


class Acquisition(ABC):
    @abstractmethod
    def evaluate_with_gradients(self, x: Array) -> tuple[Array, Array]:
        """Return the values, (m,), and their gradients, (m, d)."""

    def evaluate(self, x: Array) -> Array:
        return self.evaluate_with_gradients(x)[0]


@dataclass(frozen=True)
class Sum(Acquisition):
    terms: Sequence[Acquisition]

    def evaluate(self, x: Array) -> Array:
        return sum((term.evaluate(x) for term in self.terms), np.zeros(len(x)))

    def evaluate_with_gradients(self, x: Array) -> tuple[Array, Array]:
        values, gradients = zip(*(term.evaluate_with_gradients(x) for term in self.terms), strict=True)
        return sum(values[1:], values[0]), sum(gradients[1:], gradients[0])


@dataclass(frozen=True)
class SoftFloor(Acquisition):
    """`term`, compressed logarithmically below `floor`.

    The log gain under a confident surrogate is unbounded below, and would outweigh every term added to it.
    """

    term: Acquisition
    floor: float = -25.0

    def evaluate(self, x: Array) -> Array:
        values = self.term.evaluate(x)
        return np.maximum(values, self.floor) - np.log1p(np.maximum(self.floor - values, 0))

    def evaluate_with_gradients(self, x: Array) -> tuple[Array, Array]:
        values, gradients = self.term.evaluate_with_gradients(x)
        depths = np.maximum(self.floor - values, 0)
        return np.maximum(values, self.floor) - np.log1p(depths), gradients / (1 + depths[:, None])


@dataclass(frozen=True)
class AnalyticAcquisition(Acquisition):
    """A function of the marginal distribution of `posterior` at each point."""

    posterior: Posterior
    utility: UtilityFunction

    def evaluate(self, x: Array) -> Array:
        mean, variance = self.posterior.predict(x)
        return self.utility(mean, np.sqrt(variance))[0]

    def evaluate_with_gradients(self, x: Array) -> tuple[Array, Array]:
        mean, variance, mean_gradient, variance_gradient = self.posterior.predict_with_gradients(x)
        value, by_mean, by_sd = self.utility(mean, sd := np.sqrt(variance))
        return value, by_mean[:, None] * mean_gradient + (by_sd / (2 * sd))[:, None] * variance_gradient
