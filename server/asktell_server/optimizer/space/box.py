"""The search space of named parameters, with their conditions and constraints."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from asktell.domain.constraints import Constraint
from asktell.domain.validation import Params
from asktell_server.gp.linalg import Array, Mask
from asktell_server.optimizer.space.base import MAX_ENUMERATED, SearchSpace
from asktell_server.optimizer.space.constraint_system import ConstraintSystem
from asktell_server.optimizer.space.encoding import Encoding
from asktell_server.optimizer.space.enumeration import enumerate_points
from asktell_server.optimizer.space.integer_program import solve_integer_program
from asktell_server.optimizer.space.point_counter import PointCounter
from asktell_server.optimizer.space.projection import project_to_grid
from asktell_server.optimizer.space.random_walk import CHAIN_COUNT, RandomWalk

_MAX_ENUMERATED_NUMBERS = 2**23
_GRID_MOVES = np.outer([-1, 1], 2.0 ** np.arange(8)).ravel()  # a longer grid is treated as continuous
_MAX_NEIGHBORS = 512
_DRAWS_PER_POINT = 16  # below this acceptance rate, a random walk replaces rejection sampling
_STEPS_PER_SAMPLE = 4
_BRANCH_POSITIONS = np.array([0.0, 0.05, 0.2, 0.5])  # in the unit cube
_MAX_SOLVER_CALLS = 64  # before a space that is too thin to sample counts as used up


class BoxSpace(SearchSpace):
    def __init__(
        self, encoding: Encoding, counter: PointCounter, fixed: Params, constraints: Sequence[Constraint]
    ) -> None:
        super().__init__(encoding, counter, fixed)
        self.constraints = ConstraintSystem(encoding, constraints, fixed) if constraints else None
        parents = [*condition for options in encoding.conditions.values() for condition in options]
        self._is_parent = np.isin(np.arange(encoding.dimension), parents)
        self._is_numeric = np.array([parameter.is_numeric for parameter in encoding.parameters])
        self._is_required = self.is_fixed & np.array([not p.context for p in encoding.parameters])
        self._enumerations: dict[int, tuple[Array, list[int]] | None] = {}
        # Fixing a conditional parameter limits its parents to the indices under which it is active.
        self._parent_indices: dict[int, Array] = {}
        for column, (condition, *alternatives) in reversed(encoding.conditions.items()):
            if not alternatives and (self._is_required[column] or column in self._parent_indices):
                for parent, allowed in condition.items():
                    self._parent_indices[parent] = np.intersect1d(
                        self._parent_indices.get(parent, allowed), allowed
                    )

    def is_continuous(self, x: Array) -> Mask:
        return (self.encoding.sizes > len(_GRID_MOVES)) & self._is_movable(x)

    def enumerate_points(self, limit: int = MAX_ENUMERATED) -> Array | None:
        if limit not in self._enumerations:
            x = enumerate_points(self.encoding, self.is_fixed, self.fixed_x, self.constraints, limit)
            if x is not None:
                x = x[self.encoding.is_active(x)[:, self._is_required].all(axis=1)]
            self._enumerations[limit] = None if x is None else (x, self.encoding.compute_keys(x))
        entry = self._enumerations[limit]
        return None if entry is None else entry[0][self.counter.is_available(entry[1])]

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        for x in self._generate_candidates(count, rng):
            if len(x := self.project(x)):
                break
        return x[:count]

    def sample_near(self, centers: Array, count: int, rng: np.random.Generator) -> Array:
        encoding, x = self.encoding, centers[np.arange(count) % len(centers)]
        # Each point has its own step size, and its own probability of changing a parameter.
        is_changed = rng.random(x.shape) < np.maximum(rng.random((count, 1)) ** 2, 3 / encoding.dimension)
        step_sizes = np.maximum(10 ** rng.uniform(-3.5, -0.4, (count, 1)), 0.5 / encoding.sizes)
        moved = x + is_changed * step_sizes * rng.standard_normal(x.shape)
        if label_count := len(encoding.metric.categorical_columns):
            is_resampled = (rng.random(x.shape) < 1 / (1 + label_count)) | (x < 0) | (x > encoding.high)
            labels = np.where(is_resampled, self._sample_uniform(count, rng), x)
            moved = np.where(encoding.is_categorical, labels, moved)
        return self.project(moved)

    def sample_along_axes(self, center: Array, count: int, rng: np.random.Generator) -> Array:
        is_changed = np.arange(count)[:, None] % len(center) == rng.permutation(len(center))
        return self.project(np.where(is_changed, self._sample_uniform(count, rng), center))

    def project(self, x: Array, is_frozen: Mask | None = None) -> Array:
        """`is_frozen` marks the entries that the repair of constraints must not change."""
        x = self._round(x)
        if self.constraints:
            is_frozen = is_frozen if is_frozen is not None and len(is_frozen) == len(x) else self.is_fixed
            x = project_to_grid(self.constraints, x, self._is_movable(x) & ~is_frozen)
        return x[self.counter.is_available(self.encoding.compute_keys(x))]

    def list_neighbors(self, x: Array) -> Array:
        encoding, raw = self.encoding, self.encoding.to_raw(x)
        moves, current = [], encoding.to_indices(raw)
        for column in np.flatnonzero(encoding.is_discrete & ~self.is_fixed & encoding.is_active(x[None])[0]):
            size = encoding.sizes[column]
            is_short = size <= len(_GRID_MOVES) or encoding.is_categorical[column]
            indices = np.arange(size) if is_short else current[column] + _GRID_MOVES
            indices = indices[(indices != current[column]) & (indices >= 0) & (indices < size)]
            moves.append(
                [np.full(len(indices), column), encoding.low[column] + indices * encoding.step[column]]
            )
        # A gradient ascent keeps to one alternative of an `or`, such as one set of nonzero ingredients.
        for column in self.constraints.branch_columns if self.constraints else ():
            if self.is_continuous(x[None])[0, column]:
                values = encoding.to_raw(np.outer(_BRANCH_POSITIONS, np.ones(len(x))))[:, column]
                moves.append([np.full(len(values), column), values])
        if not moves:
            return x[None][:0]
        columns, values = (all_moves := np.hstack(moves))[
            :, :: 1 + all_moves.shape[1] // _MAX_NEIGHBORS, None
        ]
        is_changed = columns == np.arange(len(x))
        return self.project(encoding.from_raw(np.where(is_changed, values, raw)), is_changed)

    def reserve_point(self, x: Array) -> Params | None:
        if not self.counter.reserve(self.encoding.compute_keys(x[None])[0]):
            return None
        return {name: self.fixed.get(name, value) for name, value in self.encoding.decode(x).items()}

    def _sample_uniform(self, count: int, rng: np.random.Generator) -> Array:
        return self.encoding.transform_from_unit_cube(rng.random((count, self.encoding.dimension)))

    def _generate_candidates(self, count: int, rng: np.random.Generator) -> Iterator[Array]:
        """Yield sets of points to project, each more expensive than the last, for spaces that are used up."""
        for size in (count, count + 64, count + 1024):
            yield self._sample_feasible(size, rng) if self.constraints else self._sample_uniform(size, rng)
        remaining = self.enumerate_points(_MAX_ENUMERATED_NUMBERS // self.encoding.dimension)
        if remaining is not None:
            yield remaining[rng.permutation(len(remaining))[:count]]
        elif self.constraints and len(self._walk_points):
            for x in self._round(np.resize(self._walk_points, (_MAX_SOLVER_CALLS, self.encoding.dimension))):
                yield solve_integer_program(self.constraints, x, self._is_movable(x[None])[0], rng)

    def _sample_feasible(self, count: int, rng: np.random.Generator) -> Array:
        """Return points that are uniform on the feasible set, and feasible but for rounding to the grids."""
        assert self.constraints
        encoding, walk = self.encoding, self._walk
        # Rejection sampling would never draw from an alternative that has no volume, such as `a == 0`.
        has_volume = encoding.is_discrete[self.constraints.equality_columns].all()
        accepted = self._round(self._sample_uniform(_DRAWS_PER_POINT * count * int(has_volume), rng))
        if len(accepted := accepted[self.constraints.is_satisfied(accepted)]) >= count:
            return accepted[:count]
        all_points = self.enumerate_points()
        x = self._walk_points if all_points is None else all_points
        if all_points is not None or not len(x):
            return np.vstack([accepted, rng.permutation(x)])[:count]
        x = np.resize(rng.permutation(x), (count - len(accepted), encoding.dimension))
        x = walk.advance(x, _STEPS_PER_SAMPLE, rng)
        # Stochastic rounding keeps the mean, where the nearest grid point would be 0 for every small value.
        noise = (rng.random(x.shape) - 0.5) * encoding.step * (encoding.is_discrete & self._is_movable(x))
        x = np.where((noise != 0) & (x > 0), encoding.from_raw(encoding.to_raw(x) + noise), x)
        is_walked = np.isin(np.arange(encoding.dimension), walk.columns)
        return np.vstack([accepted, np.where(is_walked, x, self._sample_uniform(len(x), rng))])

    @cached_property
    def _walk(self) -> RandomWalk:
        assert self.constraints
        columns = np.union1d(self.constraints.columns, np.flatnonzero(self._is_parent))
        return RandomWalk(
            self.constraints, columns[~self.is_fixed[columns]], self._is_required, self._is_movable
        )

    @cached_property
    def _walk_points(self) -> Array:
        """They do not depend on an ask's seed, so that the walk can be shared by all asks."""
        x = self._round(self._sample_uniform(_DRAWS_PER_POINT * CHAIN_COUNT, rng := np.random.default_rng(0)))
        return self._walk.explore(x[:CHAIN_COUNT], rng) if len(x) else x

    def _round(self, x: Array) -> Array:
        """Round to the grids and set fixed and inactive values. Drop points with an inactive fixed value."""
        encoding = self.encoding
        x = encoding.round_to_grid(x)
        for parent, allowed in self._parent_indices.items():
            if len(allowed):
                index = encoding.to_indices(raw := encoding.to_raw(x))[:, parent]
                index = np.where(np.isin(index, allowed), index, allowed[(index % len(allowed)).astype(int)])
                raw[:, parent] = encoding.low[parent] + index * encoding.step[parent]
                x = encoding.from_raw(raw)
        x = np.where(self.is_fixed, self.fixed_x, x)
        if encoding.conditions:
            is_active = encoding.is_active(x)
            x = np.where(is_active, x, encoding.inactive_x)[is_active[:, self._is_required].all(axis=1)]
        return x

    def _is_movable(self, x: Array) -> Mask:
        return np.asarray(self.encoding.is_active(x) & self._is_numeric & ~(self.is_fixed | self._is_parent))
