"""Seeded generators of valid requests for every RPC, and mutators that make them invalid."""

import copy
import math

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message_factory import GetMessageClass

from asktell.domain.constraints import parse_constraints
from asktell.domain.parameters import Choice, Float
from asktell.domain.space import validate_space
from asktell.errors import InvalidArgument
from asktell.serialization import RPCS, pb

EDGE_NUMBERS = [
    0,
    -0.0,
    1,
    -1,
    0.5,
    3,
    1e-9,
    1e-170,
    5e-324,
    1e15,
    1e160,
    1e308,
    -1e308,
    math.nan,
    math.inf,
    -math.inf,
]
EDGE_COUNTS = [0, 1, 2, 3, 7, 1_001, 10_001, 2**31 - 1, 2**31, 2**32 - 1]
EDGE_UINT64_COUNTS = [*EDGE_COUNTS, 2**53, 2**53 + 1, 2**63 - 1]
EDGE_STRINGS = [
    *[
        "",
        " ",
        "\0",
        "a\0b",
        "\n",
        "é💥",
        "\u202e",
        "%s{0}",
        "'; DROP TABLE x; --",
        "`",
        "x" * 201,
        "y" * 20_001,
    ],
    *[
        "x",
        "n",
        "kind",
        "loss",
        "cost",
        "a",
        "float",
        "int",
        "ordinal",
        "choice",
        "completed",
        "space",
        "seed",
    ],
    *[
        "random",
        "thompson",
        "knowledge_gradient",
        "matern12",
        "spectral_mixture",
        "linear",
        "model",
        "budget",
    ],
    *["x <= 0", "x + n == 3", "x * 1e308 >= 1e-308", "kind <= 1", "cost <= 0", "x + cost <= 1", "n >= 1e300"],
]
EDGE_SCALARS = [
    [],
    [64, "a", None],
    None,
    True,
    False,
    2**53,
    -(2**53),
    2**53 + 1,
    *EDGE_NUMBERS,
    *EDGE_STRINGS[:16],
]
ARBITRARY_JSON_VALUES = [
    *EDGE_SCALARS,
    [],
    {},
    [[]],
    [None],
    {"": {}},
    "\ud800",
    {"\ud800": 1},
    10**400,
    "1e999",
    "[1]",
]

# Mutated less often, because an invalid identifier fails a request before its handler's other checks.
_IDENTIFIER_FIELDS = ("study", "study_uid", "trial_uid", "request_id")

_FLOAT_PARAMETER = {"name": "x", "type": "float", "low": 0, "high": 4}
_INT_PARAMETER = {"name": "n", "type": "int", "low": 1, "high": 5}
_CHOICE_PARAMETER = {"name": "kind", "type": "choice", "values": ["a", "b", 3]}
_LOG_PARAMETER = {"name": "rate", "type": "float", "low": 1e-3, "high": 1, "log": True}
_ORDINAL_PARAMETER = {"name": "dose", "type": "ordinal", "values": [0.1, 1, 10]}
_POOL = {"columns": [{"name": "x", "values": list(range(12))}, {"name": "kind", "values": ["a", "b"] * 6}]}
SPACES = [
    {"space": [_FLOAT_PARAMETER]},
    {"space": [_FLOAT_PARAMETER, _INT_PARAMETER, _CHOICE_PARAMETER]},
    {"space": [_INT_PARAMETER, _ORDINAL_PARAMETER], "replicates": 2},
    {"space": [_CHOICE_PARAMETER, _LOG_PARAMETER | {"when": [{"parameter": "kind", "values": ["a"]}]}]},
    {"space": [_FLOAT_PARAMETER | {"step": 0.25}, _INT_PARAMETER | {"context": True}]},
    {"space": [_FLOAT_PARAMETER, _INT_PARAMETER], "constraints": ["x + n <= 6"]},
    {"space": [_FLOAT_PARAMETER, _LOG_PARAMETER], "constraints": ["x + rate == 2"]},
    {
        "space": [_FLOAT_PARAMETER],
        "guess": {"x": 1},
        "related": [{"params": {"x": x}, "value": x} for x in range(4)],
    },
    {
        "space": [
            _FLOAT_PARAMETER | {"low": -8e307, "high": 8e307},
            _LOG_PARAMETER | {"low": 1e-300, "high": 1e300},
        ]
    },
    {"space": [_FLOAT_PARAMETER | {"high": 1e-300}, _INT_PARAMETER | {"low": -(2**52), "high": 2**52}]},
    {"space": [_FLOAT_PARAMETER | {"low": 1, "high": 1 + 1e-15}]},
    {"pool": _POOL},
]
STUDY_SETTINGS = [
    {"minimize": ["loss"]},
    {"maximize": ["loss"], "budget": 20, "early_stopping": True},
    {"minimize": ["loss"], "maximize": ["cost"], "thresholds": {"loss": 9}},
    {"minimize": ["loss"], "outcomes": ["cost"], "constraints": ["cost <= 3"]},
    {"minimize": ["loss"], "convergence": {"gain": 0.1}, "target": -5},
    {"minimize": ["loss"], "model": {"mean": 0, "amplitude": 1, "lengthscale": 1, "noise": 0.1}},
    {"minimize": ["loss"], "model": {"kernel": "spectral_mixture", "basis": {"name": "linear"}}},
    {"minimize": ["loss"], "outcomes": ["cost"], "model": {"joint": True}},
    {"minimize": ["loss"], "policy": "thompson"},
    {"minimize": ["loss"], "policy": "knowledge_gradient"},
    {"minimize": ["loss"], "policy": "random", "lease": 0.1},
]


def generate_definition(rng):
    space, settings = rng.choice(SPACES), rng.choice(STUDY_SETTINGS)
    constraints = space.get("constraints", []) + settings.get("constraints", [])
    return space | settings | {"seed": 1, "constraints": constraints}


def generate_point(rng, definition):
    if "pool" in definition:
        row = rng.randrange(len(definition["pool"]["columns"][0]["values"]))
        return {column["name"]: column["values"][row] for column in definition["pool"]["columns"]}
    params = {}
    for parameter in definition.get("space", []):
        if all(
            params.get(condition["parameter"]) in condition["values"]
            for condition in parameter.get("when", [])
        ):
            is_continuous = parameter["type"] == "float" and "step" not in parameter
            interior_values = [rng.uniform(parameter["low"], parameter["high"])] * 4 if is_continuous else []
            params[parameter["name"]] = rng.choice(
                parameter.get("values") or [parameter["low"], parameter["high"], *interior_values]
            )
    return params


def generate_request(rng, method, study_name, definition, trial_number, value_scale=1.0):
    """Return a request for `method`, as JSON data, that is usually valid for `definition`."""
    outcome_names = [name for key in ("minimize", "maximize", "outcomes") for name in definition.get(key, [])]
    context_names = [
        parameter["name"] for parameter in definition.get("space", []) if parameter.get("context")
    ]

    def generate_values():
        return {name: value_scale * rng.uniform(-1, 5) for name in outcome_names}

    field_values = {
        "study": study_name,
        "request_id": f"r{rng.randrange(10_000)}",
        "trial": trial_number,
        "fixed": {
            name: value for name, value in generate_point(rng, definition).items() if name in context_names
        },
        "points": [{"params": generate_point(rng, definition)} for _ in range(3)],
        "results": [
            {"params": generate_point(rng, definition), "values": generate_values()} for _ in range(4)
        ],
        "step": rng.randrange(5),
        "definition": definition
        if method == "OpenStudy"
        else rng.choice([{"budget": 30}, rng.choice(SPACES)]),
    }
    if method == "Tell":
        field_values["values"] = generate_values()
    else:
        field_values |= {"params": generate_point(rng, definition), "value": 2.0}
    return {
        name: field_values[name] for name in RPCS[method][0].DESCRIPTOR.fields_by_name if name in field_values
    }


def mutate_field(rng, data, descriptor):
    """Return a copy of `data` with one field, at any depth, removed or set to an edge-case value."""
    data = copy.copy(data)
    if not descriptor.fields:
        return data
    nested_fields = [field for field in descriptor.fields if field.message_type and data.get(field.name)]
    fields = nested_fields if nested_fields and rng.random() < 0.6 else list(descriptor.fields)
    (field,) = rng.choices(fields, [0.15 if field.name in _IDENTIFIER_FIELDS else 1 for field in fields])
    old_value, nested_descriptor = data.pop(field.name, None), field.message_type
    if rng.random() < 0.05:
        return data
    if nested_descriptor is pb.Param.DESCRIPTOR or (
        nested_descriptor and nested_descriptor.GetOptions().map_entry
    ):
        name = rng.choice([*(old_value or {}), rng.choice(["x", "x", "loss", "loss", *EDGE_STRINGS[:17]])])
        if nested_descriptor is pb.Param.DESCRIPTOR:
            item = rng.choice(EDGE_SCALARS)
        else:
            value_field = nested_descriptor.fields_by_name["value"]
            item = _generate_edge_value(rng, value_field, (old_value or {}).get(name))
        new_value = (old_value or {}) | {name: item}
    elif field.is_repeated:
        new_value = list(old_value or [])
        index = rng.randrange(len(new_value) + 1 if rng.random() < 0.3 or not new_value else len(new_value))
        item = _generate_edge_value(rng, field, new_value[index] if index < len(new_value) else None)
        new_value[index : index + 1] = [item] * rng.choice([1, 1, 1, 2])
    else:
        new_value = _generate_edge_value(rng, field, old_value)
    return data | {field.name: new_value}


def _generate_edge_value(rng, field, old_value):
    if field.message_type is pb.Scalar.DESCRIPTOR:
        return rng.choice(EDGE_SCALARS)
    if field.message_type:
        return mutate_field(rng, old_value or {}, field.message_type)
    return rng.choice(
        {
            FieldDescriptor.CPPTYPE_DOUBLE: EDGE_NUMBERS,
            FieldDescriptor.CPPTYPE_BOOL: [True, False],
            FieldDescriptor.CPPTYPE_STRING: EDGE_STRINGS,
            FieldDescriptor.CPPTYPE_UINT64: EDGE_UINT64_COUNTS,
        }.get(field.cpp_type, EDGE_COUNTS)
    )


def mutate_type(rng, data):
    """Return a copy of `data` with one JSON node replaced by a value of any type."""
    if not data or not isinstance(data, dict | list) or rng.random() < 0.15:
        return rng.choice(ARBITRARY_JSON_VALUES)
    data, key = copy.copy(data), rng.choice(list(data) if isinstance(data, dict) else range(len(data)))
    data[key] = mutate_type(rng, data[key])
    return data


def corrupt_bytes(rng, body):
    """Return `body` truncated, or with one byte replaced."""
    offset = rng.randrange(len(body) + 1)
    return body[:offset] if rng.random() < 0.3 else body[:offset] + rng.randbytes(1) + body[offset + 1 :]


def build_message(data, message_type):
    """Convert JSON `data` to a protobuf message, without the validation of `json_codec`."""
    fields = message_type.DESCRIPTOR.fields_by_name
    return message_type(**{name: _convert_field(fields[name], value) for name, value in data.items()})


def _convert_field(field, value):
    nested_descriptor = field.message_type
    if nested_descriptor is pb.Param.DESCRIPTOR:
        return [{"name": name, **_convert_scalar(item)} for name, item in value.items()]
    if nested_descriptor is pb.Scalar.DESCRIPTOR:
        return list(map(_convert_scalar, value))
    if nested_descriptor is None:
        return value
    if nested_descriptor.GetOptions().map_entry:
        value_field = nested_descriptor.fields_by_name["value"]
        return {name: _convert_field(value_field, item) for name, item in value.items()}
    message_type = GetMessageClass(nested_descriptor)
    if field.is_repeated:
        return [build_message(item, message_type) for item in value]
    return build_message(value, message_type)


def _convert_scalar(value):
    if isinstance(value, list):
        return {"tuple": {"items": list(map(_convert_scalar, value))}}
    field_names_by_type = {float: "number", int: "integer", str: "text", bool: "flag"}
    return {} if value is None else {field_names_by_type[type(value)]: value}


_CONSTRAINT_SPACE = validate_space(
    dict.fromkeys(["a", "b", "yield", "x y", "a`b", "é"], Float(0, 2))
    | {"kind": Choice(["p", "q"], descriptors={"p": {"size": 1}, "q": {"size": 2}})}
)


def generate_constraint(rng):
    """Return a constraint expression with up to three random edits."""
    atoms = ["a", "b", "yield", "`x y`", "`a``b`", "é", "0", "2", "1.5e3", ".5", "1e308", "1e-320", "1e999"]
    atoms += ["kind.size", "(kind == 'p')", "(kind in ['q'])", "is_active(a)"]
    templates = ["{} + {}", "{} - {}", "{}*{}", "{}/{}", "-({} + {})", "{}**{}", "log({}) + sqrt({})"]
    templates += ["max({}, {})", "count_nonzero({}, {})", "({} < a or not {} != b)"]
    edit_tokens = [
        *atoms,
        *"()+-*/`<>=.,[]'\"\\#\n\0²٣",
        "**",
        "//",
        "()",
        "<=",
        "\ud800",
        "_0",
        "lambda:",
        " if ",
    ]

    def generate_term(depth):
        if not depth or rng.random() < 0.4:
            return rng.choice(atoms)
        return rng.choice(templates).format(generate_term(depth - 1), generate_term(depth - 1))

    text = f"{generate_term(3)} {rng.choice(['<=', '>=', '=='])} {generate_term(1)}"
    for _ in range(rng.choice([0, 1, 1, 3])):
        offset = rng.randrange(len(text) + 1)
        text = text[:offset] + rng.choice(edit_tokens) + text[offset + rng.randrange(2) :]
    return text


def is_valid_constraint(text):
    """Return whether `text` parses, and assert that the parsed constraints can be evaluated."""
    try:
        constraints = parse_constraints([text], _CONSTRAINT_SPACE)
    except InvalidArgument:
        return False
    for constraint in constraints:
        assert constraint.names, text
        assert constraint.is_satisfied({"a": 1.5, "b": 0.0, "kind": "p"}) in (True, False)
    return True
