"""Form fields: formatting stored values, parsing submitted text, and the error of each field."""

import hashlib
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from asktell import limits
from asktell.domain.parameters import Levels, Parameter, Range
from asktell.domain.validation import Value
from asktell.errors import Error, InvalidArgument
from asktell.tables.cells import NumberParser
from asktell_server.transport.http_server import HTTP_STATUS_CODES


def hash_name(name: str) -> str:
    """Return an ASCII hash of `name` for use in a field name, since browsers normalize some characters."""
    return hashlib.blake2b(name.encode(), digest_size=6).hexdigest()


def format_field_value(value: object) -> str:
    """Round floats to ten significant digits. Unedited fields keep their full stored precision."""
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def normalize_text(text: str) -> str:
    """Strip `text` and convert its line breaks to LF. Browsers submit them as CRLF."""
    return text.replace("\r\n", "\n").replace("\r", "\n").strip()


@dataclass(frozen=True)
class Field:
    name: str
    label: str
    text: str = ""
    """The stored value: as text, or as a key of `options`."""
    options: dict[str, Value] | None = None
    hint: str = ""
    is_multiline: bool = False

    def get_display_text(self, text: str) -> str:
        return str(self.options[text]) if self.options and text in self.options else text


def build_parameter_field(prefix: str, name: str, parameter: Parameter, params: dict[str, Any]) -> Field:
    """Build the field of the parameter `name`, which is blank if `params` has no valid value for it."""
    text, options = format_field_value(params.get(name, "")), None
    if isinstance(parameter, Levels) and not parameter.is_numeric:
        options = {hash_name(repr(value)): value for value in parameter.values}
        text = next((key for key, value in options.items() if name in params and value == params[name]), "")
    conditions = [
        " and ".join(f"{parent} is {' or '.join(map(str, values))}" for parent, values in condition.items())
        for condition in parameter.conditions
    ]
    hint = f"Only when {', or when '.join(conditions)}" if conditions else ""
    return Field(f"{prefix}.{hash_name(name)}", name, text, options, hint)


@dataclass
class Form:
    """A submitted form. The hidden input `NAME.original` holds the text that the page showed in `NAME`."""

    data: dict[str, str] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    """Error messages by field name."""
    out_of_range_names: set[str] = field(default_factory=set)
    """The fields whose value is outside the space. `NAME.confirmed` must repeat that value."""
    status_code: int = 200

    @contextmanager
    def capture_error(self, name: str) -> Iterator[None]:
        """Record an `Error` that the block raises as the message of the field `name`."""
        try:
            yield
        except Error as error:
            message = str(error).removeprefix(f"{name}: ")
            self.errors[name] = message[:1].upper() + message[1:]
            self.status_code = HTTP_STATUS_CODES.get(type(error), 400)

    def has_errors(self, prefix: str) -> bool:
        return any(name.startswith(prefix) for name in self.errors)

    def get_text(self, name: str) -> str:
        return normalize_text(self.data.get(name, ""))

    def get_original(self, name: str) -> str:
        return self.get_text(f"{name}.original")

    def is_edited(self, name: str) -> bool:
        return self.get_text(name) != self.get_original(name)

    def discard_fields(self, prefix: str) -> None:
        """Make the fields whose names start with `prefix` show their stored values again."""
        self.data = {name: text for name, text in self.data.items() if not name.startswith(prefix)}

    def parse_number(self, name: str, allows_bound: bool = False) -> float:
        parser = NumberParser([text := self.get_text(name)])
        parse = parser.parse_outcome if allows_bound else parser.parse
        with suppress(InvalidArgument):
            is_short = len(text) < limits.NAME
            if is_short and math.isfinite(number := parse(text)):
                return number
        # The comma in 1,250 can be a decimal mark or a thousands separator.
        hint = "; here a comma is ambiguous" if "," in text else ""
        raise InvalidArgument(f"enter a number, such as 81.5 or 2e-3{hint}")

    def parse_parameter(self, field: Field, parameter: Parameter) -> Any:
        text = self.get_text(field.name)
        if field.options is not None:
            if text not in field.options:
                raise InvalidArgument("choose a value")
            return field.options[text]
        value = parameter.canonicalize(self.parse_number(field.name), field.name)
        if value not in parameter:
            self.out_of_range_names.add(field.name)
            if self.get_text(f"{field.name}.confirmed") != text:
                if isinstance(parameter, Range) and not parameter.low <= value <= parameter.high:
                    low, high = format_field_value(parameter.low), format_field_value(parameter.high)
                    raise InvalidArgument(f"{text} is outside the range {low} to {high}")
                raise InvalidArgument(f"{text} is not one of the study's values")
        return value
