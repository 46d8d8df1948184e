"""Commands that create, update and inspect trials."""

import signal
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import click

from asktell.cli.argument_parsing import parse_assignments, parse_number, parse_outcome, parse_params
from asktell.cli.context import (
    FILE_PATH,
    CliContext,
    fixed_option,
    register_command,
    study_argument,
    worker_option,
)
from asktell.cli.output import format_table, format_trial_table, to_jsonable
from asktell.domain import formatting
from asktell.domain.records import STATES
from asktell.study import Study
from asktell.study_file import resolve_study_argument
from asktell.trial import Trial
lazy from asktell.tables.exporter import export_table, get_writer
lazy from asktell.worker.reports import is_own_trial, send_report

_trial_argument = click.argument(
    "trial_id",
    metavar="TRIAL",
    callback=lambda _, __, text: int(text) if text.isdecimal() and len(text) < 32 else text,
)
_reason_option = click.option("--reason", default="", help="The reason to store in the trial history.")
_ALLOW_NEGATIVE_NUMBERS = {"ignore_unknown_options": True}  # so that -1.5 is a value


type _Parser = Callable[[str, str], float]


def _parse_outcome_values(
    arguments: Sequence[str], field: str, parse: _Parser = parse_number
) -> float | dict[str, float]:
    for argument in (argument for argument in arguments if argument.startswith("--")):
        raise click.NoSuchOption(argument.partition("=")[0])  # `_ALLOW_NEGATIVE_NUMBERS` disables this check
    if len(arguments) == 1 and "=" not in arguments[0]:
        return parse(arguments[0], field)
    return _parse_named_numbers(arguments, field, parse)


def _parse_named_numbers(
    arguments: Sequence[str], field: str, parse: _Parser = parse_number
) -> dict[str, float]:
    assignments = parse_assignments(
        arguments, field, [argument.rpartition("=")[0] for argument in arguments if argument.count("=") > 1]
    )
    return {name: parse(text, f"{field}.{name}") for name, text in assignments.items()}


def _parse_point(study: Study, arguments: Sequence[str], field: str) -> dict[str, object]:
    return parse_params(study.definition.space, arguments, field) if arguments else {}


def _read_trial_to_change(study: Study, trial_id: int | str) -> Trial:
    study.connection.flush_spool()  # a spooled change must not arrive after this one
    return study.trial(trial_id)


def _print_trial(context: CliContext, trial: Trial) -> None:
    context.print_result(trial, repr(trial))


@register_command()
@study_argument
@click.option("-n", "--count", type=int, help="The number of trials.  [default: the plate size, or 1]")
@fixed_option
@click.option("--shared", multiple=True, metavar="NAME", help="A parameter with one value in all trials.")
@click.option("--replicate-count", default=1, show_default=True, help="The number of trials at each point.")
@click.option(
    "--plate-size", type=int, metavar="WELLS", help="Assign wells on a plate, such as 24, 96 or 384."
)
@click.option(
    "--rounded/--exact",
    default=None,
    help="Round values to digits that an operator can set.  [default: for a plate or a sheet]",
)
@click.option(
    "--lease", type=float, metavar="SECONDS", help="Reassign a trial that has no result after this time."
)
@worker_option
@click.option("-o", "--output", type=FILE_PATH, help="Also write the trials to this table.")
def ask(
    context: CliContext,
    study_reference: str,
    count: int | None,
    fixed: Sequence[str],
    shared: Sequence[str],
    replicate_count: int,
    plate_size: int | None,
    rounded: bool | None,
    lease: float | None,
    worker: str | None,
    output: Path | None,
) -> None:
    """Get the next points to evaluate."""
    get_writer(output)  # rejects an invalid suffix or directory before any budget is spent
    study = context.open_study(study_reference, for_asking=True, worker=worker)
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    click.get_current_context().call_on_close(lambda: signal.signal(signal.SIGTERM, previous_handler))
    if rounded is None and output and output.suffix.lower() != ".jsonl":
        rounded = True
    new_trials = study.ask_batch(
        (plate_size or 1) if count is None else count,
        _parse_point(study, fixed, "fixed"),
        lease=lease,
        shared=shared,
        replicate_count=replicate_count,
        plate_size=plate_size,
        rounded=rounded,
    )
    with ExitStack() as rollback:  # trials that cannot be printed must not use the budget
        for trial in new_trials:
            rollback.callback(trial.release)
        if output:
            export_table(study, output, new_trials)
        _print_points(context, new_trials)
        rollback.pop_all()


def _print_points(context: CliContext, trials: Sequence[Trial]) -> None:
    names = list({name: None for trial in trials for name in trial.params})
    labels = ["id", "well"] if trials[0].well else ["id"]
    records = [{label: getattr(trial, label) for label in labels} for trial in trials]
    # Full precision, since users copy these values.
    rows = (
        [*record.values(), *(str(trial.params.get(name, "")) for name in names)]
        for record, trial in zip(records, trials, strict=True)
    )
    context.print_result(
        [
            record | {"params": trial.params, "uid": trial.uid, "key": trial.key}
            for record, trial in zip(records, trials, strict=True)
        ],
        format_table([*labels, *names], rows),
    )


@register_command(context_settings=_ALLOW_NEGATIVE_NUMBERS)
@study_argument
@_trial_argument
@click.argument("value", nargs=-1, required=True)
@click.option("--noise", multiple=True, metavar="[OUTCOME=]SD", help="A known standard deviation.")
@click.option("--gradient", multiple=True, metavar="NAME=DERIVATIVE", help="A derivative of the objective.")
@click.option(
    "--param", multiple=True, metavar="NAME=VALUE", help="A parameter value that was actually used."
)
@click.option("--correct", is_flag=True, help="Replace an earlier result, which stays in the trial history.")
@_reason_option
def tell(
    context: CliContext,
    study_reference: str,
    trial_id: int | str,
    value: Sequence[str],
    noise: Sequence[str],
    gradient: Sequence[str],
    param: Sequence[str],
    correct: bool,
    reason: str,
) -> None:
    """Store a result: a number, or OUTCOME=NUMBER for each outcome. TRIAL is an id or a uid.

    Quote a bound, as in 'impurity=<0.1'. Tell the trial again to add outcomes that it lacks.
    """
    result = _parse_outcome_values(value, "value", parse_outcome)
    study = context.get_study(study_reference)
    params = _parse_point(study, param, "param")
    if correct:
        if noise or gradient:
            raise click.UsageError("--correct replaces values and parameters, not --noise or --gradient")
        (trial := _read_trial_to_change(study, trial_id)).correct(result, reason, params=params)
    else:
        derivatives = _parse_named_numbers(gradient, "gradient")
        trial = study.tell(
            trial_id, result, _parse_outcome_values(noise, "noise"), derivatives, params=params
        )
    _print_trial(context, trial)


@register_command()
@study_argument
@_trial_argument
@click.argument("reason", default="")
@click.option("--retry", is_flag=True, help="The failure is transient: retry the point.")
def fail(context: CliContext, study_reference: str, trial_id: int | str, reason: str, retry: bool) -> None:
    """Mark a trial as failed."""
    (trial := context.get_study(study_reference).trial(trial_id)).fail(reason, retry)
    _print_trial(context, trial)


@register_command()
@study_argument
@_trial_argument
@_reason_option
def cancel(context: CliContext, study_reference: str, trial_id: int | str, reason: str) -> None:
    """Cancel a trial that has no result. It uses no budget."""
    (trial := context.get_study(study_reference).trial(trial_id)).cancel(reason)
    _print_trial(context, trial)


@register_command()
@study_argument
@_trial_argument
def release(context: CliContext, study_reference: str, trial_id: int | str) -> None:
    """Requeue a running trial for the next worker that asks."""
    (trial := context.get_study(study_reference).trial(trial_id)).release()
    _print_trial(context, trial)


@register_command()
@study_argument
@_trial_argument
@_reason_option
def withdraw(context: CliContext, study_reference: str, trial_id: int | str, reason: str) -> None:
    """Withdraw a wrong result. It stays in the trial history."""
    (trial := _read_trial_to_change(context.get_study(study_reference), trial_id)).withdraw(reason)
    _print_trial(context, trial)


@register_command()
@study_argument
@_trial_argument
@click.argument("text", required=False)
@click.option("--set", "metadata", multiple=True, metavar="NAME=TEXT", help="An item of metadata.")
def note(
    context: CliContext, study_reference: str, trial_id: int | str, text: str | None, metadata: Sequence[str]
) -> None:
    """Set or show a trial's note and metadata."""
    trial = context.get_study(study_reference).trial(trial_id)
    if text is not None or metadata:
        trial.annotate(text, parse_assignments(metadata, "set"))
    lines = [
        repr(trial),
        formatting.escape_control_characters(trial.note),
        formatting.format_named_values(trial.metadata),
    ]
    context.print_result(trial, "\n".join(filter(None, lines)))


@register_command()
@study_argument
@click.argument("arguments", nargs=-1, required=True, metavar="NAME=VALUE...")
@click.option("--noise", multiple=True, metavar="[OUTCOME=]SD", help="A known standard deviation.")
def add(context: CliContext, study_reference: str, arguments: Sequence[str], noise: Sequence[str]) -> None:
    """Store an external result, given as its parameters and outcomes."""
    study = context.get_study(study_reference)
    outcome_names = study.definition.outcome_names
    outcome_arguments = [
        argument for argument in arguments if "=" in argument and argument.rpartition("=")[0] in outcome_names
    ]
    params = _parse_point(
        study, [argument for argument in arguments if argument not in outcome_arguments], "params"
    )
    values = _parse_outcome_values(outcome_arguments, "value", parse_outcome)
    _print_trial(context, study.add(params, values, _parse_outcome_values(noise, "noise")))


@register_command(context_settings=_ALLOW_NEGATIVE_NUMBERS)
@study_argument
@_trial_argument
@click.argument("step", type=float)
@click.argument("outcome_arguments", nargs=-1, required=True, metavar="VALUE | NAME=VALUE...")
def progress(
    context: CliContext,
    study_reference: str,
    trial_id: int | str,
    step: float,
    outcome_arguments: Sequence[str],
) -> None:
    """Record a running trial's progress, and print `stop` or `continue`."""
    value = _parse_outcome_values(outcome_arguments, "value")
    if is_own_trial(resolve_study_argument(study_reference)[0], trial_id):
        should_stop = send_report(step, value)
    else:
        should_stop = context.get_study(study_reference).trial(trial_id).report(step, value)
    context.print_result({"stop": should_stop}, "stop" if should_stop else "continue")


@register_command()
@study_argument
@_trial_argument
def history(context: CliContext, study_reference: str, trial_id: int | str) -> None:
    """Show a trial with its reported progress and all revisions of its result."""
    study = context.get_study(study_reference)
    trial = study.trial(trial_id)
    curve, revisions = study.curves([trial.id]).get(trial.id, []), trial.revisions()
    rows = [
        [
            f"{revision.time:%Y-%m-%d %H:%M}",
            formatting.format_named_values(revision.values) or revision.state,
            formatting.format_named_values(revision.params),
            revision.reason,
        ]
        for revision in revisions
    ]
    sections = [repr(trial), format_table(["step", "value"], curve) if curve else ""]
    sections.append(format_table(["stored (UTC)", "result", "parameters", "reason"], rows) if rows else "")
    text = "\n".join(filter(None, sections))
    context.print_result(to_jsonable(trial) | {"curve": curve, "revisions": revisions}, text)


@register_command()
@study_argument
@click.argument("params", nargs=-1, required=True, metavar="NAME=VALUE...")
def enqueue(context: CliContext, study_reference: str, params: Sequence[str]) -> None:
    """Queue a point for the next ask."""
    study = context.get_study(study_reference)
    _print_trial(context, study.enqueue(_parse_point(study, params, "params")))


@register_command()
@study_argument
@click.option("--state", multiple=True, type=click.Choice(STATES), help="Only trials in this state.")
def trials(context: CliContext, study_reference: str, state: Sequence[str]) -> None:
    """List a study's trials."""
    matching_trials = context.get_study(study_reference).trials(state)
    context.print_result(matching_trials, lambda: format_trial_table(matching_trials))
