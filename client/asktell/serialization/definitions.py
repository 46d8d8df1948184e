"""Conversion between a study's settings and the `Definition` message."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from asktell.domain import validation
from asktell.domain.definition import Convergence
from asktell.domain.descriptors import Descriptors
from asktell.domain.early_stopping import EarlyStopping
from asktell.domain.parameters import Choice, Levels, Parameter, Range, parse_parameter
from asktell.domain.related import DEFAULT_NAME
from asktell.domain.space import Pool
from asktell.errors import InvalidArgument
from asktell.serialization import pb
from asktell.serialization.model_config import read_model, write_model
from asktell.serialization.scalars import (
    get_optional_field,
    read_params,
    read_scalar,
    write_params,
    write_scalars,
)

_MAX_TIMESTAMP = 253_402_214_400  # 9999-12-31, the last date that `datetime` supports


def write_settings(settings: Mapping[str, Any]) -> pb.Definition:
    """Return the message for the validated `settings`."""
    message = pb.Definition()
    for name, value in settings.items():
        match name:
            case _ if value is None:
                pass
            case "space" if isinstance(value, Pool):
                for column, values in zip(value.columns, zip(*value.rows, strict=True), strict=True):
                    write_scalars(message.pool.columns.add(name=column).values, values)
                    _write_descriptors(message.pool.columns[-1], value[column])
                message.pool.MergeFrom(pb.Pool(fidelity=value.fidelity))
            case "space":
                message.space.extend(_write_parameter(*item) for item in value.items())
            case "model":
                message.model.CopyFrom(write_model(value))
            case "early_stopping" if isinstance(value, EarlyStopping):
                message.early_stopping, message.max_step = True, value.max_step
            case "deadline":
                message.deadline = value.timestamp()
            case "convergence":
                message.convergence.CopyFrom(pb.Definition.Convergence(**vars(value)))
            case "outcome_ranges":
                for outcome, (low, high) in value.items():
                    message.outcome_ranges[outcome].CopyFrom(pb.Definition.OutcomeRange(low=low, high=high))
            case "guess" | "previous":
                write_params(getattr(message, name), value)
            case "related":
                for study_name, results in value.items():
                    for params, result in results:
                        write_params(message.related.add(study=study_name, value=result).params, params)
            case _:
                message.MergeFrom(pb.Definition(**{name: value}))
    return message


def read_settings(message: pb.Definition) -> dict[str, Any]:
    """Return the settings that are set in `message`, without validating them."""
    settings: dict[str, Any] = {}
    for field, value in message.ListFields():
        match field.name:
            case "space":
                settings["space"] = {item.name: _read_parameter(item) for item in value}
                if len(settings["space"]) < len(value) or message.HasField("pool"):
                    raise InvalidArgument("space: a name appears twice, or `pool` is also set")
            case "version":
                pass
            case "pool":
                settings["space"] = _read_pool(value)
            case "model":
                settings["model"] = read_model(value)
            case "max_step":  # follows `early_stopping`, since fields are listed by number
                if settings.get("early_stopping") is False:
                    raise InvalidArgument("max_step: needs `early_stopping` to be true or unset")
                settings["early_stopping"] = EarlyStopping(value)
            case "deadline":
                seconds = validation.validate_finite(value, "deadline", 0, _MAX_TIMESTAMP)
                settings["deadline"] = datetime.fromtimestamp(seconds, UTC)
            case "convergence":
                arguments = {subfield.name: number for subfield, number in value.ListFields()}
                settings["convergence"] = Convergence(**{"gain": 0.0} | arguments)
            case "outcome_ranges":
                settings["outcome_ranges"] = {
                    outcome: (get_optional_field(ends, "low"), get_optional_field(ends, "high"))
                    for outcome, ends in value.items()
                }
            case "guess" | "previous":
                settings[field.name] = read_params(value)
            case "related":
                for item in value:
                    results = settings.setdefault("related", {}).setdefault(item.study or DEFAULT_NAME, [])
                    results.append((read_params(item.params), get_optional_field(item, "value")))
            case _:
                settings[field.name] = value
    return settings


def _write_parameter(name: str, parameter: Parameter) -> pb.Parameter:
    message = pb.Parameter(
        name=name, type=parameter.kind, context=parameter.context, fidelity=parameter.fidelity
    )
    if isinstance(parameter, Range):
        message.MergeFrom(
            pb.Parameter(low=parameter.low, high=parameter.high, log=parameter.log, step=parameter.step)
        )
    elif isinstance(parameter, Levels):
        write_scalars(message.values, parameter.values)
        _write_descriptors(message, parameter)
    for index, condition in enumerate(parameter.conditions):
        for parent, values in condition.items():
            write_scalars(message.when.add(parameter=parent, alternative=index or None).values, values)
    return message


def _read_parameter(message: pb.Parameter) -> Parameter:
    fields = {field.name: value for field, value in message.ListFields() if field.name != "name"}
    if message.values:
        fields["values"] = list(map(read_scalar, message.values))
    if message.HasField("descriptors"):
        fields["descriptors"] = _read_descriptors(message)
    conditions: dict[int, dict[str, Any]] = {}
    for item in message.when:
        conditions.setdefault(item.alternative, {})[item.parameter] = list(map(read_scalar, item.values))
    fields["when"] = list(conditions.values())
    return parse_parameter(fields, f"space.{message.name}")


def _read_pool(message: pb.Pool) -> Pool:
    names = [column.name for column in message.columns]
    if len(set(names)) < len(names) or len({len(column.values) for column in message.columns}) > 1:
        raise InvalidArgument("space: a pool's columns need different names and the same length")
    rows = zip(*(map(read_scalar, column.values) for column in message.columns), strict=True)
    tables = {
        column.name: _read_descriptors(column) for column in message.columns if column.HasField("descriptors")
    }
    fidelity = get_optional_field(message, "fidelity")
    return Pool((dict(zip(names, row, strict=True)) for row in rows), descriptors=tables, fidelity=fidelity)


def _write_descriptors(message: pb.Parameter | pb.Pool.Column, parameter: Parameter) -> None:
    if isinstance(parameter, Choice) and (table := parameter.descriptors) is not None:
        message.descriptors.SetInParent()
        write_scalars(message.descriptors.labels, table.labels)
        for name in table.columns:
            message.descriptors.columns.add(name=name, values=table.get_column(name).tolist())


def _read_descriptors(message: pb.Parameter | pb.Pool.Column) -> Descriptors:
    table, field = message.descriptors, f"space.{message.name}.descriptors"
    labels = [validation.validate_value(read_scalar(label), f"{field}.labels") for label in table.labels]
    return Descriptors.from_columns(labels, [(column.name, column.values) for column in table.columns], field)
