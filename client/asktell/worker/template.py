"""Text and command lines with `{placeholders}`. Substituted values are never split or parsed again."""

import difflib
import json
import re
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from asktell.domain.parameters import Levels, Parameter, Range
from asktell.domain.validation import Value
from asktell.errors import InvalidArgument

_OPTION_PATTERN = re.compile(r"--?[^\s={]+")
# Only text that resembles a format specification, so that `{x: 1}` and `{x:.x}` pass through.
_FORMAT_PATTERN = r"json|shell|(?:[^{}]?[<>=^])?[-+z#\d,_]*(?:\.\d+)?[a-zA-Z%]{0,2}"
_PROBE_INTERVAL_COUNT = 50  # a format that separates these intervals rounds by at most 1% of the range


class Placeholder(NamedTuple):
    name: str
    format_spec: str


def format_argument(value: Value, format_spec: str = "") -> str:
    if format_spec == "json":
        return json.dumps(value)
    if format_spec == "shell":
        return shlex.quote(format_argument(value))
    if format_spec:
        return format(value, format_spec)
    return value if isinstance(value, str) else json.dumps(value)


def list_probe_values(parameter: Parameter) -> Collection[Value]:
    """Return the values of `parameter` that a format must keep distinct."""
    if isinstance(parameter, Levels):
        return parameter.values
    assert isinstance(parameter, Range)
    low, high, size = parameter.low, parameter.high, parameter.size
    fractions = [index / _PROBE_INTERVAL_COUNT for index in range(_PROBE_INTERVAL_COUNT + 1)]
    values = [low * (high / low) ** t if parameter.log else low + (high - low) * t for t in fractions]
    if size is None:
        return values
    return sorted({parameter.get_value(round((size - 1) * (v - low) / (high - low or 1))) for v in values})


def check_format(placeholder: Placeholder, values: Collection[Value]) -> None:
    """Raise `InvalidArgument` unless the format accepts each of `values`, and gives each another text."""
    values_by_text: dict[str, Value] = {}
    for value in values:
        text = _format_placeholder(placeholder, value)
        if values_by_text.setdefault(text, value) != value:
            raise InvalidArgument(
                f"{{{':'.join(placeholder)}}}: writes both {values_by_text[text]!r} and {value!r} as {text}, "
                "so results would be stored for the wrong points; use more digits, or give the parameter "
                "a `step` that the format can represent"
            )


def _format_placeholder(placeholder: Placeholder, value: Value) -> str:
    try:
        return format_argument(value, placeholder.format_spec)
    except (TypeError, ValueError, OverflowError) as error:
        text = ":".join(placeholder)
        raise InvalidArgument(
            f"{{{text}}}: cannot format {value!r}: {error}. To escape it, write {{{{{text}}}}}"
        ) from None


class PlaceholderSyntax:
    """Recognizes `{name}` and `{name:format}` for each of `names`. `{{name}}` escapes; `${name}` is text."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = names
        name_pattern = "|".join(map(re.escape, names))
        self.pattern = re.compile(
            rf"\{{(?P<escaped>\{{(?:{name_pattern}|[^\W\d][\w-]*)(?::(?:{_FORMAT_PATTERN}))?\}})\}}"
            rf"|(?<!\$)\{{(?P<name>{name_pattern})(?::(?P<format>{_FORMAT_PATTERN}))?\}}"
        )

    def find_placeholders(self, texts: Iterable[str]) -> set[Placeholder]:
        matches = (*self.pattern.finditer(text) for text in texts)
        return {Placeholder(match["name"], match["format"] or "") for match in matches if match["name"]}

    def check_spelling(self, text: str, field: str, is_placeholder: bool = False) -> None:
        """Reject an unknown placeholder that resembles a name, or any unknown one if `is_placeholder`."""
        unknown_pattern = rf"(?<!\$)\{{(([^\W\d][\w-]*)(?::(?:{_FORMAT_PATTERN}))?)\}}"
        for content, name in dict.fromkeys(re.findall(unknown_pattern, self.pattern.sub(" ", text))):
            similar_names = difflib.get_close_matches(name.lower(), self._names, 1, 0.8)
            if similar_names or is_placeholder:
                hint = (
                    f"did you mean {{{similar_names[0]}}}?"
                    if similar_names
                    else f"known: {', '.join(self._names)}."
                )
                raise InvalidArgument(
                    f"{field}: unknown placeholder {{{content}}}; {hint} "
                    f"To escape it, write {{{{{content}}}}}"
                )

    def render_text(self, text: str, values: Mapping[str, Value]) -> str:
        """Return `text` with `values` substituted. An inactive parameter is empty, or null in JSON."""

        def render_match(match: re.Match[str]) -> str:
            if match["escaped"]:
                return match["escaped"]
            placeholder = Placeholder(match["name"], match["format"] or "")
            if placeholder.name in values:
                return _format_placeholder(placeholder, values[placeholder.name])
            return {"json": "null", "shell": "''"}.get(placeholder.format_spec, "")

        return self.pattern.sub(render_match, text)


class CommandTemplate:
    def __init__(self, tokens: Sequence[str], names: Collection[str]) -> None:
        self._tokens, self._syntax = tokens, PlaceholderSyntax(names)
        for token in tokens:
            is_placeholder = bool(re.fullmatch(r"([^\s{]+=)?\{[\w-]+\}", token))
            self._syntax.check_spelling(token, "command", is_placeholder)
        self.placeholders = self._syntax.find_placeholders(tokens)

    def render_arguments(self, values: Mapping[str, Value]) -> list[str]:
        """Return the arguments with `values` substituted, omitting options whose parameter is inactive."""
        arguments: list[str] = []
        for previous_token, token in zip(["", *self._tokens], self._tokens, strict=False):
            has_inactive_param = any(
                name not in values and format_spec != "json"
                for name, format_spec in self._syntax.find_placeholders([token])
            )
            if (
                has_inactive_param
                and self._syntax.pattern.fullmatch(token)
                and _OPTION_PATTERN.fullmatch(previous_token)
            ):
                arguments.pop()
            elif not (has_inactive_param and re.match(r"-|[^\s=]+=\{[^{]*\}$", token)):
                arguments.append(self._syntax.render_text(token, values))
        return arguments
