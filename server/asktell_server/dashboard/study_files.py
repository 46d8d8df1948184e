"""Reads an uploaded study file or table as settings, and writes a definition as a study file."""

import dataclasses
import math
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

import tomli_w

from asktell.domain.definition import Definition
from asktell.domain.parameters import Parameter
from asktell.domain.space import Pool
from asktell.errors import InvalidArgument
from asktell.study_file import parse_study_document, read_study_file
from asktell.tables.schema_inference import TypedColumns, draft_study_file


def read_uploaded_settings(path: Path, default_name: str) -> tuple[str, dict[str, Any], list[str]]:
    """Return the study's name, its settings, and the comments of the draft if `path` is a table."""
    if path.suffix.lower() == ".toml":
        return *read_study_file(path, _reject_path), []
    draft = draft_study_file(TypedColumns(path), default_name, {})
    comments = [line[2:] for line in draft.splitlines() if line.startswith("# ") and " is left out: " in line]
    return *parse_study_document(tomllib.loads(draft), _reject_path), comments


def format_study_file(name: str, definition: Definition) -> str:
    """Return a self-contained study file, or raise if it would not read back as `definition`."""
    if isinstance(definition.space, Pool):
        raise InvalidArgument("space: a study file cannot hold a pool; it names the table of candidates")
    document = {"name": name} | _to_toml_value(definition)
    for outcome, (low, high) in definition.outcome_ranges.items():  # TOML has no None
        ends = [-math.inf if low is None else low, math.inf if high is None else high]
        document["outcome_ranges"][outcome] = ends
    try:
        text = tomli_w.dumps(document)
        if Definition.create(**parse_study_document(tomllib.loads(text), _reject_path)[1]) == definition:
            return text
    except TypeError, InvalidArgument:
        pass
    raise InvalidArgument(
        "the study has a value that TOML cannot express: None, or descriptors of labels that are not text"
    )


def _reject_path(text: str) -> NoReturn:
    raise InvalidArgument(
        f"an uploaded study file cannot name another file, here {text[:200]!r}. Remove that setting, and "
        "attach descriptors to their parameter in the form; a pool needs `asktell create`"
    )


def _to_toml_value(value: Any) -> Any:
    """Convert `value` to dicts and lists, without the fields of a dataclass that have their default."""
    if isinstance(value, Mapping):
        return {str(key): _to_toml_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_to_toml_value, value))
    if not dataclasses.is_dataclass(value):
        return value
    table = {"type": value.kind} if isinstance(value, Parameter) else {}
    for field in dataclasses.fields(value):
        default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        if (item := getattr(value, field.name)) != default:
            table[field.name] = _to_toml_value(item)
    return table
