"""The fields of a study's definition. A setting that has no field, or an unedited one, keeps its value."""

import dataclasses
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from asktell import limits
from asktell.domain import validation
from asktell.domain.parameters import Parameter, parse_parameter
from asktell.domain.space import Pool
from asktell.domain.validation import Value
from asktell.errors import InvalidArgument
from asktell.tables.cells import NumberParser
from asktell.tables.descriptors import LabelTable
from asktell_server.dashboard.forms import Field, Form, hash_name
from asktell_server.dashboard.uploads import get_filename, open_upload

_TYPES: dict[str, Value] = {
    "float": "Number",
    "int": "Integer",
    "choice": "Category",
    "ordinal": "Ordered values",
}
_ROLES: dict[str, Value] = {"optimized": "Optimized", "context": "Observed (context)", "fidelity": "Fidelity"}
_GOALS: dict[str, Value] = {
    "maximize": "Maximize",
    "minimize": "Minimize",
    "match": "Bring to a value",
    "outcomes": "Only record",
}
_SCALES: dict[str, Value] = {"linear": "Linear", "log": "Logarithmic"}
_KEYS_BY_TYPE = {"choice": ("values", "descriptors"), "ordinal": ("values",)}
_RANGE_KEYS = ("low", "high", "log", "step")


def _format_text(value: object) -> str:
    return "" if value is None else str(value).removesuffix(".0" if isinstance(value, float) else "")


class ParameterRow:
    """The fields of one parameter. `parameter` is None in a new row."""

    def __init__(self, prefix: str, name: str = "", parameter: Parameter | None = None) -> None:
        self.prefix, self.parameter = prefix, parameter
        fields = dataclasses.fields(parameter) if parameter else ()
        self._table = table = {field.name: getattr(parameter, field.name) for field in fields}
        role = next((role for role in _ROLES if table.get(role)), "optimized")
        values = "\n".join(map(_format_text, table.get("values", ())))
        self.fields = {
            "name": Field(f"{prefix}.name", "Parameter", name),
            "type": Field(f"{prefix}.type", "Type", parameter.kind if parameter else "float", _TYPES),
            "low": Field(f"{prefix}.low", "From", _format_text(table.get("low"))),
            "high": Field(f"{prefix}.high", "To", _format_text(table.get("high"))),
            "step": Field(f"{prefix}.step", "Step (optional)", _format_text(table.get("step"))),
            "log": Field(f"{prefix}.log", "Scale", "log" if table.get("log") else "linear", _SCALES),
            "values": Field(f"{prefix}.values", "Values, one per line", values, is_multiline=True),
            "role": Field(f"{prefix}.role", "Role", role, _ROLES),
            "previous": Field(f"{prefix}.previous", "Value in earlier trials"),
        }

    def parse_parameter(self, form: Form) -> Parameter:
        """Return the unvalidated parameter. Record the errors of its fields in `form`."""
        kind, role = (form.get_text(self.fields[key].name) for key in ("type", "role"))
        keys = _KEYS_BY_TYPE.get(kind, _RANGE_KEYS)
        table = {key: value for key, value in self._table.items() if key in (*keys, "when")}
        for key in keys:
            with form.capture_error(name := f"{self.prefix}.{key}"):
                if key == "descriptors":
                    if get_filename(form, name):
                        with open_upload(form, name) as path:
                            table[key] = LabelTable(path, table["values"], "descriptors").parse_descriptors()
                elif key not in table or form.is_edited(name):
                    table[key] = self._parse_field(form, key, kind)
        table = dict.fromkeys(keys) | table
        return parse_parameter(
            table | {"type": kind, "context": role == "context", "fidelity": role == "fidelity"}, self.prefix
        )

    def _parse_field(self, form: Form, key: str, kind: str) -> Any:
        text = form.get_text(name := self.fields[key].name)
        if key == "log":
            return text == "log"
        if key != "values":
            return None if key == "step" and not text else form.parse_number(name)
        stored_values = {_format_text(value).strip(): value for value in self._table.get("values", ())}
        lines = [line for line in map(str.strip, text.split("\n")) if line]
        new_values: list[Value] = list(lines)
        if kind == "ordinal":
            with suppress(InvalidArgument):  # ordered labels, such as low, medium and high
                numbers = map(NumberParser(lines).parse, lines)
                new_values = [int(number) if float(number).is_integer() else number for number in numbers]
            stored_values = {line: value for line, value in stored_values.items() if value != line}
        return [stored_values.get(line, value) for line, value in zip(lines, new_values, strict=True)]

    def parse_previous(self, form: Form, parameter: Parameter) -> Value:
        name = self.fields["previous"].name
        return form.parse_number(name) if parameter.is_numeric else form.get_text(name)


class OutcomeRow:
    def __init__(
        self, prefix: str, name: str = "", goal: str = "maximize", target: float | None = None
    ) -> None:
        self.prefix = prefix
        self.fields = {
            "name": Field(f"{prefix}.name", "Outcome", name),
            "goal": Field(f"{prefix}.goal", "Goal", goal, _GOALS),
            "target": Field(f"{prefix}.target", "Value", _format_text(target)),
        }


class StudyForm:
    """The fields for the validated `settings`. `related_names` are the studies that can be related."""

    def __init__(
        self, form: Form, name: str, settings: Mapping[str, Any], related_names: Iterable[str]
    ) -> None:
        self.form, self.settings = form, settings
        space = settings.get("space", {})
        self.has_pool = isinstance(space, Pool)
        parameter_rows = [
            ParameterRow(f"parameter.{hash_name(name)}", name, parameter)
            for name, parameter in ({} if self.has_pool else space).items()
        ]
        outcome_rows = [
            OutcomeRow(f"outcome.{hash_name(name)}", name, goal, settings.get("match", {}).get(name))
            for goal in _GOALS
            for name in settings.get(goal, ())
        ]
        self.parameter_rows = self._select_rows("parameter", parameter_rows, ParameterRow)
        self.outcome_rows = self._select_rows("outcome", outcome_rows, OutcomeRow)
        self.name_field = Field("name", "Name", name)
        self.budget_field = Field(
            "budget", "Budget, in trials (optional)", _format_text(settings.get("budget"))
        )
        self.constraints_field = Field(
            "constraints",
            "Constraints, one per line",
            "\n".join(" ".join(text.splitlines()) for text in settings.get("constraints", ())),
            hint="For example: a + b <= 100, purity >= 95, or not (base == 'DBU' and solvent == 'DMF')",
            is_multiline=True,
        )
        related = settings.get("related", {})
        self.related_fields = {
            name: Field(f"related.{hash_name(name)}", name, "on" if name in related else "")
            for name in dict.fromkeys((*related, *related_names))
        }

    def _select_rows[Row: (ParameterRow, OutcomeRow)](
        self, kind: str, stored_rows: list[Row], row_class: type[Row]
    ) -> list[Row]:
        """Return the submitted rows after the action "add KIND" or "remove PREFIX", or else `stored_rows`."""
        data, action = self.form.data, self.form.get_text("action")
        rows_by_prefix = {row.prefix: row for row in stored_rows}
        prefixes = list(rows_by_prefix)
        if "constraints" in data:  # the form was submitted
            names = (name for name in data if name.startswith(f"{kind}.") and name.endswith(".name"))
            prefixes = [name.removesuffix(".name") for name in names]
        validation.validate_list(prefixes, f"{kind}s", limits.PARAMETERS)
        prefixes = [prefix for prefix in prefixes if action != f"remove {prefix}"]
        if action == f"add {kind}" or not prefixes:
            prefixes.append(f"{kind}.{hash_name(self.form.get_text('form_id'))}")
        return [rows_by_prefix.get(prefix) or row_class(prefix) for prefix in dict.fromkeys(prefixes)]

    def parse_settings(self) -> dict[str, Any]:
        """Return the settings other than `related`. Record the errors of single fields in the form."""
        form = self.form
        settings = {name: value for name, value in self.settings.items() if name != "related"}
        if not self.has_pool:
            settings |= self._parse_space()
        settings |= self._parse_outcomes()
        if form.is_edited("constraints"):
            settings["constraints"] = list(
                filter(None, map(str.strip, form.get_text("constraints").split("\n")))
            )
        with form.capture_error("budget"):
            settings["budget"] = form.parse_number("budget") if form.get_text("budget") else None
        return settings

    def list_related_names(self) -> list[str]:
        return [name for name, field in self.related_fields.items() if self.form.get_text(field.name)]

    def _get_named_rows[Row: (ParameterRow, OutcomeRow)](self, rows: list[Row]) -> dict[str, Row]:
        """Return `rows` by name, without the blank ones."""
        rows_by_name: dict[str, Row] = {}
        for row in rows:
            field = row.fields["name"]
            name = self.form.get_text(field.name) if self.form.is_edited(field.name) else field.text
            is_blank = not any(self.form.get_text(f.name) for f in row.fields.values() if not f.options)
            with self.form.capture_error(field.name):
                if not name and not is_blank:
                    raise InvalidArgument("enter a name, or remove the row")
                if name and rows_by_name.setdefault(name, row) is not row:
                    raise InvalidArgument(f"another row has the name {name!r}")
        return rows_by_name

    def _parse_space(self) -> dict[str, Any]:
        form, space, previous = self.form, {}, dict(self.settings.get("previous", {}))
        for name, row in self._get_named_rows(self.parameter_rows).items():
            with form.capture_error(row.prefix):
                parameter = row.parse_parameter(form)
                if not form.has_errors(row.prefix):
                    space[name] = parameter.validate(name)
                    if form.get_text(row.fields["previous"].name):
                        previous[name] = row.parse_previous(form, space[name])
        return {"space": space, "previous": {name: previous[name] for name in previous if name in space}}

    def _parse_outcomes(self) -> dict[str, Any]:
        form, match = self.form, {}
        names_by_goal: dict[str, list[str]] = {goal: [] for goal in _GOALS}
        for name, row in self._get_named_rows(self.outcome_rows).items():
            with form.capture_error(row.fields["target"].name):
                validation.validate_member(
                    goal := form.get_text(row.fields["goal"].name), _GOALS, "goal", "goal"
                )
                names_by_goal[goal].append(name)
                if goal == "match":
                    match[name] = form.parse_number(row.fields["target"].name)
        return {**names_by_goal, "match": match}
