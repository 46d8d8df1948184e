"""Writes a study's trials as a table."""

import csv
import functools
import io
import itertools
import json
import math
import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

lazy import pandas
lazy import xlsxwriter

from asktell.domain import validation
from asktell.domain.censored import get_side
from asktell.domain.records import TrialRecord
from asktell.domain.results import list_extra_metrics
from asktell.domain.wells import WELL_METADATA_KEY
from asktell.tables.cells import escape_formula, is_ambiguous_number
from asktell.tables.columns import Layout
from asktell.tables.derived_columns import FRAME_TYPES, derive_cells
from asktell.tables.overwrite_guard import has_unstored_data, move_to_backup

if TYPE_CHECKING:
    from asktell.study import Study

type Rows = Sequence[Sequence[Any]]


def export_table(
    study: Study,
    destination: str | os.PathLike[str] | IO[bytes],
    trials: Sequence[TrialRecord],
    format: str | None = None,
) -> Path | None:
    """Return the backup path of the replaced file, if it had data that the study lacks."""
    path = Path(destination) if isinstance(destination, str | os.PathLike) else None
    write = get_writer(path, format)
    header, rows = _tabulate_trials(study, trials)
    content = write(header, rows)
    if path is None or (path.exists() and not path.is_file()):
        (path.write_bytes if path else destination.write)(content)  # type: ignore[union-attr]
        return None
    temporary_path = path.with_name(f".tmp-{secrets.token_hex(8)}")
    try:
        temporary_path.write_bytes(content)
        is_different = path.exists() and path.read_bytes() not in (b"", content)
        backup_path = (
            move_to_backup(path) if is_different and _needs_backup(study, path, header, rows) else None
        )
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
    return backup_path


def get_writer(path: Path | None, format: str | None = None) -> Callable[[list[str], Rows], bytes]:
    format = (format or (path.suffix if path else "csv")).lower().removeprefix(".")
    validation.validate_member(format, _WRITERS, "format", "format")
    if path and not path.parent.is_dir():
        raise validation.make_type_error("file", "a path in a directory that exists", str(path))
    return _WRITERS[format]


def build_frame(study: Study, trials: Sequence[TrialRecord]) -> Any:
    header, rows = _tabulate_trials(study, trials, is_frame=True)
    titles = Layout(study.read_definition()).derived_columns
    frame = pandas.DataFrame(rows, columns=header)
    frame = frame.astype({titles[field]: dtype for field, dtype in FRAME_TYPES.items()})
    censored_names = {*(name for name, value in trial.values.items() if get_side(value)) for trial in trials}
    names = [name for name in study.read_definition().outcome_names if name not in censored_names]
    return frame.astype(dict.fromkeys(names, float))


def _needs_backup(study: Study, path: Path, header: list[str], rows: Rows) -> bool:
    if len(rows) < sum(study.status().counts.values()):  # compare with all trials, not the exported subset
        header, rows = _tabulate_trials(study, study.trials())
    return has_unstored_data(path, Layout(study.read_definition()), header, rows)


def _tabulate_trials(
    study: Study, trials: Sequence[TrialRecord], is_frame: bool = False
) -> tuple[list[str], Rows]:
    definition = study.read_definition()
    layout = Layout(definition)
    param_names = list(dict.fromkeys(itertools.chain(definition.space, *(trial.params for trial in trials))))
    noisy_outcomes = [
        name for name in definition.outcome_names if any(name in trial.noise for trial in trials)
    ]
    metadata = list({name: None for trial in trials for name in trial.metadata if name != WELL_METADATA_KEY})
    has_wells = any(trial.well for trial in trials)
    fields, failure_marker = layout.field_columns, math.nan if is_frame else "failed"
    has_derived_columns = is_frame or any(
        trial.finished for trial in trials
    )  # a new batch has no use for them
    metrics = list_extra_metrics(definition, trials)
    header = [
        fields["id"],
        *[fields["well"]] * has_wells,
        fields["state"],
        *param_names,
        *definition.outcome_names,
        *map(layout.get_metric_column, metrics),
        *map(layout.noise_columns.__getitem__, noisy_outcomes),
    ]
    header += [fields["note"], fields["reason"], fields["source"]]
    header += layout.derived_columns.values() if has_derived_columns else ()
    header += [*(layout.make_unique_name(f"metadata.{name}") for name in metadata)]
    header += [fields["trial_version"], fields["uid"]]

    def generate_rows() -> Iterator[list[Any]]:
        for trial in trials:
            values: dict[str, Any] = {
                name: str(value) if get_side(value) else value for name, value in trial.values.items()
            }
            if trial.state == "failed":
                values = values | dict.fromkeys(definition.objectives, failure_marker)
            derived_cells = derive_cells(definition, trial) if has_derived_columns else ()
            yield [
                trial.id,
                *[trial.well] * has_wells,
                trial.state,
                *map((definition.previous | trial.params).get, param_names),
                *map(values.get, (*definition.outcome_names, *metrics)),
                *map(trial.noise.get, noisy_outcomes),
                trial.note or None,
                trial.reason or None,
                trial.source,
                *(derived_cells if is_frame else map(_encode_time, derived_cells)),
                *map(trial.metadata.get, metadata),
                trial.version,
                trial.uid,
            ]

    return header, list(generate_rows())


def _encode_time(cell: Any) -> Any:
    return cell.isoformat(timespec="milliseconds") if isinstance(cell, datetime) else cell


def _write_delimited(separator: str, header: list[str], rows: Rows) -> bytes:
    def encode_cell(cell: Any) -> Any:
        if separator != "," and type(cell) is float and is_ambiguous_number(repr(cell)):
            return f"{cell!r}0"  # 1.125 could be read as 1125
        return escape_formula(cell) if type(cell) is str else cell

    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(
        map(encode_cell, row) for row in itertools.chain([header], rows)
    )
    # Excel needs the byte-order mark to read accents; many other programs reject it.
    return (content := text.getvalue()).encode("ascii" if content.isascii() else "utf-8-sig")


def _write_json_lines(header: list[str], rows: Rows) -> bytes:
    records = (dict(zip(header, map(_encode_non_finite, row), strict=True)) for row in rows)
    return "".join(f"{json.dumps(record)}\n" for record in records).encode()


def _encode_non_finite(cell: Any) -> Any:
    return repr(cell) if type(cell) is float and not math.isfinite(cell) else cell


class _ExactFloat(float):
    """XlsxWriter formats numbers to 16 digits, and a double needs 17."""

    def __format__(self, specification: str) -> str:
        return float.__repr__(self)


def _write_text(sheet: Any, row: int, column: int, text: str) -> Any:
    # XlsxWriter would write this as raw XML; as rich text fragments, it is escaped.
    if text.startswith("<r>") and text.endswith("</r>"):
        return sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    return sheet.write_string(row, column, text)


def _write_workbook(header: list[str], rows: Rows) -> bytes:
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"constant_memory": True}) as workbook:
        sheet = workbook.add_worksheet("trials")
        sheet.freeze_panes(1, 1)
        for column, name in enumerate(header):
            sheet.set_column(column, column, min(max(len(name) + 2, 12), 40))
        sheet.set_row(0, None, workbook.add_format({"bold": True}))
        # By type, since the generic `write` interprets some strings as formulas or links.
        writers = {
            str: functools.partial(_write_text, sheet),
            tuple: lambda row, column, items: sheet.write_string(row, column, str(items)),
            bool: sheet.write_boolean,
            int: sheet.write_number,
        }
        writers[float] = lambda row, column, number: sheet.write_number(row, column, _ExactFloat(number))
        for row_index, row in enumerate(itertools.chain([header], rows)):
            for column, cell in enumerate(map(_encode_non_finite, row)):
                if cell is not None and writers[type(cell)](row_index, column, cell):
                    raise validation.make_type_error(
                        "format", "a format for this many trials, such as csv", "xlsx"
                    )
    return file.getvalue()


_WRITERS: dict[str, Callable[[list[str], Rows], bytes]] = {
    "csv": functools.partial(_write_delimited, ","),
    "tsv": functools.partial(_write_delimited, "\t"),
    "xlsx": _write_workbook,
    "jsonl": _write_json_lines,
}
