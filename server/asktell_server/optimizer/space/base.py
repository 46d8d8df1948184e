"""The points that one ask may suggest: the valid ones that have its fixed values and are not used up."""

from abc import ABC, abstractmethod

import numpy as np

from asktell.domain.validation import Params
from asktell_server.gp.linalg import Array, Mask
from asktell_server.optimizer.space.constraint_system import ConstraintSystem
from asktell_server.optimizer.space.encoding import Encoding
from asktell_server.optimizer.space.point_counter import PointCounter

MAX_ENUMERATED = 2048
"""Up to this many points, evaluating an acquisition at all of them is as fast as maximizing it."""


class SearchSpace(ABC):
    """Every point that a method returns may be suggested, so it can return fewer than `count`."""

    constraints: ConstraintSystem | None = None
    """Those that a gradient ascent must keep."""

    def __init__(self, encoding: Encoding, counter: PointCounter, fixed: Params) -> None:
        self.encoding, self.counter, self.fixed = encoding, counter, fixed
        self.is_fixed: Mask = np.array([name in fixed for name in encoding.names])
        self.fixed_x: Array = encoding.encode([fixed])[0]

    def apply_fixed_values(self, x: Array) -> Array:
        """Clip the points to the bounds and set the fixed values. The result need not be valid."""
        clipped = np.where(self.encoding.is_categorical, x, np.minimum(np.maximum(x, 0.0), 1.0))
        return np.where(self.is_fixed, self.fixed_x, clipped)

    def is_continuous(self, x: Array) -> Mask:
        """Return which entries of `x` a gradient ascent may change."""
        return np.zeros(x.shape, dtype=bool)

    @abstractmethod
    def enumerate_points(self) -> Array | None:
        """Return all points, or None if there are more than `MAX_ENUMERATED`."""

    @abstractmethod
    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Return random points; none only if the space is used up."""

    @abstractmethod
    def sample_near(self, centers: Array, count: int, rng: np.random.Generator) -> Array:
        """Return points at various distances around `centers`."""

    @abstractmethod
    def sample_along_axes(self, center: Array, count: int, rng: np.random.Generator) -> Array:
        """Return points that differ from `center` (d,) in one parameter."""

    @abstractmethod
    def project(self, x: Array) -> Array:
        """Return points close to `x`, which may lie anywhere."""

    @abstractmethod
    def list_neighbors(self, x: Array) -> Array:
        """Return the points one discrete move away from `x` (d,)."""

    @abstractmethod
    def reserve_point(self, x: Array) -> Params | None:
        """Reserve `x` (d,) and return its parameters; None if it is used up."""
