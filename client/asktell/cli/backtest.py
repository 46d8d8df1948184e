"""The command that replays a study file against a table of known results."""

import sys
from pathlib import Path
from typing import Any

import click

from asktell import limits
from asktell.cli.context import FILE_PATH, CliContext, register_command, resolve_related_study
from asktell.cli.tables import decimal_option, ignore_option, sheet_option
from asktell.domain.definition import Definition
from asktell.errors import InvalidArgument
from asktell.related import resolve_related
from asktell.study_file import read_study_file
lazy from asktell.backtest.comparison import compare_with_random
lazy from asktell.backtest.lookup_table import LookupTable
lazy from asktell.backtest.replay import replay_study
lazy from asktell.backtest.report import describe_comparison, render_report

_DEFAULT_BUDGET = 50
_MAX_BUDGET = 2_000


@register_command()
@click.argument("study_file", type=FILE_PATH)
@click.argument("table_file", type=FILE_PATH)
@click.option(
    "--budget",
    type=click.IntRange(1, _MAX_BUDGET),
    help=f"The experiments in a run.  [default: the study's budget, or {_DEFAULT_BUDGET}]",
)
@click.option(
    "-n", "--batch-size", type=click.IntRange(1, limits.BATCH), default=1, help="The experiments in an ask."
)
@click.option(
    "--runs",
    "run_count",
    type=click.IntRange(1, 1_000),
    default=20,
    show_default=True,
    help="The number of runs.",
)
@click.option("-o", "--output", type=FILE_PATH, default="backtest.html", show_default=True, help="The plot.")
@ignore_option
@sheet_option
@decimal_option
def backtest(
    context: CliContext,
    study_file: Path,
    table_file: Path,
    budget: int | None,
    batch_size: int,
    run_count: int,
    output: Path,
    **table_options: Any,
) -> None:
    """Replay a study file against a table of known results, and plot it beside random search.

    Nothing is stored. A suggestion that the table lacks gets the nearest unused row.
    """
    if output.suffix.lower() not in (".html", ".htm") or not output.parent.is_dir():
        raise InvalidArgument(f"output: expected an .html file in an existing directory, got {str(output)!r}")
    name, settings = read_study_file(study_file)
    if related := settings.get("related"):
        if isinstance(related, str) or (isinstance(related, list) and str in map(type, related)):
            settings = resolve_related_study(context.connect(), settings)
        settings["related"] = resolve_related(settings)
    definition = Definition.create(**settings)
    _check_replayable(definition)
    table = LookupTable(definition, table_file, **table_options)
    budget = min(budget or definition.budget or _DEFAULT_BUDGET, len(table.replicates), _MAX_BUDGET)
    replay = replay_study(settings, table, budget, batch_size, run_count)
    with click.progressbar(replay, run_count, file=sys.stderr, hidden=not sys.stderr.isatty()) as progress:
        runs = list(progress)
    comparisons = [compare_with_random(definition, key, table, runs, budget) for key in definition.objectives]
    substituted_count = sum(run.substituted_count for run in runs)
    summary = (
        f"{run_count:,} runs of {budget:,} experiments in batches of {batch_size:,}, "
        f"on a table of {len(table.replicates):,} points."
    )
    if table.excluded_count:
        summary += f" {table.excluded_count:,} rows are outside the space or its constraints."
    if substituted_count:
        fraction = substituted_count / sum(len(run.rows) for run in runs)
        summary += (
            f" {fraction:.1%} of the suggestions were not in the table, and got the nearest unused row."
        )
    output.write_text(render_report(name, summary, comparisons), encoding="utf-8")
    result = {
        "point_count": len(table.replicates),
        "excluded_count": table.excluded_count,
        "substituted_count": substituted_count,
        "comparisons": comparisons,
        "plot": str(output),
    }
    context.print_result(
        result, "\n".join([summary, *map(describe_comparison, comparisons), f"Wrote {output}."])
    )


def _check_replayable(definition: Definition) -> None:
    for name, parameter in definition.space.items():
        if parameter.context:
            raise InvalidArgument(f"space.{name}: a backtest has no value to give a context parameter")
        if parameter.fidelity:
            raise InvalidArgument(
                f"space.{name}: a backtest counts experiments, which have no common fidelity"
            )
