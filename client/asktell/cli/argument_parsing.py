"""Parses numbers and points from command-line arguments."""

import json
from collections.abc import Collection, Iterable
from contextlib import suppress

from asktell.domain import validation
from asktell.domain.censored import Censored, split_bound
from asktell.domain.parameters import Levels
from asktell.domain.space import Space
from asktell.domain.validation import Params
from asktell.errors import InvalidArgument
from asktell.tables.cells import parse_tuple


def _split_assignment(argument: str, names: Iterable[str] = ()) -> tuple[str, str, str]:
    """Partition NAME=VALUE at the first `=` that is not part of one of `names`."""
    prefix_length = max((len(name) for name in names if argument.startswith(f"{name}=")), default=0)
    name_suffix, separator, text = argument[prefix_length:].partition("=")
    return argument[:prefix_length] + name_suffix, separator, text


def parse_assignments(arguments: Iterable[str], field: str, names: Collection[str] = ()) -> dict[str, str]:
    """Return the values of NAME=VALUE `arguments` by name. `field` prefixes error messages."""
    pairs = [_split_assignment(argument, names) for argument in arguments]
    for name, separator, _ in pairs:
        if not separator:
            raise validation.make_type_error(field, "NAME=VALUE", name)
    if len(assignments := {name: text for name, _, text in pairs}) < len(pairs):
        raise InvalidArgument(f"{field}: a name is duplicated")
    return assignments


def parse_number(text: str, field: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise validation.make_type_error(field, "a number", text) from None


def parse_outcome(text: str, field: str) -> float:
    """Parse a number, or a bound such as `<0.1`."""
    keyword, number_text = split_bound(text)
    number = parse_number(number_text, field)
    return Censored(**{keyword: validation.validate_finite(number, field)}) if keyword else number


def parse_params(space: Space, arguments: Iterable[str], field: str) -> Params:
    """Parse NAME=VALUE `arguments`, converting each value to the type of its parameter in `space`."""
    params: Params = {}
    for name, text in parse_assignments(arguments, field, space).items():
        validation.validate_member(name, space, field, "parameter")
        parameter = space[name]
        labels = parameter.values if isinstance(parameter, Levels) else ()
        matching_labels = [label for label in labels if text in (str(label), json.dumps(label))]
        params[name] = text if text in labels or not matching_labels else matching_labels[0]
        if text not in labels and not matching_labels:
            params[name] = parse_tuple(text)
            with suppress(ValueError):
                params[name] = float(text)
    return params
