"""Administration commands: backup, spool delivery and shell completion."""

from contextlib import closing
from pathlib import Path
from typing import Any

import click
from google.protobuf import json_format
lazy from click.shell_completion import shell_complete

from asktell.cli.context import FILE_PATH, CliContext, main, register_command
from asktell.domain import formatting
from asktell.errors import InvalidArgument
from asktell.transport import spool
from asktell.transport.channels import is_remote
from asktell.transport.connection_file import is_connection_file
lazy from asktell import embedded


def get_database_target(context: CliContext) -> str:
    if is_remote(context.target) or is_connection_file(context.target):
        raise InvalidArgument("target: this command needs a database path or URL, not a server")
    return context.target


@register_command()
@click.argument("destination", type=FILE_PATH)
def backup(context: CliContext, destination: Path) -> None:
    """Copy a SQLite database to a new file, also while it is in use."""
    get_database_target(context)
    context.connect()
    with closing(embedded.Database(context.target)) as database:
        database.write_backup(destination)
    context.print_result({"backup": str(destination)}, f"Wrote {destination}.")


@register_command()
@click.option(
    "--refused",
    "include_rejected",
    is_flag=True,
    help="Also retry rejected results, and add those whose trial no longer exists.",
)
def flush(context: CliContext, include_rejected: bool) -> None:
    """Deliver this user's spooled results to the target, and list the remaining entries."""
    client = context.connect()
    delivered_count = client.flush(include_rejected)
    remaining_entries, target_spool = [], client.connection.spool
    for directory in sorted(spool.get_spool_directory().glob("*")):
        default_reason = (
            "this token may not store it"
            if directory == target_spool.directory
            else "it is for another database"
        )
        remaining_entries += [
            _describe_entry(entry, entry.rejection_reason or default_reason)
            for entry in spool.list_entries(directory, target_spool.location_id)
        ]
    lines = [
        f"Kept {item['file']}: {formatting.escape_control_characters(item['why'])}"
        + f"\n  {str(item['request'])[:500]}"
        + (f"\n  at {formatting.format_named_values(item['params'])}" if item["params"] else "")
        for item in remaining_entries
    ]
    context.print_result(
        {"delivered": delivered_count, "kept": remaining_entries},
        "\n".join([f"Delivered {delivered_count}.", *lines]),
    )
    if spool.list_entries(target_spool.directory, target_spool.location_id):
        raise SystemExit(1)


@register_command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(context: CliContext, shell: str) -> None:
    """Print a shell completion script."""
    shell_complete(main, {}, "asktell", "_ASKTELL_COMPLETE", f"{shell}_source")


def _describe_entry(entry: spool.SpoolEntry, reason: str) -> dict[str, Any]:
    message = entry.try_read_request()
    request = message and json_format.MessageToDict(message, preserving_proto_field_name=True)
    return {"file": str(entry.path), "why": reason, "request": request, "params": entry.read_params()}
