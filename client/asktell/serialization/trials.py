"""Deserialization of trials and serialization of their results."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from asktell.domain import validation
from asktell.domain.censored import Censored, get_side
from asktell.domain.results import ObjectiveOrder, key_by_objective
from asktell.errors import InvalidArgument
from asktell.serialization import pb
from asktell.serialization.scalars import get_optional_field, read_params, write_user_params

type OutcomeValues = float | Mapping[str, float] | Sequence[float]
type OutcomeMessage = pb.Trial | pb.TellRequest | pb.ListRevisionsResponse.Revision


def read_time(seconds: float | None) -> Any:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


def read_numbers(numbers: Mapping[str, float]) -> dict[str, float]:
    return {name: numbers[name] for name in sorted(numbers)} if numbers else {}


def read_outcomes(message: OutcomeMessage) -> dict[str, float]:
    """Return the exact and the censored outcomes of `message`, sorted by name."""
    if not (message.upper_bounds or message.lower_bounds):
        return read_numbers(message.values)
    outcomes = dict(message.values)
    for keyword, bounds in (("upper", message.upper_bounds), ("lower", message.lower_bounds)):
        for name, bound in bounds.items():
            if name in outcomes:
                raise InvalidArgument(f"{keyword}_bounds: {name!r} has another value or bound too")
            outcomes[name] = Censored(
                **{keyword: validation.validate_finite(bound, f"{keyword}_bounds.{name}")}
            )
    return read_numbers(outcomes)


def write_outcomes(message: OutcomeMessage, outcomes: Mapping[str, float]) -> None:
    """Bounds have fields of their own, so that no reader can take one for a measurement."""
    for name, value in outcomes.items():
        side = get_side(value)
        field = message.values if not side else message.upper_bounds if side < 0 else message.lower_bounds
        field[name] = value


def read_trial(message: pb.Trial, objective: str) -> dict[str, Any]:
    """Return the keyword arguments of the `TrialRecord` of `message`, whose `value` is `objective`."""
    params, values = read_params(message.params), read_outcomes(message)
    return {
        "id": message.id,
        "uid": message.uid,
        "key": message.key,
        "state": message.state,
        "params": params,
        "asked": read_params(message.asked) if message.asked else dict(params),
        "value": None if message.state == "failed" else values.get(objective),
        "values": values,
        "noise": read_numbers(message.noise),
        "gradient": read_numbers(message.gradient),
        "source": message.source,
        "cost": get_optional_field(message, "cost"),
        "reason": message.reason,
        "worker": message.worker,
        "handout": message.handout,
        "revision": message.revision,
        "version": message.version,
        "repeat_of": get_optional_field(message, "repeat_of"),
        "lease": get_optional_field(message, "lease"),
        "created": read_time(message.created),
        "started": read_time(get_optional_field(message, "started")),
        "finished": read_time(get_optional_field(message, "finished")),
        "note": message.note,
        "metadata": read_params(message.metadata) if message.metadata else {},
    }


def _validate_outcome(value: object, field: str) -> float:
    return value if isinstance(value, Censored) else validation.validate_float(value, field)


def write_result(
    request: pb.TellRequest,
    study: ObjectiveOrder,
    value: OutcomeValues,
    noise: OutcomeValues | None = None,
    gradient: Mapping[str, float] | None = None,
    params: Mapping[str, Any] | None = None,
) -> None:
    value, noise = key_by_objective(study, value, "value"), key_by_objective(study, noise, "noise")
    if isinstance(value, Mapping):
        write_outcomes(request, validation.validate_mapping(value, "value", _validate_outcome))
    else:
        request.value = validation.validate_float(value, "value")
    if isinstance(noise, Mapping):
        request.noises.update(validation.validate_mapping(noise, "noise", validation.validate_float))
    elif noise is not None:
        request.noise = validation.validate_float(noise, "noise")
    if gradient is not None:
        request.gradient.update(validation.validate_mapping(gradient, "gradient", validation.validate_float))
    if params is not None:
        write_user_params(request.params, params, "params")
