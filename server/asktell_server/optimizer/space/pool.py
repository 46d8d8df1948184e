"""The search space of a pool of candidates. The key of a point is its row index."""

from collections.abc import Sequence

import numpy as np

from asktell.domain.constraints import Constraint
from asktell.domain.space import Pool
from asktell.domain.validation import Params
from asktell_server.gp.linalg import Array, Indices
from asktell_server.optimizer.space.base import MAX_ENUMERATED, SearchSpace
from asktell_server.optimizer.space.encoding import Encoding
from asktell_server.optimizer.space.point_counter import PointCounter

_NEIGHBOR_COUNT = 256


class EncodedPool:
    """The rows of a pool, encoded once for all asks."""

    def __init__(self, pool: Pool, encoding: Encoding, constraints: Sequence[Constraint]) -> None:
        points = [dict(zip(pool.columns, row, strict=True)) for row in pool.rows]
        self.pool, self.x = pool, encoding.encode(points)
        self.keys = np.array(encoding.compute_keys(self.x), dtype=np.uint64)
        self.valid_rows = np.flatnonzero(
            [all(c.is_satisfied(point) for c in constraints) for point in points]
        )


class PoolSpace(SearchSpace):
    def __init__(self, encoding: Encoding, counter: PointCounter, fixed: Params, table: EncodedPool) -> None:
        super().__init__(encoding, counter, fixed)
        self._pool, self._x, self._rows = table.pool, table.x, table.valid_rows
        for name, value in fixed.items():
            column = self._pool.columns.index(name)
            self._rows = self._rows[[self._pool.rows[row][column] == value for row in self._rows.tolist()]]
        self._keys = table.keys[self._rows]

    def enumerate_points(self) -> Array | None:
        return self._get_available(self._rows) if len(self._rows) <= MAX_ENUMERATED else None

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Return up to 4 times `count` points, since a search in a pool has no gradient to follow."""
        for size in (4 * count, 4 * count + 1024, len(self._rows)):
            if len(
                x := self._get_available(rng.choice(self._rows, min(size, len(self._rows)), replace=False))
            ):
                break
        return x[: 4 * count]

    def sample_near(self, centers: Array, count: int, rng: np.random.Generator) -> Array:
        return np.vstack([self._find_nearest(center, count // len(centers[:4])) for center in centers[:4]])

    def sample_along_axes(self, center: Array, count: int, rng: np.random.Generator) -> Array:
        change_counts = (self._x != center).sum(axis=1)[self._rows]
        return self._get_available(rng.permutation(self._rows[change_counts == 1]))[:count]

    def project(self, x: Array) -> Array:
        return np.vstack([x[:0], *(self._find_nearest(point, 1) for point in x)])

    def list_neighbors(self, x: Array) -> Array:
        return self._find_nearest(x, _NEIGHBOR_COUNT)

    def reserve_point(self, x: Array) -> Params | None:
        """Rows that differ only in an identifier have the same `x`; reserve the first available one."""
        for row in self._rows[self._keys == np.uint64(self.encoding.compute_keys(x[None])[0])].tolist():
            if self.counter.reserve(row):
                values = zip(self._pool.columns, self._pool.rows[row], strict=True)
                return {name: self._pool[name].canonicalize(value, name) for name, value in values}
        return None

    def _find_nearest(self, x: Array, count: int) -> Array:
        distances = self.encoding.metric.compute_squared_distances(x[None], self._x)[0, self._rows]
        size = min(count + 2 * _NEIGHBOR_COUNT, len(distances))  # the nearest rows may be used up
        nearest = np.argpartition(distances, size - 1)[:size] if size else self._rows
        return self._get_available(self._rows[nearest[np.argsort(distances[nearest])]])[:count]

    def _get_available(self, rows: Indices) -> Array:
        return self._x[rows[self.counter.is_available(rows.tolist())]]
