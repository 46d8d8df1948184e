"""Extracts numbers and outcomes from a program's output."""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from asktell.domain.censored import Censored, split_bound
from asktell.domain.definition import Definition
from asktell.errors import InvalidArgument

# Fortran writes D or Q for extended precision, and omits the letter before a three-digit exponent.
_FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])(?:[dDqQ](?=[-+]?\d+$)|(?=[-+]\d{3}$))")
_NUMBER_SUFFIX = re.compile(r"\.?\d|\.?[eEdDqQ][-+]?\d|[-+]\d{3}(?![\d.])")
_NUMBER_PREFIX = re.compile(r"(?:(?<=\d)|(?<=[^a-zA-Z][.-])|(?<=\d[eEdDqQ][-+]))[\d.]")
_COLOR_SEQUENCE = re.compile(r"\x1b\[[\d;]*[a-zA-Z]")


class OutputError(Exception):
    """The output has no valid result. The message completes a sentence that starts with "the program"."""


def decode_output(content: bytes) -> str:
    text = content.decode("utf-8-sig", errors="replace")
    return _COLOR_SEQUENCE.sub("", text).replace("\r\n", "\n").replace("\r", "\n")


def parse_number(text: str) -> float:
    return float(_FORTRAN_EXPONENT.sub("e", text.strip()))


def parse_result(text: str, source_name: str) -> Any:
    """Return the number or the JSON object of outcomes that is the whole of `text`."""
    with suppress(ValueError):
        return _parse_outcome(text)
    with suppress(ValueError, RecursionError):
        if isinstance(outcomes := json.loads(text), dict):
            return {name: _convert_json_outcome(value) for name, value in outcomes.items()}
    raise OutputError(
        f"wrote neither a number nor a JSON object in {source_name}, but {text.strip()[-200:]!r}"
    )


def _parse_outcome(text: str) -> float:
    keyword, number_text = split_bound(text)
    number = parse_number(number_text)
    if keyword and not math.isfinite(number):
        raise ValueError(f"the bound {text!r} is not finite")
    return Censored(**{keyword: number}) if keyword else number


def _convert_json_outcome(value: Any) -> Any:
    """Convert null to NaN, and a string such as "<0.1" to a bound."""
    if isinstance(value, str) and split_bound(value)[0]:
        return _parse_outcome(value)
    return math.nan if value is None else value


def compile_pattern(pattern: str, field: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern, re.MULTILINE)
    except re.PatternError as error:
        raise InvalidArgument(f"{field}: {pattern!r} is not a regular expression: {error}") from None


def map_group_names(definition: Definition) -> dict[str, str]:
    """Return the outcome of each group name, in which `_` stands for any character that is no `\\w`."""
    names = definition.outcome_names
    return {re.sub(r"\W", "_", name): name for name in names} | {name: name for name in names}


def parse_group(match: re.Match[str], group: str | int) -> float:
    """Return the number in `group`. Part of a number, such as 1.5 of -1.5D-03, is an error."""
    captured, (start, end) = match[group], match.span(group)
    context = match.string[max(match.start(), start - 40) : end + 12].strip()
    try:
        number = _parse_outcome(captured)
    except ValueError:
        raise OutputError(f"wrote {captured[:200]!r} where the pattern expects a number") from None
    is_truncated = captured == captured.rstrip() and _NUMBER_SUFFIX.match(match.string, end)
    if is_truncated or _NUMBER_PREFIX.match(match.string, start):
        raise OutputError(
            rf"wrote {context!r}, of whose number the pattern captures only {captured!r}; capture it with \S+"
        )
    return number


class ResultPatterns:
    """Regular expressions whose named groups are outcomes. The last match of each group is its value."""

    def __init__(self, patterns: Sequence[str], definition: Definition) -> None:
        outcomes_by_group = map_group_names(definition)
        self._groups: dict[str, tuple[re.Pattern[str], str | int]] = {}
        for text in patterns:
            pattern = compile_pattern(text, "result-pattern")
            groups: dict[str, str | int] = {outcomes_by_group.get(g, g): g for g in pattern.groupindex}
            if not groups and pattern.groups == len(definition.objectives) == 1:
                groups = {definition.objective: 1}
            if not groups:
                raise InvalidArgument(rf"result-pattern: {text!r} needs a named group, as in (?P<NAME>\S+)")
            if duplicates := groups.keys() & self._groups.keys():
                raise InvalidArgument(f"result-pattern: two patterns have a group for {min(duplicates)!r}")
            self._groups |= {name: (pattern, group) for name, group in groups.items()}
        missing_names = [name for name in definition.objectives if name not in self._groups]
        if missing_names and not definition.model.joint:
            raise InvalidArgument(
                f"result-pattern: no group is named after the objective {missing_names[0]!r}; "
                f"the groups are {list(self._groups)}"
            )

    def find_outcomes(self, text: str, source_name: str) -> dict[str, float]:
        outcomes = {}
        for name, (pattern, group) in self._groups.items():
            last_match = None
            for match in pattern.finditer(text):
                last_match = last_match if match[group] is None else match
            if last_match is None:
                raise OutputError(f"wrote no match for {name!r} of '{pattern.pattern}' in {source_name}")
            outcomes[name] = parse_group(last_match, group)
        return outcomes
