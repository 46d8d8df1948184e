"""The `related` setting: results of similar problems, by the name of the study that they come from."""

from collections.abc import Mapping

from asktell import limits
from asktell.domain import validation
from asktell.domain.space import Space, select_compatible_values
from asktell.domain.validation import Params
from asktell.errors import InvalidArgument

type RelatedResults = tuple[tuple[Params, float], ...]
type RelatedStudies = Mapping[str, RelatedResults]

DEFAULT_NAME = "related"
"""The name of results that are given without one."""


def validate_related(value: object, field: str) -> RelatedStudies:
    """Accept a list of (params, value) pairs, or a mapping from names to such lists."""
    if not isinstance(value, Mapping):
        results = _validate_results(value, field)
        return {DEFAULT_NAME: results} if results else {}
    if len(value) > limits.RELATED_STUDIES:
        raise InvalidArgument(f"{field}: more than the limit of {limits.RELATED_STUDIES} studies")
    studies = {
        validation.validate_identifier(name, field): _validate_results(pairs, f"{field}.{name}")
        for name, pairs in value.items()
    }
    return {name: results for name, results in studies.items() if results}


def canonicalize_related(space: Space, studies: RelatedStudies, field: str) -> RelatedStudies:
    """Values that `space` lacks are kept, since an update may add their label or parameter."""
    return {
        name: tuple((params | select_compatible_values(space, params), value) for params, value in results)
        for name, results in studies.items()
    }


def _validate_results(value: object, field: str) -> RelatedResults:
    return tuple(
        (validation.validate_params(params, field), validation.validate_finite(result, field))
        for params, result in validation.validate_pairs(value, field, limits.RELATED_RESULTS)
    )
