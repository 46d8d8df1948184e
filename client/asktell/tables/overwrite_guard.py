"""Keeps a backup of a file that an export would replace, if it has data that the study lacks."""

import itertools
import logging
import re
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from asktell.errors import InvalidArgument
from asktell.tables.cells import NumberParser, is_blank, is_rounding, normalize_text
from asktell.tables.columns import Layout
from asktell.tables.readers import read_table

log = logging.getLogger("asktell")

_SAVE_TOLERANCE = 5e-6  # relative rounding of a number that a spreadsheet saves
_PENDING_STATES = ("queued", "running")


def has_unstored_data(path: Path, layout: Layout, header: list[str], rows: Iterable[Sequence[Any]]) -> bool:
    """Return whether the file has anything but cells of the study's full table, `header` and `rows`."""
    uid, state, version = (layout.field_columns[field] for field in ("uid", "state", "trial_version"))
    generated_names = {version, *layout.derived_columns.values()}
    indexes = {name: index for index, name in enumerate(header)}
    stored_rows = {row[indexes[uid]]: row for row in rows}
    try:
        table = read_table(path, layout.score_header)
        if table.has_title or uid not in table.header or _has_workbook_extras(path):
            return True
        parser = NumberParser(cell for _, cells in table.rows for cell in cells)
        for _, cells in table.rows:
            row = stored_rows.get(str(cells[table.header.index(uid)]))
            for name, cell in itertools.zip_longest(table.header, cells):
                if is_blank(cell) or name in generated_names or (name == state and cell in _PENDING_STATES):
                    continue
                if row is None or name not in indexes or not _is_same_value(cell, row[indexes[name]], parser):
                    return True
    except InvalidArgument:
        return True
    return False


def _is_same_value(cell: Any, value: Any, parser: NumberParser) -> bool:
    if cell == value or normalize_text(str(cell)) == normalize_text(str(value)):
        return True
    return type(value) in (int, float) and is_rounding(
        value, parser.parse(cell), _SAVE_TOLERANCE * abs(value)
    )


def _has_workbook_extras(path: Path) -> bool:
    """Return whether a workbook has further sheets, comments, drawings or formulas."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        parts = archive.namelist()
        sheets = [part for part in parts if re.fullmatch(r"xl/\w+sheets/[^/]+", part)]
        has_attachments = any(re.search("comment|drawing", part, re.I) for part in parts)
        return len(sheets) != 1 or has_attachments or bool(re.search(rb"<f[ >]", archive.read(sheets[0])))


def move_to_backup(path: Path) -> Path:
    candidates = (path.with_stem(f"{path.stem}.old{number}") for number in itertools.count(1))
    backup_path = path.rename(next(candidate for candidate in candidates if not candidate.exists()))
    log.warning("asktell: %s had data that the study lacks, so it is kept as %s", path, backup_path)
    return backup_path
