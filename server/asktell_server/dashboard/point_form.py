"""The fields of one point of a study's space."""

from collections.abc import Mapping
from typing import Any

from asktell.domain.definition import Definition
from asktell.domain.space import sort_topologically
from asktell.domain.validation import Params
from asktell_server.dashboard.forms import Field, Form, build_parameter_field


def build_point_fields(definition: Definition, params: Mapping[str, Any]) -> dict[str, Field]:
    return {
        name: build_parameter_field("point", name, parameter, dict(params))
        for name, parameter in definition.space.items()
    }


def parse_point(form: Form, definition: Definition) -> Params:
    """Return the values of the active parameters. Record errors in `form`."""
    fields, space = build_point_fields(definition, {}), definition.space
    point: Params = {}
    for name in sort_topologically(space):
        if space[name].is_active(point):
            with form.capture_error(fields[name].name):
                point[name] = form.parse_parameter(fields[name], space[name])
    return {name: point[name] for name in space if name in point}
