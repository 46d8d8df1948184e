"""Copies the results of related studies into a definition.

The client reads them with its own token, so a study can draw only on studies that this token may read.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

from asktell import limits
from asktell.domain.censored import get_interval
from asktell.domain.definition import Definition, validate_settings
from asktell.domain.related import DEFAULT_NAME
from asktell.domain.validation import Params
from asktell.errors import InvalidArgument
from asktell.trial import Trial


@runtime_checkable
class ReadableStudy(Protocol):
    name: str

    def read_definition(self) -> Definition: ...

    def trials(self, state: str) -> list[Trial]: ...


def resolve_related(settings: Mapping[str, Any]) -> Any:
    """Return the `related` setting of `settings`, with each study replaced by its results."""
    related = settings.get("related")
    if isinstance(related, ReadableStudy):
        related = [related]
    if isinstance(related, list | tuple) and any(isinstance(item, ReadableStudy) for item in related):
        names = [getattr(item, "name", f"{DEFAULT_NAME}[{index}]") for index, item in enumerate(related)]
        if len(set(names)) < len(names):
            raise InvalidArgument(
                f"related: the study name {max(names, key=names.count)!r} appears twice; "
                "to use different studies of one name, pass a dict from distinct names to the studies"
            )
        related = dict(zip(names, related, strict=True))
    if not isinstance(related, Mapping):
        return related
    return {
        name: _read_results(item, settings) if isinstance(item, ReadableStudy) else item
        for name, item in related.items()
    }


def _read_results(study: ReadableStudy, settings: Mapping[str, Any]) -> list[tuple[Params, float]]:
    """Read the outcome that is named like the first objective in `settings`.

    Without one, read `study`'s first objective, converted to the direction of that in `settings`.
    If `settings` lack the fidelity parameter of `study`, read only the highest fidelity that has results.
    """
    source = study.read_definition()
    target = validate_settings(
        {name: settings.get(name) for name in ("space", "minimize", "maximize", "match")}
    )
    if not source.space.keys() & target.get("space", source.space).keys():
        raise InvalidArgument(
            f"related: the study {study.name!r} shares no parameter; it has {list(source.space)[:20]}"
        )
    objectives = [*target.get("minimize", ()), *target.get("maximize", ()), *sorted(target.get("match", ()))]
    outcome = objectives[0] if objectives and objectives[0] in source.outcome_names else source.objective
    is_converted = outcome not in objectives[:1] and (target.get("minimize") or target.get("maximize"))
    sign = -1 if target.get("minimize") else 1
    match = target.get("match", {}).get(objectives[0]) if objectives else None

    def convert_value(value: float) -> float:
        return sign * source.compute_score(outcome, value) if is_converted else value

    def compute_score(value: float) -> float:
        return sign * convert_value(value) if match is None else -abs(value - match)

    results = [
        (source.previous | trial.params, value)
        for trial in study.trials("completed")
        if math.isfinite(value := trial.values.get(outcome, math.nan))
    ]
    if source.fidelity and source.fidelity.name not in target.get("space", ()):
        results = [results[index] for index in source.fidelity.find_highest([p for p, _ in results])]
    results = results[-limits.RELATED_RESULTS :]
    values = _replace_censored([value for _, value in results], compute_score)
    return [(params, convert_value(value)) for (params, _), value in zip(results, values, strict=True)]


def _replace_censored(values: Sequence[float], compute_score: Callable[[float], float]) -> list[float]:
    """Replace each censored value by the worst number that it allows within the range of `values`."""
    minimum, maximum = min(map(float, values), default=0.0), max(map(float, values), default=0.0)
    return [
        min(max(low, minimum), min(high, maximum), key=compute_score)
        for low, high in map(get_interval, values)
    ]
