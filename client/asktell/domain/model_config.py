"""The configuration of a study's Gaussian process. Hyperparameters are in the user's units.

The unit of a log-scaled parameter is its natural logarithm, and that of an `Ordinal` is its index. The
distance between two values of a `Choice` is 1, or 1 on average if it has descriptors.
"""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

from asktell import limits
from asktell.domain import validation
from asktell.domain.parameters import Choice, Range
from asktell.domain.space import Space
from asktell.domain.validation import Validator
from asktell.errors import InvalidArgument

KERNELS = ("matern12", "matern32", "matern52", "squared_exponential", "spectral_mixture")
BASES = ("constant", "linear", "quadratic")

type PerParameter = float | Mapping[str, float]
"""One value for all parameters, or values for some of them by name."""

_MAX_MAGNITUDE = 1e150  # its square does not overflow a double


@dataclass(frozen=True)
class Basis:
    """A prior mean that is a linear combination of terms. Its Gaussian coefficients are marginalized."""

    terms: str | Sequence[str | Sequence[str]]
    """"constant", "linear", "quadratic", or products of parameters, such as `[[], "a", ["a", "b"]]`."""
    mean: float | Sequence[float] | None = None
    """The prior mean of the coefficients: one value for all terms, or one per term."""
    sd: float | Sequence[float] | None = None
    """The prior standard deviation, in the same form. Zero fixes a coefficient; the default is diffuse."""

    def validate(self, field: str) -> Basis:
        """Return a validated copy."""
        terms = self.terms
        if isinstance(terms, str):
            validation.validate_member(terms, BASES, field, "basis")
        else:
            terms = tuple(
                validation.validate_strings(term, f"{field}.terms", limits.DEGREE)
                for term in validation.validate_list(terms, f"{field}.terms", limits.TERMS)
            )
        if not terms:
            raise InvalidArgument(f"{field}.terms: needs at least one term")
        mean = _validate_per_term(self.mean, f"{field}.mean", -_MAX_MAGNITUDE)
        return Basis(terms, mean, _validate_per_term(self.sd, f"{field}.sd", 0))

    def expand_terms(self, space: Space) -> list[Sequence[str]]:
        """Return the parameter names that each term multiplies.

        A named basis is ordered by degree: the constant, each `Float` and `Int`, then a·a, a·b, b·b, …
        """
        if not isinstance(self.terms, str):
            return list(self.terms)
        names = [name for name, parameter in space.items() if isinstance(parameter, Range)]
        degrees = range(BASES.index(self.terms) + 1)
        return [term for degree in degrees for term in combinations_with_replacement(names, degree)]

    def check_space(self, space: Space, field: str) -> None:
        """Raise `InvalidArgument` if the terms or their priors do not match the parameters of `space`."""
        terms = self.expand_terms(space)
        if len(terms) > limits.TERMS:
            raise InvalidArgument(f"{field}: {len(terms):,} terms are more than the limit of {limits.TERMS}")
        for name in (*term for term in terms):
            validation.validate_member(name, space, f"{field}.terms", "parameter")
            if not isinstance(space[name], Range):
                raise InvalidArgument(
                    f"{field}.terms: {name!r} is a choice or an ordinal, which cannot be a factor of a term"
                )
        for attribute, values in (("mean", self.mean), ("sd", self.sd)):
            if isinstance(values, Sequence) and len(values) != len(terms):
                raise validation.make_type_error(
                    f"{field}.{attribute}", f"a number for each of {len(terms)} terms", values
                )


@dataclass(frozen=True, kw_only=True)
class Wave:
    """One component of a spectral mixture kernel: weight · exp(−r²/2) · cos(2π frequency · τ)."""

    weight: float | None = None
    frequency: PerParameter | None = None
    """In cycles per unit of the parameter."""
    lengthscale: PerParameter | None = None
    """The lengthscale of the Gaussian envelope. The default is `GP.lengthscale`."""

    def validate(self, field: str) -> Wave:
        """Return a validated copy."""
        return Wave(
            weight=None if self.weight is None else _validate_scale(self.weight, f"{field}.weight"),
            frequency=_validate_per_parameter(self.frequency, f"{field}.frequency", _validate_hyperparameter),
            lengthscale=_validate_per_parameter(self.lengthscale, f"{field}.lengthscale", _validate_scale),
        )


@dataclass(frozen=True, kw_only=True)
class GP:
    """A Gaussian process. Hyperparameters that are set are fixed, and the others are fitted.

    `mean`, `amplitude` and `noise` apply to the objectives only. The other fields apply to every outcome.
    """

    kernel: str | None = None
    mean: float | str | Basis | None = None
    """A fixed constant, a `Basis`, or the name of a basis."""
    amplitude: float | None = None
    """The prior variance, k(x, x)."""
    lengthscale: PerParameter | None = None
    noise: float | None = None
    """The standard deviation of the observation noise."""
    waves: int | Sequence[Wave] | None = None
    """The components of a spectral mixture kernel, or the number of components to fit (3 by default)."""
    joint: bool = False
    """Whether the outcomes share one multi-output model, so that a result may omit any of them."""

    def validate(self) -> GP:
        """Return a validated copy."""
        if self.kernel is not None:
            validation.validate_member(self.kernel, KERNELS, "model.kernel", "kernel")
        return GP(
            kernel=self.kernel,
            mean=_validate_mean(self.mean, "model.mean"),
            amplitude=None if self.amplitude is None else _validate_scale(self.amplitude, "model.amplitude"),
            lengthscale=_validate_per_parameter(self.lengthscale, "model.lengthscale", _validate_scale),
            noise=None if self.noise is None else _validate_hyperparameter(self.noise, "model.noise", 0),
            waves=None if self.waves is None else self._validate_waves(self.waves, "model.waves"),
            joint=validation.validate_bool(self.joint, "model.joint"),
        )

    def _validate_waves(self, value: object, field: str) -> tuple[Wave, ...]:
        if self.kernel != "spectral_mixture":
            raise InvalidArgument(f"{field}: only the kernel 'spectral_mixture' has waves")
        if not isinstance(value, Sequence) or not value:
            return (Wave(),) * validation.validate_int(value, field, 1, limits.WAVES)
        components = tuple(
            _convert_to_dataclass(Wave, item, f"{field}[{index}]").validate(f"{field}[{index}]")
            for index, item in enumerate(validation.validate_list(value, field, limits.WAVES))
        )
        weights = [component.weight for component in components if component.weight is not None]
        if weights and (len(weights) < len(components) or not math.isclose(sum(weights), 1, rel_tol=1e-6)):
            raise InvalidArgument(f"{field}: give no weights, or one for each wave so that they add up to 1")
        return components

    @property
    def spectral_components(self) -> Sequence[Wave]:
        """The components of a validated spectral mixture. Empty for any other kernel."""
        if self.kernel != "spectral_mixture":
            return ()
        return self.waves if isinstance(self.waves, Sequence) else (Wave(),) * 3

    def check_space(self, space: Space) -> None:
        """Raise `InvalidArgument` if a hyperparameter does not match the parameters of `space`."""
        hyperparameters = {"model.lengthscale": self.lengthscale}
        for index, component in enumerate(self.spectral_components):
            hyperparameters[f"model.waves[{index}].lengthscale"] = component.lengthscale
            hyperparameters[f"model.waves[{index}].frequency"] = component.frequency
        for field, values in hyperparameters.items():
            for name in values if isinstance(values, Mapping) else ():
                validation.validate_member(name, space, field, "parameter")
                if field.endswith("frequency") and isinstance(space[name], Choice):
                    raise InvalidArgument(f"{field}: {name!r} is a choice, which has no frequency")
        if isinstance(self.mean, Basis):
            self.mean.check_space(space, "model.mean")

    @property
    def is_customized(self) -> bool:
        """Whether any field differs from its default."""
        return any(value is not None and value is not False for value in vars(self).values())

    def is_fully_specified(self, space: Space) -> bool:
        """Return whether every hyperparameter is fixed for the parameters of `space`."""
        if self.mean is None or self.amplitude is None or self.noise is None or self.joint:
            return False
        ordered_names = [name for name, parameter in space.items() if not isinstance(parameter, Choice)]
        return all(
            all(get_parameter_value(n, component.lengthscale, self.lengthscale) is not None for n in space)
            and all(get_parameter_value(n, component.frequency) is not None for n in ordered_names)
            and (component.weight is not None or len(self.spectral_components) <= 1)
            for component in self.spectral_components or [Wave(frequency=0.0)]
        )


def get_parameter_value(name: str, *sources: PerParameter | None) -> float | None:
    """Return the value for the parameter `name` from the first of `sources` that has one."""
    values = (source.get(name) if isinstance(source, Mapping) else source for source in sources)
    return next((value for value in values if value is not None), None)


def _validate_hyperparameter(value: object, field: str, low: float = -_MAX_MAGNITUDE) -> float:
    # The first check reports an ordinary error, such as a negative noise, without citing `_MAX_MAGNITUDE`.
    number = validation.validate_finite(value, field, low if low == 0 else -math.inf)
    return validation.validate_finite(number, field, low, _MAX_MAGNITUDE)


def _validate_scale(value: object, field: str) -> float:
    number = validation.validate_positive(value, field)
    return validation.validate_finite(number, field, 1 / _MAX_MAGNITUDE, _MAX_MAGNITUDE)


def _validate_per_parameter(
    value: object, field: str, validate_item: Validator[float]
) -> PerParameter | None:
    if isinstance(value, Mapping):
        return dict(sorted(validation.validate_mapping(value, field, validate_item).items())) or None
    return None if value is None else validate_item(value, field)


def _validate_per_term(value: Any, field: str, low: float) -> float | tuple[float, ...] | None:
    """Accept a number or a list of numbers. A list of one is a number, and an empty list is `None`."""
    if value is None:
        return None
    items = validation.validate_list(value, field, limits.TERMS) if hasattr(value, "__len__") else [value]
    numbers = tuple(_validate_hyperparameter(item, field, low) for item in items)
    return numbers[0] if len(numbers) == 1 else numbers or None


def _validate_mean(value: object, field: str) -> float | Basis | None:
    if isinstance(value, str | list | tuple):
        value = Basis(value)
    if isinstance(value, Basis | Mapping):
        return _convert_to_dataclass(Basis, value, field).validate(field)
    return None if value is None else _validate_hyperparameter(value, field)


def _convert_to_dataclass[T](cls: type[T], value: object, field: str) -> T:
    """Return `value` as a `cls`. It is either an instance or a mapping of fields, as in a study file."""
    if isinstance(value, cls):
        return value
    arguments = validation.validate_mapping(value, field)
    field_names = [item.name for item in dataclasses.fields(cls)]  # type: ignore[arg-type]
    for name in arguments:
        validation.validate_member(name, field_names, field, "setting")
    return cls(**dict.fromkeys(field_names) | arguments)
