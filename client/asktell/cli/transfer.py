"""Commands that move a study between databases, or import one from Optuna."""

import importlib.util
from contextlib import closing

import click
lazy import optuna

from asktell.cli.admin import get_database_target
from asktell.cli.context import (
    CliContext,
    find_study,
    register_command,
    study_argument,
)
from asktell.errors import InvalidArgument, NotFound
from asktell.study_file import resolve_study_argument
lazy from asktell import embedded
lazy from asktell.optuna import import_study


@register_command()
@study_argument
@click.argument("destination")
def move(context: CliContext, study_reference: str, destination: str) -> None:
    """Move a study, with its whole history, to another SQLite file or Postgres database.

    The source study remains, paused, until you delete it.
    """
    targets = get_database_target(context), get_database_target(CliContext(destination, context.as_json))
    client = context.connect()
    study_name = find_study(client, resolve_study_argument(study_reference)[0]).name
    client.flush()  # spooled results belong to the source database, so deliver them first
    with (
        closing(embedded.Database(targets[0])) as source_database,
        closing(embedded.Database(targets[1])) as destination_database,
    ):
        trial_count = embedded.study_transfer.move_study(study_name, source_database, destination_database)
    context.print_result(
        {"moved": study_name, "trials": trial_count},
        f"Moved {study_name!r} with {trial_count:,} trials. "
        "The original is paused; delete it after checking the copy.",
    )


@register_command("import-optuna")
@click.argument("storage")
@study_argument
@click.option("--name", help="The new study's name.  [default: STUDY]")
@click.option("--budget", type=int, help="The number of additional trials.")
def import_optuna(
    context: CliContext, storage: str, study_reference: str, name: str | None, budget: int | None
) -> None:
    """Import an Optuna study. STORAGE is its storage URL, such as sqlite:///optuna.db."""
    if importlib.util.find_spec("optuna") is None:
        raise InvalidArgument("storage: reading it needs Optuna; pip install optuna")
    try:
        source = optuna.load_study(study_name=study_reference, storage=storage)
    except KeyError:
        raise NotFound(
            f"Optuna has no study {study_reference!r}, only {optuna.get_all_study_names(storage)}"
        ) from None
    except Exception as error:  # it may come from any of Optuna's database drivers
        raise InvalidArgument(f"storage: Optuna cannot open it: {type(error).__name__}") from None
    status = import_study(context.connect(create=True), source, name, budget=budget).status()
    context.print_result(status, repr(status))
