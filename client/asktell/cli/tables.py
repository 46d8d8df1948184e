"""Commands that import, export and infer a study file from tables."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from asktell.cli.argument_parsing import parse_assignments, parse_number
from asktell.cli.context import (
    FILE_PATH,
    CliContext,
    register_command,
    study_argument,
)
from asktell.domain.records import STATES
from asktell.errors import Conflict
lazy from asktell.tables.exporter import export_table
lazy from asktell.tables.schema_inference import TypedColumns, draft_study_file

_file_argument = click.argument("file", type=FILE_PATH)
ignore_option = click.option("--ignore", multiple=True, metavar="COLUMN", help="A column to exclude.")
sheet_option = click.option("--sheet", help="The sheet of a workbook, if several contain a table.")
decimal_option = click.option(
    "--decimal", type=click.Choice([".", ","]), help="The decimal mark, if it is ambiguous."
)


@register_command("import")
@study_argument
@_file_argument
@click.option("--correct", is_flag=True, help="Let rows replace results, which stay in the trial history.")
@click.option("--replicates", is_flag=True, help="Rows without an id are new measurements.")
@ignore_option
@sheet_option
@decimal_option
def import_(context: CliContext, study_reference: str, file: Path, **options: Any) -> None:
    """Store the results in a CSV, TSV, xlsx or JSON Lines file, all or none.

    Columns match by name, and rows that are stored already are skipped. An empty result leaves its
    trial pending, and the word `failed` fails it.
    """
    summary = context.open_study(study_reference).import_table(file, **options)
    context.print_result(summary, repr(summary))


@register_command()
@study_argument
@_file_argument
@click.option("--state", multiple=True, type=click.Choice(STATES), help="Only trials in this state.")
@click.option("--format", type=click.Choice(["csv", "tsv", "xlsx", "jsonl"]), help="[default: by suffix]")
def export(
    context: CliContext, study_reference: str, file: Path, state: Sequence[str], format: str | None
) -> None:
    """Write a study's trials as a table. With - as FILE, to standard output."""
    study = context.get_study(study_reference)
    trials = study.trials(state)
    if str(file) == "-":
        export_table(study, sys.stdout.buffer, trials, format or ("jsonl" if context.as_json else "csv"))
    else:
        backup_path = export_table(study, file, trials, format)
        result = {"file": str(file), "trials": len(trials), "kept": backup_path and str(backup_path)}
        context.print_result(result, f"Wrote {len(trials):,} trials to {file}.")


@register_command()
@_file_argument
@click.option("--maximize", multiple=True, metavar="COLUMN", help="[default: the last numeric column]")
@click.option("--minimize", multiple=True, metavar="COLUMN")
@click.option("--match", multiple=True, metavar="COLUMN=VALUE", help="An outcome to bring to a value.")
@click.option("--outcome", "outcomes", multiple=True, metavar="COLUMN", help="An additional outcome.")
@click.option("--name", help="The study's name.  [default: the table's]")
@click.option("--pool", is_flag=True, help="Suggest only rows of this table.")
@click.option("-o", "--output", type=FILE_PATH, help="[default: standard output]")
@ignore_option
@sheet_option
@decimal_option
def init(
    context: CliContext,
    file: Path,
    name: str | None,
    pool: bool,
    output: Path | None,
    ignore: Sequence[str],
    sheet: str | None,
    decimal: str | None,
    match: Sequence[str],
    **goals: Sequence[str],
) -> None:
    """Draft a study file from a table of results."""
    pool_path = os.path.relpath(file, output.parent if output else None) if pool else None
    values = {
        column: parse_number(text, "match") for column, text in parse_assignments(match, "match").items()
    }
    columns = TypedColumns(file, sheet, decimal, ignore)
    text = draft_study_file(columns, name or file.stem, goals, pool_path, values)
    if output is None:
        return context.print_result({"draft": text}, text.rstrip())
    if output.exists():
        raise Conflict(f"{output} exists already; specify a new file")
    output.write_text(text, encoding="utf-8")
    return context.print_result(
        {"draft": text, "file": str(output)}, f"{text}\nWrote {output}. Check it before you use it."
    )
