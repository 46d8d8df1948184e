"""Commands that create, update, delete and inspect studies."""

from pathlib import Path

import click

from asktell.cli.context import (
    FILE_PATH,
    CliContext,
    find_study,
    register_command,
    resolve_related_study,
    study_argument,
)
from asktell.cli.output import format_table, format_trial_table, to_jsonable
from asktell.domain import formatting
from asktell.errors import InvalidArgument
from asktell.study_file import read_study_file, resolve_study_argument
from asktell.transport.spool import format_spool_notice


@register_command()
@click.argument("file", type=FILE_PATH)
def create(context: CliContext, file: Path) -> None:
    """Create the study that a TOML file describes, unless it exists."""
    name, settings = read_study_file(file)
    client = context.connect(create=True)
    status = client.study(name, **resolve_related_study(client, settings)).status()
    context.print_result(status, repr(status))


@register_command()
@study_argument
@click.option("--budget", type=int, help="The new budget.")
@click.option("--cost-budget", type=float, help="The new limit on the total cost.")
def update(context: CliContext, study_reference: str, **budgets: float | None) -> None:
    """Update a study from its edited TOML file, or by its name and --budget or --cost-budget."""
    name, settings = resolve_study_argument(study_reference)
    settings |= {setting: value for setting, value in budgets.items() if value is not None}
    if not settings:
        raise InvalidArgument("update: pass the study's edited file, or --budget")
    client = context.connect()
    (study := find_study(client, name)).update(**resolve_related_study(client, settings))
    context.print_result(status := study.status(), repr(status))


@register_command()
@study_argument
def pause(context: CliContext, study_reference: str) -> None:
    """Assign no trials until `resume`. Results are still accepted."""
    (study := context.get_study(study_reference)).pause()
    context.print_result(status := study.status(), repr(status))


@register_command()
@study_argument
def resume(context: CliContext, study_reference: str) -> None:
    """Resume a paused study."""
    (study := context.get_study(study_reference)).resume()
    context.print_result(status := study.status(), repr(status))


@register_command()
@study_argument
@click.option("--yes", "is_confirmed", is_flag=True, help="Skip the confirmation prompt.")
def delete(context: CliContext, study_reference: str, is_confirmed: bool) -> None:
    """Delete a study and all its trials."""
    client, name = context.connect(), resolve_study_argument(study_reference)[0]
    trial_count = sum(find_study(client, name).status().counts.values())
    if not is_confirmed and context.as_json:
        raise click.UsageError("--json disables the prompt; confirm with --yes")
    if not is_confirmed:
        click.confirm(f"Delete {name!r} and its {trial_count:,} trials permanently?", abort=True)
    client.delete(name)
    context.print_result({"deleted": name}, f"Deleted {name!r}.")


@register_command()
@click.argument("study_reference", metavar="[STUDY]", required=False)
def status(context: CliContext, study_reference: str | None) -> None:
    """Show a study's progress and running trials, or list all studies."""
    if study_reference is None:
        studies = context.connect().studies()
        header = ["study", "", "completed", "running", "failed", "budget", "best", "last change"]
        rows = (
            [
                summary.name,
                summary.phase,
                *(summary.counts[state] for state in header[2:5]),
                summary.budget,
                summary.best.value if summary.best else None,
                f"{formatting.format_duration(summary.now - summary.changed)} ago",
            ]
            for summary in studies
        )
        notices = [
            f"{summary.name}: {format_spool_notice(summary.spooled_count)}"
            for summary in studies
            if summary.spooled_count
        ]
        text = "\n".join([format_table(header, rows), *notices]) if studies else "There are no studies yet."
        return context.print_result(studies, text)
    study = context.get_study(study_reference)
    study_status, running_trials = study.status(), study.trials("running")
    rows = (
        [
            trial.id,
            formatting.format_duration(study_status.now - (trial.started or trial.created)),
            trial.worker or ("unnamed" if trial.lease else "manual"),
            formatting.format_named_values(trial.params),
        ]
        for trial in running_trials
    )
    running_table = (
        "\n" + format_table(["running", "elapsed", "worker", "point"], rows) if running_trials else ""
    )
    return context.print_result(
        to_jsonable(study_status) | {"running": running_trials}, f"{study_status}{running_table}"
    )


@register_command()
@study_argument
def best(context: CliContext, study_reference: str) -> None:
    """Show the best feasible trial."""
    trial = (study := context.get_study(study_reference)).best()
    spooled_count = study.connection.spool.count_results(study.uid)
    context.print_result(
        to_jsonable(trial) | {"outside": trial.outside, "spooled_count": spooled_count}, lambda: str(trial)
    )


@register_command()
@study_argument
def pareto(context: CliContext, study_reference: str) -> None:
    """List the Pareto-optimal trials."""
    front = context.get_study(study_reference).pareto()
    context.print_result(front, lambda: format_trial_table(front))
