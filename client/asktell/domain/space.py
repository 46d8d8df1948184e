"""Search spaces (named parameters, or a finite pool of candidates) and the validation of their points."""

import dataclasses
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

from asktell import limits
from asktell.domain import validation
from asktell.domain.descriptors import Descriptors
from asktell.domain.parameters import Choice, Float, Int, Ordinal, Parameter, Range
from asktell.domain.validation import Params
from asktell.errors import InvalidArgument

type Space = Mapping[str, Parameter]


class Pool(Mapping[str, Parameter]):
    """A search space that is a table of candidates: every suggestion is one of its rows.

    `rows` is a list of dicts or a pandas DataFrame. A non-constant numeric column becomes an `Int` or a
    `Float`, and any other column a `Choice`. `descriptors` and `smiles` hold those arguments of `Choice` by
    column name, and make that column a `Choice`. `fidelity` names a numeric column that is the fidelity
    parameter; a candidate then has one row for each fidelity.
    """

    def __init__(
        self,
        rows: Iterable[Mapping[str, Any]],
        *,
        descriptors: Mapping[str, Any] | None = None,
        smiles: Mapping[str, Any] | None = None,
        fidelity: str | None = None,
    ) -> None:
        if hasattr(rows, "to_dict"):
            rows = rows.to_dict("records")
        records = validation.validate_list(rows, "space", limits.POOL_ROWS)
        if not records:
            raise InvalidArgument("space: a pool needs at least one row")
        self.columns = tuple(validation.validate_mapping(records[0], "space[0]"))
        self.rows = tuple(
            dict.fromkeys(self._validate_row(row, f"space[{index}]") for index, row in enumerate(records))
        )
        self._parameters = dict(
            zip(self.columns, map(self._infer_parameter, zip(*self.rows, strict=True)), strict=True)
        )
        tables, molecules = (
            {} if value is None else validation.validate_mapping(value, field)
            for field, value in (("descriptors", descriptors), ("smiles", smiles))
        )
        for name in tables | molecules:
            validation.validate_member(
                name, self.columns, "descriptors" if name in tables else "smiles", "column"
            )
            index = self.columns.index(name)
            labels = tuple(dict.fromkeys(row[index] for row in self.rows))
            choice = Choice(labels, descriptors=tables.get(name), smiles=molecules.get(name))
            self._parameters[name] = choice.validate_tables(f"space.{name}")
        self.fidelity = fidelity
        if fidelity is not None:
            self._parameters[fidelity] = self._infer_fidelity(fidelity)

    def _infer_fidelity(self, name: str) -> Parameter:
        validation.validate_member(name, self.columns, "pool.fidelity", "column")
        if not self[name].is_numeric:
            raise InvalidArgument(f"pool.fidelity: the column {name!r} needs at least two different numbers")
        index = self.columns.index(name)
        return Ordinal(list({row[index] for row in self.rows}), fidelity=True).validate("pool.fidelity")

    def _validate_row(self, row: object, field: str) -> tuple[Any, ...]:
        if not isinstance(row, Mapping) or row.keys() != set(self.columns):
            raise validation.make_type_error(field, f"a row with the columns {list(self.columns)}", row)
        return tuple(validation.validate_value(row[column], f"{field}.{column}") for column in self.columns)

    @staticmethod
    def _infer_parameter(column: tuple[Any, ...]) -> Parameter:
        value_types = set(map(type, column))
        if not value_types <= {int, float} or min(column) == max(column):
            return Choice(tuple(dict.fromkeys(column)))
        if value_types == {int}:
            return Int(min(column), max(column))
        return Float(float(min(column)), float(max(column)))

    @cached_property
    def index(self) -> dict[tuple[Any, ...], int]:
        """The index of each row in `rows`."""
        return {row: index for index, row in enumerate(self.rows)}

    def __getitem__(self, name: str) -> Parameter:
        return self._parameters[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pool) and (
            self.columns,
            self.rows,
            self.fidelity,
            get_descriptors(self),
        ) == (
            other.columns,
            other.rows,
            other.fidelity,
            get_descriptors(other),
        )

    def __repr__(self) -> str:
        suffix = f", descriptors={tables}" if (tables := get_descriptors(self)) else ""
        suffix += f", fidelity={self.fidelity!r}" if self.fidelity else ""
        return f"Pool({len(self.rows):,} rows of {list(self.columns)}{suffix})"


def get_descriptors(space: Space) -> dict[str, Descriptors]:
    """Return the descriptors of the validated `space`, by parameter name."""
    return {
        name: parameter.descriptors
        for name, parameter in space.items()
        if isinstance(parameter, Choice) and parameter.descriptors is not None
    }


def inherit_descriptors(space: Space, old_space: Space) -> Space:
    """Return `space` with the rows that its descriptor tables lack copied from those of `old_space`."""
    tables, old_tables = get_descriptors(space), get_descriptors(old_space)
    choices: dict[str, Any] = {name: space[name] for name in tables.keys() & old_tables.keys()}
    merged = {
        name: ChainMap[Any, Any](tables[name], old_tables[name])  # type: ignore[arg-type]
        for name, choice in choices.items()
        if len(tables[name]) < choice.size
    }
    if not merged:
        return space
    if isinstance(space, Pool):
        return Pool(
            (dict(zip(space.columns, row, strict=True)) for row in space.rows),
            descriptors=tables | merged,
            fidelity=space.fidelity,
        )
    return {
        **space,
        **{name: dataclasses.replace(choices[name], descriptors=merged[name]) for name in merged},
    }


def validate_space(value: object, field: str = "space") -> Space:
    """Validate each parameter, and check that the `when` conditions are satisfiable and acyclic."""
    if isinstance(value, Pool):
        return value
    space = {}
    for name, parameter in validation.validate_mapping(value, field).items():
        if not isinstance(parameter, Parameter):
            raise validation.make_type_error(f"{field}.{name}", "a Float, Int, Ordinal or Choice", parameter)
        space[name] = parameter.validate(f"{field}.{name}")
    for name, parameter in space.items():
        for parent, values in (*condition.items() for condition in parameter.conditions):
            _check_condition(space, parent, values, f"{field}.{name}.when")
    sort_topologically(space)
    return space


def _check_condition(space: Space, parent: str, values: Iterable[Any], field: str) -> None:
    validation.validate_member(parent, space, field, "parameter")
    if space[parent].size is None or not values:
        raise InvalidArgument(f"{field}: needs listed values of a discrete parameter, unlike {parent!r}")
    for value in values:
        if space[parent].canonicalize(value, field) != value or value not in space[parent]:
            raise InvalidArgument(f"{field}: {parent!r} is never {value!r}")


def sort_topologically(space: Space) -> list[str]:
    """Return the parameter names, each after the parents in its `when` condition."""
    try:
        return list(TopologicalSorter({name: space[name].parents for name in space}).static_order())
    except CycleError as error:
        raise InvalidArgument(f"space: the conditions of {error.args[1]} form a cycle") from None


def find_reachable_parameters(space: Space, fixed: Mapping[str, Any]) -> set[str]:
    """Return the names of the parameters whose conditions are compatible with the `fixed` values."""
    names: set[str] = set()
    for name in sort_topologically(space):
        if not space[name].when or any(
            all(
                parent in names and fixed.get(parent, values[0]) in values
                for parent, values in condition.items()
            )
            for condition in space[name].conditions
        ):
            names.add(name)
    return names


def validate_partial_point(space: Space, params: object, field: str, check_bounds: bool = False) -> Params:
    """Canonicalize `params`, which may omit parameters, and order it like `space`.

    With `check_bounds`, reject a value that is outside its parameter's domain.
    """
    if not isinstance(params, Mapping):
        raise validation.make_type_error(field, "a mapping by name", params)
    point = {
        name: space[name].canonicalize(params[name], f"{field}.{name}") for name in space if name in params
    }
    if len(point) < len(params):
        unknown_name = next(name for name in params if name not in space)
        validation.validate_member(unknown_name, space, field, "parameter")
    for name, value in point.items() if check_bounds else ():
        parameter = space[name]
        # A context value is observed, not chosen, so it may exceed the bounds of its range.
        if value not in parameter and not (parameter.context and isinstance(parameter, Range)):
            raise InvalidArgument(f"{field}.{name}: {value!r} is not in {parameter}")
    return point


def select_compatible_values(space: Space, params: Mapping[str, Any]) -> Params:
    """Return the values of `params`, a point of another space, that `space` can canonicalize."""
    compatible = {}
    for name in (name for name in space if name in params):
        with suppress(InvalidArgument):
            compatible[name] = space[name].canonicalize(params[name], name)
    return compatible


def validate_point(space: Space, params: object, field: str = "params", check_bounds: bool = False) -> Params:
    """Canonicalize `params`, which must have exactly the active parameters."""
    return check_active_parameters(space, validate_partial_point(space, params, field, check_bounds), field)


def check_active_parameters(space: Space, point: Params, field: str) -> Params:
    """Return the canonical `point` if it has exactly the active parameters; else raise `InvalidArgument`."""
    for name, parameter in space.items():
        if parameter.is_active(point) != (name in point):
            reason = f"applies only when {parameter.format_conditions()}" if name in point else "is missing"
            raise InvalidArgument(f"{field}.{name}: {reason}")
    return point


def contains_point(space: Space, params: Mapping[str, Any]) -> bool:
    """Return whether `params` is a point of `space`. Constraints are not checked."""
    try:
        point = validate_point(space, params, check_bounds=True)
    except InvalidArgument:
        return False
    return not isinstance(space, Pool) or tuple(point.values()) in space.index
