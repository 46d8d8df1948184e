"""The parameter types. Validation runs when a study is defined, so that an error can name the parameter."""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, ClassVar, Self

from asktell import limits
from asktell.domain import validation
from asktell.domain.descriptors import Descriptors, validate_descriptors
from asktell.domain.molecules import compute_molecular_descriptors
from asktell.domain.validation import Scalar, Value
from asktell.errors import InvalidArgument

type Condition = Mapping[str, Sequence[Value]]


@dataclass(frozen=True, kw_only=True, repr=False)
class Parameter(ABC):
    """One dimension of a search space."""

    when: Condition | Sequence[Condition] = dataclasses.field(default_factory=dict)
    """The parameter is active only if each parent parameter named here has one of the listed values.

    A list of such conditions makes it active if any of them holds.
    """
    context: bool = False
    """Whether the parameter is observed instead of optimized. Each ask must then fix its value."""
    fidelity: bool = False
    """Whether the highest value is the real problem, and lower values are cheaper approximations of it."""

    kind: ClassVar[str]
    """The value of `type` in a study file and in the `Parameter` message."""

    @property
    @abstractmethod
    def size(self) -> int | None:
        """The number of values, or `None` for a continuous range."""

    @abstractmethod
    def get_value(self, index: int) -> Any:
        """Return the value at `index`, which runs from 0 to `size - 1`."""

    @abstractmethod
    def canonicalize(self, value: object, field: str) -> Any:
        """Convert a user's `value` to its stored form. A number may be out of bounds or off the grid."""

    @abstractmethod
    def __contains__(self, value: Any) -> bool:
        """Return whether the canonical `value` is in the parameter's domain."""

    @property
    @abstractmethod
    def is_numeric(self) -> bool:
        """Whether the values are numbers that support arithmetic, as opposed to labels."""

    def validate(self, field: str) -> Self:
        """Return a validated copy."""
        items = self.when if isinstance(self.when, list | tuple) else [self.when or {}]
        conditions = tuple(
            _validate_condition(item, f"{field}.when")
            for item in validation.validate_list(items, f"{field}.when", limits.PARAMETERS)
        )
        if len(conditions) > 1 and not all(conditions):
            raise InvalidArgument(f"{field}.when: each of the alternatives must name a parent")
        when = conditions if len(conditions) > 1 else next(iter(conditions), {})
        context = validation.validate_bool(self.context, f"{field}.context")
        fidelity = validation.validate_bool(self.fidelity, f"{field}.fidelity")
        return dataclasses.replace(self, when=when, context=context, fidelity=fidelity)

    @cached_property
    def conditions(self) -> tuple[Condition, ...]:
        """The alternatives in `when`; none if the parameter is always active."""
        if isinstance(self.when, Mapping):
            return (self.when,) if self.when else ()
        return tuple(self.when)

    @cached_property
    def parents(self) -> tuple[str, ...]:
        return tuple({name: None for condition in self.conditions for name in condition})

    def is_active(self, params: Mapping[str, Any]) -> bool:
        """Return whether `params` satisfies one of `conditions`, if there are any."""
        return not self.when or any(
            all(name in params and params[name] in values for name, values in condition.items())
            for condition in self.conditions
        )

    def format_conditions(self) -> str:
        return " or ".join(str(dict(condition)) for condition in self.conditions)

    def __repr__(self) -> str:
        arguments = []
        for field in sorted(dataclasses.fields(self), key=lambda field: field.kw_only is True):
            value = getattr(self, field.name)
            if _is_required(field):
                arguments.append(repr(list(value) if isinstance(value, tuple) else value))
            elif hasattr(value, "iloc") or (value and value != field.default):  # a frame has no truth value
                arguments.append(f"{field.name}={value!r}")
        return f"{type(self).__name__}({', '.join(arguments)})"


@dataclass(frozen=True, repr=False)
class Range(Parameter):
    """The numbers from `low` to `high` inclusive. `step` restricts them to a grid that starts at `low`."""

    low: float
    high: float
    log: bool = False
    step: float | None = None

    is_numeric = True

    @staticmethod
    @abstractmethod
    def _validate_number(value: object, field: str) -> float: ...

    def validate(self, field: str) -> Self:
        low = self._validate_number(self.low, f"{field}.low")
        high = self._validate_number(self.high, f"{field}.high")
        step = type(self).step if self.step is None else self._validate_number(self.step, f"{field}.step")
        if not 0 <= high - low < math.inf or (low == high and step is None):
            raise InvalidArgument(f"{field}: low must be below high by a finite amount, got {low} and {high}")
        if (log := validation.validate_bool(self.log, f"{field}.log")) and low <= 0:
            raise InvalidArgument(f"{field}.low: a log scale needs a bound above zero, got {low}")
        if step is not None and not 0 < step >= max(abs(low), abs(high)) / limits.WHOLE:
            raise validation.make_type_error(
                f"{field}.step", "a step above zero that changes the value", step
            )
        return dataclasses.replace(super().validate(field), low=low, high=high, log=log, step=step)

    @cached_property
    def _decimal_grid(self) -> tuple[Decimal, Decimal]:
        """`low` and `step` as decimals, so that 0.8 + 0.1 gives exactly the literal 0.9."""
        return Decimal(repr(self.low)), Decimal(repr(self.step))

    @cached_property
    def size(self) -> int | None:
        if self.step is None:
            return None
        low, step = self._decimal_grid
        return int((Decimal(repr(self.high)) - low) / step + Decimal("1e-9")) + 1

    def get_value(self, index: int) -> float:
        low, step = self._decimal_grid
        return min(type(self.low)(low + int(index) * step), self.high)

    def _round_to_grid(self, value: float, step: float) -> float:
        max_value = self.get_value((self.size or 1) - 1)  # `high` need not be on the grid
        return self.get_value(round((min(max(value, self.low), max_value) - self.low) / step))

    def canonicalize(self, value: object, field: str) -> float:
        if self.step is None and type(value) is float and self.low <= value <= self.high:
            return value  # fast path
        number = self._validate_number(value, field)
        if self.log and number <= 0:
            raise validation.make_type_error(field, "a number above zero, as its scale is logarithmic", value)
        if (
            self.step
            and abs((rounded := self._round_to_grid(number, self.step)) - number) <= 1e-9 * self.step
        ):
            return rounded
        return number

    def __contains__(self, value: Any) -> bool:
        if not self.low <= value <= self.high:
            return False
        return not self.step or self._round_to_grid(value, self.step) == value


@dataclass(frozen=True, repr=False)
class Float(Range):
    """A real number from `low` to `high` inclusive, optionally on a log scale or a grid."""

    kind = "float"
    _validate_number = staticmethod(validation.validate_finite)


@dataclass(frozen=True, repr=False)
class Int(Range):
    """An integer from `low` to `high` inclusive, optionally on a log scale or a coarser grid."""

    low: int
    high: int
    step: int | None = 1

    kind = "int"
    _validate_number = staticmethod(validation.validate_int)


@dataclass(frozen=True, repr=False)
class Levels(Parameter):
    """A parameter whose `values` are enumerated: numbers, strings, booleans, `None` or tuples of these."""

    values: Sequence[Value]

    def validate(self, field: str) -> Self:
        values = _validate_levels(self.values, f"{field}.values")
        if not values:
            raise InvalidArgument(f"{field}.values: needs at least one value")
        validated = dataclasses.replace(super().validate(field), values=values)
        for index, value in enumerate(values):
            if (last_index := validated.index[value]) != index:
                raise InvalidArgument(f"{field}.values: {value!r} and {values[last_index]!r} are duplicates")
        return validated

    @cached_property
    def index(self) -> dict[Value, int]:
        """The index of each value in `values`."""
        return {value: index for index, value in enumerate(self.values)}

    @property
    def size(self) -> int:
        return len(self.values)

    def get_value(self, index: int) -> Value:
        return self.values[index]

    def canonicalize(self, value: object, field: str) -> Value:
        label = validation.validate_value(value, field)
        if label not in self.index and isinstance(label, float):
            float_levels = (level for level in self.values if isinstance(level, float))
            label = next((level for level in float_levels if math.isclose(level, label)), label)
        if label not in self.index and self.is_numeric:
            return validation.validate_finite(label, field)
        validation.validate_member(label, self.index, field, "value")
        return self.values[self.index[label]]

    def __contains__(self, value: Any) -> bool:
        return value in self.index


@dataclass(frozen=True, repr=False)
class Choice(Levels):
    """A categorical parameter: one of `values`, which are unordered."""

    descriptors: Any = dataclasses.field(default=None, kw_only=True)
    """Numbers that set the distances between the labels: a pandas frame indexed by label, or
    `{label: {name: number}}`. Validation converts them to `Descriptors`."""
    smiles: Mapping[Any, str | None] | None = dataclasses.field(default=None, kw_only=True)
    """`{label: SMILES}`. Validation adds RDKit's descriptors of the molecules to `descriptors`."""

    kind = "choice"
    is_numeric = False

    def validate(self, field: str) -> Self:
        return super().validate(field).validate_tables(field)

    def validate_tables(self, field: str) -> Self:
        """Return a copy with validated `descriptors`, which include those of `smiles`."""
        labels, field_name, table = self.values, f"{field}.descriptors", None
        if self.descriptors is not None:
            table = validate_descriptors(self.descriptors, labels, field_name)
        if self.smiles is not None:
            molecules, given = (
                compute_molecular_descriptors(self.smiles, labels, f"{field}.smiles"),
                table or Descriptors((), {}),
            )
            described = (label for label in labels if label in molecules or label in given)
            rows = {label: molecules.get(label, {}) | given.get(label, {}) for label in described}
            table = Descriptors.from_rows(rows, field_name)
        return dataclasses.replace(self, descriptors=table, smiles=None)

    @property
    def descriptor_names(self) -> tuple[str, ...]:
        return () if self.descriptors is None else tuple(self.descriptors.columns)

    def get_descriptor(self, name: str) -> dict[Value, float]:
        """Return each label's value of the descriptor `name`; NaN where it is missing."""
        return dict(zip(self.descriptors.labels, self.descriptors.get_column(name), strict=True))


@dataclass(frozen=True, repr=False)
class Ordinal(Levels):
    """One of the ordered `values`. Numbers are sorted in ascending order; other values keep their order."""

    kind = "ordinal"

    @cached_property
    def is_numeric(self) -> bool:
        return all(type(value) in (int, float) for value in self.values)

    def validate(self, field: str) -> Self:
        validated = super().validate(field)
        values: Any = validated.values
        return (
            dataclasses.replace(validated, values=tuple(sorted(values)))
            if validated.is_numeric
            else validated
        )


def parse_parameter(table: object, field: str) -> Parameter:
    """Build an unvalidated parameter from a `table` such as `{type = "float", low = 0, high = 1}`."""
    classes: dict[str, type[Parameter]] = {cls.kind: cls for cls in (Float, Int, Ordinal, Choice)}
    arguments = validation.validate_mapping(table, field)
    kind = arguments.pop("type", None)
    validation.validate_member(kind, classes, f"{field}.type", "type")
    class_fields = {item.name: item for item in dataclasses.fields(classes[kind])}
    for name in arguments:
        validation.validate_member(name, class_fields, field, f"setting of a {kind}")
    for name, class_field in class_fields.items():
        if name not in arguments and _is_required(class_field):
            raise InvalidArgument(f"{field}.{name}: is missing")
    return classes[kind](**arguments)


def _validate_condition(value: object, field: str) -> Condition:
    condition = {}
    for parent, values in validation.validate_mapping(value, field).items():
        is_scalar = isinstance(validation.unwrap_scalar(values), Scalar)
        condition[parent] = _validate_levels([values] if is_scalar else values, field)
    return condition


def _validate_levels(values: object, field: str) -> tuple[Value, ...]:
    items = validation.validate_list(values, field, limits.CHOICES)
    return tuple(validation.validate_value(item, field) for item in items)


def _is_required(field: dataclasses.Field[Any]) -> bool:
    return field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING
