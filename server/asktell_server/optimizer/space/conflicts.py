"""Names the constraint that leaves a space without points."""

from bisect import bisect_left
from collections.abc import Callable, Sequence

from asktell.domain.constraints import Constraint


def describe_conflict(
    constraints: Sequence[Constraint], has_point: Callable[[Sequence[Constraint]], bool]
) -> str:
    """Return an error message for `constraints`, which `has_point` rejects, naming the first that fails."""
    texts = list(dict.fromkeys(constraint.text for constraint in constraints))

    def is_empty(selected: Sequence[str]) -> bool:
        return not has_point([constraint for constraint in constraints if constraint.text in selected])

    last = bisect_left(range(len(texts) - 1), True, key=lambda index: is_empty(texts[: index + 1]))
    message = f"constraints: found no point of the space that satisfies {texts[last][:200]!r}"
    if not last or is_empty(texts[last : last + 1]):
        return message
    others = ", ".join(repr(text[:200]) for text in texts[: min(last, 5)])
    return f"{message} together with the constraints before it: {others}{', ...' * (last > 5)}"
