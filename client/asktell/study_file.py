"""Study files: a study's name and settings in TOML."""

import tomllib
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from asktell import limits
from asktell.domain import validation
from asktell.domain.definition import Convergence, Definition, validate_settings
from asktell.domain.early_stopping import EarlyStopping
from asktell.domain.model_config import GP
from asktell.domain.parameters import Choice, Parameter, Range, parse_parameter
from asktell.domain.space import Pool, Space
from asktell.domain.validation import Value
from asktell.errors import Conflict, InvalidArgument
lazy from asktell.tables.descriptors import LabelTable
lazy from asktell.tables.schema_inference import read_pool_rows

type PathResolver = Callable[[str], Path]


def read_study_file(path: Path, resolve_path: PathResolver | None = None) -> tuple[str, dict[str, Any]]:
    """Return the study's name and the keyword arguments for `client.study`.

    `resolve_path` locates each table that the file names, by default relative to the file.
    """
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise InvalidArgument(f"{path}: cannot be read as TOML in UTF-8: {error}") from None
    if "name" not in document:
        raise InvalidArgument(f"name: is missing from {path}")
    return parse_study_document(document, resolve_path or path.parent.joinpath)


def parse_study_document(settings: dict[str, Any], resolve_path: PathResolver) -> tuple[str, dict[str, Any]]:
    """Convert the decoded TOML `settings` in place. Return the same as `read_study_file`."""
    for name, table in validation.validate_mapping(settings.get("space", {}), "space").items():
        if isinstance(table, dict) and table.get("type") == "choice":
            _load_label_tables(table, resolve_path, f"space.{name}")
    for name in settings.keys() & _TABLE_PARSERS.keys():
        settings[name] = _TABLE_PARSERS[name](settings[name], name)
    if "pool" in settings:
        settings["space"] = _load_pool(settings.pop("pool"), settings, resolve_path)
    # Some editors save accents as combining characters (NFD), while keyboard input is NFC.
    return unicodedata.normalize("NFC", validation.validate_str(settings.pop("name"), "name")), settings


def resolve_study_argument(argument: str) -> tuple[str, dict[str, Any]]:
    """Return the name and settings for `argument`, which is a `.toml` path or a study's name."""
    return read_study_file(Path(argument)) if argument.lower().endswith(".toml") else (argument, {})


def check_file_covers_study(path: str, settings: dict[str, Any], current: Definition) -> None:
    """Raise `Conflict` if `current` can suggest a point that the file's `settings` do not allow."""
    file_settings = validate_settings({name: settings.get(name) for name in ("space", "constraints")})
    differences = list(_list_space_differences(file_settings.get("space", current.space), current.space))
    differences += [
        f"constraints: {text!r} is not in the study"
        for text in file_settings.get("constraints", ())
        if text not in current.constraints
    ]
    if differences:
        raise Conflict(
            f"{path} describes an earlier version of the study, which can now suggest points that the file "
            f"does not allow. To apply the file, run `asktell update {path}`; to use the study as it is, "
            "give its name instead of the file:\n  " + "\n  ".join(differences[:10])
        )


def _list_space_differences(file_space: Space, stored_space: Space) -> Iterator[str]:
    for name in {**file_space, **stored_space}:
        is_in_both = name in file_space and name in stored_space
        if not is_in_both or not _is_subset(stored_space[name], file_space[name]):
            stored_text, file_text = (str(s.get(name, "absent"))[:200] for s in (stored_space, file_space))
            yield f"space.{name}: stored {stored_text}, given {file_text}"
    if isinstance(file_space, Pool) and not (
        isinstance(stored_space, Pool) and _get_rows(stored_space) <= _get_rows(file_space)
    ):
        yield "pool: the study has candidates that the file lacks"


def _get_rows(pool: Pool) -> set[frozenset[tuple[str, Any]]]:
    return {frozenset(zip(pool.columns, row, strict=True)) for row in pool.rows}


def _is_subset(inner: Parameter, outer: Parameter) -> bool:
    """Return whether `outer` has every value of `inner`, under the same conditions."""
    if (inner.is_numeric, inner.when) != (outer.is_numeric, outer.when):
        return False
    if not isinstance(inner, Range):
        return all(inner.get_value(index) in outer for index in range(inner.size or 0))
    if not isinstance(outer, Range) or (outer.size and not inner.size):
        return False
    if inner.size is None:
        return inner.low in outer and inner.high in outer
    # The first two values determine the offset and the step of a grid.
    return all(inner.get_value(index) in outer for index in (0, min(1, inner.size - 1), inner.size - 1))


def _load_label_tables(choice: dict[str, Any], resolve_path: PathResolver, field: str) -> None:
    """Replace the paths in `descriptors` and `smiles` by their tables. `values` defaults to the labels."""
    for key in ("descriptors", "smiles"):
        if isinstance(choice.get(key), str):
            labels = Choice(choice["values"]).validate(field).values if "values" in choice else None
            choice[key] = _read_label_table(key, resolve_path(choice[key]), labels, field)
            choice.setdefault("values", list(choice[key]))


def _read_label_table(key: str, path: Path, labels: Sequence[Value] | None, field: str) -> Any:
    table = LabelTable(path, labels, f"{field}.{key}")
    return table.parse_smiles() if key == "smiles" else table.parse_descriptors()


def _load_pool(value: object, settings: dict[str, Any], resolve_path: PathResolver) -> Pool:
    """Read the pool that the `pool` key's `value` names: a path, or a table of reader options."""
    if "space" in settings:
        raise InvalidArgument("pool: a study has either a pool or a space")
    options = {"file": value} if isinstance(value, str) else validation.validate_mapping(value, "pool")
    for name in options:
        validation.validate_member(
            name,
            ("file", "columns", "sheet", "decimal", "descriptors", "smiles", "fidelity"),
            "pool",
            "setting",
        )
    paths = {
        key: validation.validate_mapping(options.pop(key, {}), f"pool.{key}", validation.validate_str)
        for key in ("descriptors", "smiles")
    }
    path = resolve_path(validation.validate_str(options.pop("file", None), "pool.file"))
    columns, fidelity = options.pop("columns", None), options.pop("fidelity", None)
    if columns is not None:
        columns = [
            validation.validate_name(column, "pool.columns")
            for column in validation.validate_list(columns, "pool.columns", limits.PARAMETERS)
        ]
    outcomes = validate_settings(
        {key: settings.get(key) for key in ("minimize", "maximize", "match", "outcomes")}
    )
    outcome_names = [*names for names in outcomes.values()] + list(
        validate_settings({"cost": settings.get("cost")}).values()
    )
    rows = read_pool_rows(path, columns, outcome_names, **options)
    tables: dict[str, dict[str, Any]] = {key: {} for key in paths}
    for key, paths_by_column in paths.items():
        for name, table_path in paths_by_column.items():
            validation.validate_member(name, rows[0], f"pool.{key}", "column")
            labels = list(dict.fromkeys(row[name] for row in rows))
            tables[key][name] = _read_label_table(key, resolve_path(table_path), labels, f"pool.{name}")
    return Pool(rows, fidelity=fidelity, **tables)


def _parse_dataclass(cls: type[Any], table: object, field: str) -> Any:
    try:
        return cls(**validation.validate_mapping(table, field))
    except TypeError as error:
        raise InvalidArgument(f"{field}: {str(error).partition('() ')[2]}") from None


_TABLE_PARSERS: dict[str, Callable[[object, str], Any]] = {
    "space": partial(validation.validate_mapping, validate_item=parse_parameter),
    "model": partial(_parse_dataclass, GP),
    "convergence": partial(_parse_dataclass, Convergence),
    "early_stopping": lambda value, field: (
        _parse_dataclass(EarlyStopping, value, field) if isinstance(value, dict) else value
    ),
}
"""The parser of each setting that is a TOML table in the file and an object in the SDK."""
