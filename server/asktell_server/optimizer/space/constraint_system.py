"""A study's constraints on parameters, evaluated on arrays of points.

q (m, k) holds the k parameters that the constraints mention: a number in the user's units, or the index of a
label. Each of the c comparisons is a row low ≤ W · (q, t) ≤ high, in which t are the nonlinear terms.
"""

from collections.abc import Iterator, Sequence
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np

from asktell.domain.constraints import Constraint
from asktell.domain.expressions import TOLERANCE, Call, Comparison, Evaluator, Lookup, Predicate, iter_names
from asktell.domain.parameters import Levels
from asktell.domain.validation import Params
from asktell_server.gp.linalg import Array, Indices, Mask
from asktell_server.optimizer.space.encoding import Encoding

_TOLERANCE = TOLERANCE / 10  # so that a suggestion passes the test of `Constraint.is_satisfied`
_DIFFERENCE_STEP = 1e-7  # in the unit cube
_MAX_VIOLATION = 1e3  # of a comparison that is undefined, or that no movement can satisfy


class Points(NamedTuple):
    """Both arrays are (m, k). q is 0 where a parameter is inactive."""

    q: Array
    is_active: Mask

    def select_rows(self, rows: Indices | Mask) -> Points:
        return Points(self.q[rows], self.is_active[rows])


class Sums(NamedTuple):
    """For each point and comparison, (m, c): the sum of its terms, and the sum of their absolute values."""

    values: Array
    magnitudes: Array


class ConstraintSystem:
    def __init__(self, encoding: Encoding, constraints: Sequence[Constraint], fixed: Params) -> None:
        self.encoding = encoding
        mentioned = {*constraint.names for constraint in constraints}
        names = [name for name in encoding.names if name in mentioned]
        self.indices = {name: index for index, name in enumerate(names)}
        self.columns = np.array([encoding.columns[name] for name in names])
        self.is_numeric: Mask = np.array([encoding.space[name].is_numeric for name in names])
        self.levels = {
            index: np.array(parameter.values, dtype=float)
            for index, name in enumerate(names)
            if isinstance(parameter := encoding.space[name], Levels) and parameter.is_numeric
        }
        self.min_q, self.max_q = self._convert_raw(np.array([encoding.low, encoding.high]))
        self.widths: Array = np.where(self.max_q > self.min_q, self.max_q - self.min_q, 1.0)
        fixed_values = [fixed.get(n, np.nan) if encoding.space[n].is_numeric else np.nan for n in names]
        self._fixed_q = np.array(fixed_values, dtype=float)
        self.get_table = cache(self._build_table)

        self._logic = [c.predicate for c in constraints if not isinstance(c.predicate, Comparison)]
        comparisons = list(dict.fromkeys([*_iter_comparisons(c.predicate) for c in constraints]))
        self._rows = {comparison: row for row, comparison in enumerate(comparisons)}
        self._terms = list({t: None for c in comparisons for t in c.coefficients if not isinstance(t, str)})
        term_indices: dict[Any, int] = {term: index for index, term in enumerate([*names, *self._terms])}
        self.weights = np.zeros((len(comparisons), len(term_indices)))
        self.is_mentioned = np.zeros((len(comparisons), len(names)), dtype=bool)
        for row, comparison in enumerate(comparisons):
            for term, coefficient in comparison.coefficients.items():
                self.weights[row, term_indices[term]] = coefficient
            self.is_mentioned[row, [self.indices[name] for name in iter_names(comparison)]] = True
        self.low, self.high = np.array([(c.low, c.high) for c in comparisons]).T
        self.is_equality: Mask = self.low == self.high
        self.is_strict: Mask = np.array([c.is_strict for c in comparisons])
        self.is_linear: Mask = np.array([c.is_linear for c in comparisons])
        self.is_bound: Mask = self.is_linear & (np.count_nonzero(self.weights, axis=1) == 1)
        """The comparisons of one parameter with a number."""
        unconditional = {constraint.predicate for constraint in constraints}
        self.is_unconditional: Mask = np.array([c in unconditional for c in comparisons])
        """The comparisons that every point must satisfy, as opposed to the alternatives of an `or`."""
        is_branching = self.is_mentioned[~self.is_unconditional].any(axis=0)
        self.branch_columns: Indices = self.columns[is_branching]
        """The columns of the parameters that occur in an alternative."""
        self.equality_columns: Indices = self.columns[self.is_mentioned[self.is_equality].any(axis=0)]
        self.linear_weights = self.weights[:, : len(names)]
        self._absolute_weights = np.abs(self.weights)
        self._ranges = np.abs(self.linear_weights) @ self.widths
        self._ranges += ~self.is_linear * np.minimum(np.abs(self.low), np.abs(self.high)) + 1e-300
        ends = np.array([self.linear_weights * self.min_q, self.linear_weights * self.max_q])
        nearest = self.low.clip(ends.min(axis=0).sum(axis=1), ends.max(axis=0).sum(axis=1))
        self._is_attainable = ~self.is_linear | (self._compute_excess(Sums(nearest, np.abs(nearest))) <= 0)
        self._calls = [index for index, term in enumerate(self._terms) if isinstance(term, Call)]
        self._call_indices = sorted(
            {self.indices[n] for i in self._calls for n in iter_names(self._terms[i])}
        )

    def to_points(self, x: Array) -> Points:
        """A fixed context value may lie outside its bounds, so it is not taken from `x`."""
        q = np.where(np.isnan(self._fixed_q), self._convert_raw(self.encoding.to_raw(x)), self._fixed_q)
        is_active = self.encoding.is_active(x)[:, self.columns]
        return Points(q * is_active, is_active)

    def from_quantities(self, x: Array, q: Array) -> Array:
        """Return `x` with the quantities `q`, which need not be on the grids."""
        raw = self.encoding.to_raw(x)
        raw[:, self.columns] = q
        for index, levels in self.levels.items():
            raw[:, self.columns[index]] = np.interp(q[:, index], levels, np.arange(len(levels)))
        return self.encoding.from_raw(raw)

    def compute_slopes(self, q: Array) -> Array:
        """Return the derivative of q by its coordinate in the unit cube; for an ordinal, the mean one."""
        is_log, span = self.encoding.is_log[self.columns], self.encoding.span[self.columns]
        return np.where(is_log, np.maximum(q, self.min_q) * span, self.widths)

    def compute_sums(self, points: Points) -> Sums:
        terms = points.q
        if self._terms:
            evaluator = _ArrayEvaluator(self, list(points.q.T), points.is_active)
            with np.errstate(all="ignore"):
                terms = np.column_stack([terms, *map(evaluator.evaluate, self._terms)])
        is_undefined = ~np.isfinite(terms)
        terms = np.where(is_undefined, 0.0, terms)
        with np.errstate(all="ignore"):
            values, magnitudes = terms @ self.weights.T, np.abs(terms) @ self._absolute_weights.T
        if is_undefined.any():
            values[is_undefined @ self._absolute_weights.T > 0] = np.nan
        return Sums(values, magnitudes)

    def compute_jacobian(self, points: Points, rows: Indices) -> Array:
        """Return the derivatives by q, (m, b, k), of the sums of each point's comparisons `rows` (m, b)."""
        jacobian = self.linear_weights[rows]
        if self._calls:
            q, indices = points.q, self._call_indices
            steps = (
                _DIFFERENCE_STEP * self.compute_slopes(q) * np.where(q < self.max_q, 1, -1) * self.is_numeric
            )
            variables = list(q.T)
            for position, index in enumerate(indices, 1):  # (1 + len(indices), m): one shift in each row
                variables[index] = q[:, index] + np.outer(
                    np.arange(1 + len(indices)) == position, steps[:, index]
                )
            evaluator = _ArrayEvaluator(self, variables, points.is_active)
            with np.errstate(all="ignore"):
                shape = (1 + len(indices), len(q))
                values = np.array(
                    [np.broadcast_to(evaluator.evaluate(self._terms[i]), shape) for i in self._calls]
                )
                slopes = (values[:, 1:] - values[:, :1]).transpose(2, 0, 1) / steps[:, None, indices]
                weights = self.weights[:, len(self.columns) + np.array(self._calls)][rows]
                jacobian[:, :, indices] += weights @ np.where(np.isfinite(slopes), slopes, 0.0)
        return np.asarray(jacobian)

    def is_satisfied(self, x: Array) -> Mask:
        return self.compute_violation(x) == 0

    def compute_violation(self, x: Array) -> Array:
        """Return 0 for a feasible point, and otherwise a value that falls towards the feasible set."""
        excess = self._compute_excess(self.compute_sums(self.to_points(x)))
        violation = np.maximum(excess, 0) @ self.is_unconditional
        return np.asarray(sum((np.maximum(self._select(p, excess)[0], 0) for p in self._logic), violation))

    def select_comparisons(self, points: Points, is_free: Mask) -> Mask:
        """Return (m, c) the comparisons to enforce: of alternatives, those that are nearest to being true."""
        is_selected = np.tile(self.is_unconditional, (len(points.q), 1))
        if self._logic:
            excess = self._compute_excess(self.compute_sums(points))
            is_repairable = self._is_attainable & (1.0 * is_free @ self.is_mentioned.T > 0)
            excess[(excess > 0) & ~is_repairable] = _MAX_VIOLATION
            for predicate in self._logic:
                for row, is_chosen in self._select(predicate, excess)[1]:
                    is_selected[:, row] |= is_chosen
        return is_selected

    def _select(self, predicate: Predicate, excess: Array) -> tuple[Array, list[tuple[int, Mask]]]:
        """Return the excess of `predicate`, and for each of its rows, the points that depend on it."""
        if isinstance(predicate, Comparison):
            return excess[:, row := self._rows[predicate]], [(row, np.ones(len(excess), dtype=bool))]
        if not 0 < predicate.count <= len(predicate.operands):
            return np.full(len(excess), _MAX_VIOLATION if predicate.count > 0 else -1.0), []
        parts, selections = zip(
            *(self._select(operand, excess) for operand in predicate.operands), strict=True
        )
        order = np.argsort(parts, axis=0, kind="stable")
        smallest = np.take_along_axis(np.array(parts), order[: predicate.count], axis=0)
        is_chosen = np.argsort(order, axis=0) < predicate.count
        return smallest[-1] + np.maximum(smallest[:-1], 0).sum(axis=0), [
            (row, mask & is_chosen[index]) for index, rows in enumerate(selections) for row, mask in rows
        ]

    def _compute_excess(self, sums: Sums) -> Array:
        """Return each sum's relative distance past its bound, which is positive exactly if it violates it."""
        with np.errstate(all="ignore"):
            slack = np.where(self.is_strict, -2 * TOLERANCE, _TOLERANCE) * sums.magnitudes
            distance = np.maximum(self.low - sums.values, sums.values - self.high) - slack
            excess = distance / (self._ranges + ~self.is_linear * sums.magnitudes)
        is_violated = (distance > 0) | (distance == 0) & self.is_strict
        excess = np.where(is_violated, np.maximum(excess, TOLERANCE), excess)
        return np.asarray(np.where(np.isfinite(excess), excess, _MAX_VIOLATION))

    def _convert_raw(self, raw: Array) -> Array:
        """Return q. Indices are rounded, so that a level of 0 is exactly 0."""
        q = raw[:, self.columns]
        q[:, ~self.is_numeric] = np.rint(q[:, ~self.is_numeric])
        for index, levels in self.levels.items():
            q[:, index] = np.interp(q[:, index].round(10), np.arange(len(levels)), levels)
        return q

    def _build_table(self, lookup: Lookup) -> Array:
        parameter = self.encoding.space[lookup.name]
        assert isinstance(parameter, Levels)
        return np.array([lookup.table.get(label, lookup.default) for label in parameter.values], dtype=float)


def _iter_comparisons(predicate: Predicate) -> Iterator[Comparison]:
    if isinstance(predicate, Comparison):
        yield predicate
    else:
        for operand in predicate.operands:
            yield from _iter_comparisons(operand)


class _ArrayEvaluator(Evaluator):
    """`variables` has an array for each column of q. The last axis of each array is that of the points."""

    def __init__(self, system: ConstraintSystem, variables: list[Array], is_active: Mask) -> None:
        self._system, self._variables, self._is_active = system, variables, is_active

    def get_variable(self, name: str) -> Array:
        return self._variables[self._system.indices[name]]

    def get_entry(self, lookup: Lookup) -> Array:
        index, entries = self._system.indices[lookup.name], np.array(lookup.default)
        if lookup.table:
            entries = self._system.get_table(lookup)[self._variables[index].astype(int)]
        return np.where(self._is_active[:, index], entries, 0.0)

    def apply_function(self, function: str, arguments: list[Array]) -> Array:
        ufunc = getattr(np, function)
        result = ufunc(*arguments) if len(arguments) == 1 else reduce(ufunc, arguments)
        is_undefined = reduce(np.logical_or, map(np.isnan, arguments), ~np.isfinite(result))
        return np.where(is_undefined, np.nan, result)
