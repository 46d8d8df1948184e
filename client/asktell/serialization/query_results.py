"""Conversion between the results of model queries and their messages."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import repeat
from typing import Any

from asktell.domain.query_results import (
    Advice,
    LeaveOneOutPrediction,
    ModelCheck,
    Optimum,
    Prediction,
    Recommendation,
)
from asktell.serialization import pb
from asktell.serialization.scalars import get_optional_field, read_params, write_params


def read_predictions(message: pb.Predictions) -> list[Prediction]:
    gradients: Any = repeat(None)
    if message.gradient_names:
        names = list(message.gradient_names)
        rows = zip(*[iter(message.gradients)] * len(names), strict=True)
        gradients = (dict(zip(names, row, strict=True)) for row in rows)
    columns = (message.mean, message.sd, message.low, message.high, message.median, message.is_extrapolation)
    return list(map(Prediction, *columns, message.improvement or repeat(None), gradients, strict=False))


def write_recommendation(result: Recommendation) -> pb.Recommendation:
    message = pb.Recommendation(**vars(result) | {"params": None})
    write_params(message.params, result.params)
    return message


def read_recommendation(message: pb.Recommendation) -> Recommendation:
    return Recommendation(
        **_read_fields(
            message,
            params=read_params(message.params),
            blunders=list(message.blunders),
            means=dict(sorted(message.means.items())),
        )
    )


def write_optima(optima: Sequence[Optimum]) -> pb.Optima:
    message = pb.Optima()
    for optimum in optima:
        write_params(message.optima.add(value=optimum.value).params, optimum.params)
    return message


def read_optima(message: pb.Optima) -> list[Optimum]:
    return [Optimum(read_params(item.params), item.value) for item in message.optima]


def write_check(result: ModelCheck) -> pb.ModelCheck:
    return pb.ModelCheck(**asdict(result))


def read_check(message: pb.ModelCheck) -> ModelCheck:
    return ModelCheck(
        **_read_fields(
            message, trials=[LeaveOneOutPrediction(**_read_fields(item)) for item in message.trials]
        )
    )


def write_advice(result: Advice) -> pb.Advice:
    return pb.Advice(**vars(result))


def read_advice(message: pb.Advice) -> Advice:
    return Advice(
        message.stop, message.text, get_optional_field(message, "gain"), get_optional_field(message, "chance")
    )


def _read_fields(message: Any, **overrides: Any) -> dict[str, Any]:
    """Return every field of `message` by name, with `overrides` replacing the raw values."""
    return {field.name: getattr(message, field.name) for field in message.DESCRIPTOR.fields} | overrides
