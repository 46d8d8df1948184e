"""Conversion between `GP` and the `Model` message."""

from collections.abc import Mapping, Sequence
from typing import Any

from asktell.domain.model_config import GP, Basis, Wave
from asktell.errors import InvalidArgument
from asktell.serialization import pb

_MAP_FIELD_BY_ATTRIBUTE = {"lengthscale": "lengthscales", "frequency": "frequencies"}
"""The message's map field for each attribute that can be given per parameter."""
_ATTRIBUTE_BY_FIELD = {field: name for name, field in _MAP_FIELD_BY_ATTRIBUTE.items()} | {"basis": "mean"}


def write_model(model: GP) -> pb.Model:
    """Return the message for the validated `model`."""
    fields = _get_message_fields(model)
    if isinstance(model.mean, Basis):
        fields["basis"] = _write_basis(fields.pop("mean"))
    if isinstance(model.waves, Sequence):
        fields["waves"] = [pb.Model.Wave(**_get_message_fields(wave)) for wave in model.waves]
    return pb.Model(**fields)


def read_model(message: pb.Model) -> GP:
    fields = _read_attributes(message)
    if message.HasField("basis"):
        basis = message.basis
        terms = basis.name or [list(term.parameters) for term in basis.terms]
        fields["mean"] = Basis(terms, list(basis.mean), list(basis.sd))
    if message.waves:
        fields["waves"] = [Wave(**_read_attributes(wave)) for wave in message.waves]
    return GP(**fields)


def _write_basis(basis: Basis) -> pb.Model.Basis:
    mean, sd = ([value] if isinstance(value, float) else value for value in (basis.mean, basis.sd))
    if isinstance(basis.terms, str):
        return pb.Model.Basis(name=basis.terms, mean=mean, sd=sd)
    terms = [pb.Model.Basis.Term(parameters=term) for term in basis.terms]
    return pb.Model.Basis(terms=terms, mean=mean, sd=sd)


def _get_message_fields(config: GP | Wave) -> dict[str, Any]:
    return {
        _MAP_FIELD_BY_ATTRIBUTE[name] if isinstance(value, Mapping) else name: value
        for name, value in vars(config).items()
    }


def _read_attributes(message: pb.Model | pb.Model.Wave) -> dict[str, Any]:
    fields = {_ATTRIBUTE_BY_FIELD.get(field.name, field.name): value for field, value in message.ListFields()}
    if len(fields) < len(message.ListFields()):
        raise InvalidArgument(
            "model: a mean, lengthscale or frequency is set in two mutually exclusive fields"
        )
    return fields
