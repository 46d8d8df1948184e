"""The `run` command, which uses a program as the objective function."""

from collections.abc import Sequence
from pathlib import Path

import click

from asktell.cli.argument_parsing import parse_params
from asktell.cli.context import (
    CliContext,
    fixed_option,
    register_command,
    study_argument,
    worker_option,
)
from asktell.domain import validation
lazy from asktell.cli.dry_run import run_dry
lazy from asktell.worker.command_evaluator import CommandEvaluator, CommandOptions
lazy from asktell.worker.loop import Worker


@register_command()
@study_argument
@click.argument("program", nargs=-1, required=True, metavar="-- PROGRAM [ARGUMENT]...")
@click.option(
    "--workers", "worker_count", type=click.IntRange(1), default=1, help="The number of concurrent trials."
)
@click.option(
    "--template",
    "template_directory",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Run each attempt in its own copy of this directory, with its *.template files filled in.",
)
@click.option(
    "--result-pattern",
    "result_patterns",
    multiple=True,
    metavar="REGEX",
    help="Read the outcomes from the named groups of the last match. May be repeated.",
)
@click.option(
    "--result-file",
    "result_path",
    type=click.Path(path_type=Path, readable=False),
    help="Read the result from this file in {trial_directory}.",
)
@click.option(
    "--progress-pattern",
    metavar="REGEX",
    help="Report the lines that match, by the groups `step` and `value`.",
)
@click.option("--dry-run", is_flag=True, help="Try one point, show what happens, and store nothing.")
@click.option("--timeout", type=float, metavar="SECONDS", help="The timeout of one attempt.")
@click.option(
    "--grace", "grace_seconds", default=5.0, show_default=True, help="Seconds from SIGTERM to SIGKILL."
)
@click.option("--trials", type=click.IntRange(0), help="Stop after this many trials.")
@worker_option
@fixed_option
@click.option(
    "--logs",
    "log_directory",
    type=click.Path(path_type=Path),
    default="asktell-logs",
    show_default=True,
    help="The log directory.",
)
@click.option("--trust", is_flag=True, help="Store failures even if this worker has never succeeded.")
@click.option("--quiet", is_flag=True, help="Show no progress.")
def run(
    context: CliContext,
    study_reference: str,
    program: Sequence[str],
    worker_count: int,
    template_directory: Path | None,
    result_patterns: Sequence[str],
    result_path: Path | None,
    progress_pattern: str | None,
    dry_run: bool,
    timeout: float | None,
    grace_seconds: float,
    trials: int | None,
    worker: str | None,
    fixed: Sequence[str],
    log_directory: Path,
    trust: bool,
    quiet: bool,
) -> None:
    """Tune a program until the study is finished.

    In the arguments and in *.template files, {NAME} or {NAME:.3f} is replaced by a parameter's value,
    {params_file} by a JSON file of all parameters, {trial_directory} by the attempt's own directory,
    {trial_key} by an id that is stable across retries (for checkpoints), and {slot} by an index that is
    unique among this worker's running trials.

    The program writes a number or a JSON object of outcomes: to {result_file} if the command has it, else
    as its last line of output. --result-pattern reads any other output. A line `asktell-progress STEP VALUE`
    reports progress. Run the same command again to resume.
    """
    database = context.target.removeprefix("sqlite:///")
    options = CommandOptions(
        command=program,
        log_directory=log_directory,
        timeout_seconds=None if timeout is None else validation.validate_positive(timeout, "timeout"),
        grace_seconds=validation.validate_finite(grace_seconds, "grace", 0),
        template_directory=template_directory,
        result_path=result_path,
        result_patterns=result_patterns,
        progress_pattern=progress_pattern,
        database_path=None if "://" in database else Path(database).expanduser(),
    )
    if dry_run:
        return run_dry(context, study_reference, options, fixed)
    study = context.open_study(study_reference, for_asking=True, worker=worker, retry_timeout_seconds=None)
    fixed_params = parse_params(study.read_definition().space, fixed, "fixed")
    evaluator = CommandEvaluator(study, options, fixed_params)
    try:
        Worker(
            study,
            evaluator,
            worker_count,
            fixed=fixed_params,
            trials=trials,
            trust=trust,
            progress=not quiet,
            callbacks=[evaluator.flush_progress],
        ).run()
    except KeyboardInterrupt:
        click.echo("Interrupted. Run the same command again to resume.", err=True)
        raise SystemExit(130) from None
    return context.print_result(status := study.status(), repr(status))
