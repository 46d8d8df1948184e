"""The root command group, shared options, the command context and error handling."""

import atexit
import dataclasses
import functools
import gc
import itertools
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from asktell import __version__
from asktell.cli.output import to_jsonable
from asktell.client import DEFAULT_TARGET, Client, connect
from asktell.domain import formatting
from asktell.errors import Error, InvalidArgument, NotFound
from asktell.study import Study
from asktell.study_file import check_file_covers_study, resolve_study_argument
from asktell.transport.connection import CONNECT_TIMEOUT_SECONDS

FILE_PATH = click.Path(dir_okay=False, path_type=Path)
study_argument = click.argument("study_reference", metavar="STUDY")
fixed_option = click.option(
    "--fixed", multiple=True, metavar="NAME=VALUE", help="Fix a parameter at a value."
)
worker_option = click.option(
    "--worker", help="A worker name, used to resume its unfinished trials after a restart."
)

_target_option = click.option(
    "--target", help=f"The database or server.  [default: $ASKTELL_TARGET or {DEFAULT_TARGET}]"
)
_json_option = click.option("--json", "as_json", is_flag=True, help="Print machine-readable output.")
_MODULES_BY_HELP_SECTION = {
    "Studies": ["studies", "run", "backtest"],
    "Trials": ["trials"],
    "Import and export": ["tables", "transfer"],
    "Model queries and plots": ["model_queries", "visualization"],
    "Servers and administration": ["server", "admin"],
}


@dataclasses.dataclass
class CliContext:
    """The global options of a command, and the operations that depend on them."""

    target: str
    as_json: bool

    def connect(
        self,
        worker: str | None = None,
        retry_timeout_seconds: float | None = CONNECT_TIMEOUT_SECONDS,
        create: bool = False,
    ) -> Client:
        """Return a client that is closed when the command ends. A missing database file needs `create`."""
        path = self.target.removeprefix("sqlite:///")
        is_missing = "://" not in path and not Path(path).expanduser().exists()
        if is_missing and not create:
            raise InvalidArgument(
                f"target: there is no file {path}; pass a database or a grpc:// server as --target, "
                "or create a study first"
            )
        client = connect(self.target, worker=worker, patience=retry_timeout_seconds)
        if is_missing:  # the working directory may be wrong
            click.echo(f"Started a new database, {client.connection.endpoint!r}.", err=True)
        return click.get_current_context().with_resource(client)

    def get_study(self, study_reference: str) -> Study:
        """Return an existing study. `study_reference` is its name or the path of its study file."""
        return find_study(self.connect(), resolve_study_argument(study_reference)[0])

    def open_study(self, study_reference: str, for_asking: bool = False, **options: Any) -> Study:
        """Like `get_study`, but a study file creates a missing study, and must match a stored version.

        With `for_asking`, the file must also allow every point that the current version can suggest.
        """
        name, settings = resolve_study_argument(study_reference)
        client = self.connect(create=bool(settings), **options)
        if not settings:
            return find_study(client, name)
        study = client.study(name, **resolve_related_study(client, settings))
        if for_asking:
            check_file_covers_study(study_reference, settings, study.read_definition())
        return study

    def print_result(self, data: Any, text: Callable[[], object] | str) -> None:
        """Print `data` as JSON if `as_json` is set, else print `text`."""
        if self.as_json:
            click.echo(json.dumps(to_jsonable(data), allow_nan=False))
        else:
            click.echo(text() if callable(text) else text)


def find_study(client: Client, name: str) -> Study:
    try:
        return client.study(name)
    except NotFound:
        names = [status.name for status in client.studies()]
    listed_names = ", ".join(map(repr, names[:12])) + ", …" * (len(names) > 12)
    hint = f"only {listed_names}" if names else "and no other studies"
    raise NotFound(f"{client.connection.endpoint!r} has no study {name!r}, {hint}")


def resolve_related_study(client: Client, settings: dict[str, Any]) -> dict[str, Any]:
    """Return `settings` with each study name in `related` replaced by the `Study`."""
    related = settings.get("related")
    if not isinstance(items := [related] if isinstance(related, str) else related, list):
        return settings
    return settings | {
        "related": [find_study(client, item) if isinstance(item, str) else item for item in items]
    }


class _CommandGroup(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # Read the flag from the raw `args`, since a usage error aborts parsing.
        ctx.meta["json"] = "--json" in itertools.takewhile("--".__ne__, args)
        with _handle_errors(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _handle_errors(ctx):
            return super().invoke(ctx)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, modules in _MODULES_BY_HELP_SECTION.items():
            with formatter.section(title):
                formatter.write_dl(
                    [
                        (f"{name:13}", command.get_short_help_str(200))
                        for module in modules
                        for name, command in self.commands.items()
                        if command.callback.__module__ == f"{__package__}.{module}"
                    ]
                )


@contextmanager
def _handle_errors(context: click.Context) -> Iterator[None]:
    """Convert errors to a message on standard error and, with --json, an object on standard output."""

    def print_json_error(error_type: type[Exception], message: str) -> None:
        if context.meta["json"]:
            click.echo(json.dumps({"error": error_type.__name__, "message": message}))

    try:
        yield
    except BrokenPipeError:
        raise  # click exits without a message
    except click.UsageError as error:
        print_json_error(InvalidArgument, error.format_message())
        raise
    except (Error, OSError) as error:
        print_json_error(type(error), str(error))
        raise click.ClickException(
            "\n".join(map(formatting.escape_control_characters, str(error).splitlines()))
        ) from None


@click.group(
    cls=_CommandGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@_target_option
@_json_option
@click.version_option(__version__, message="asktell %(version)s")
def main(target: str | None, as_json: bool) -> None:
    """Bayesian optimization as a durable service: ask for a point, tell the result.

    A command's STUDY is a study's name, or its TOML file.
    """
    atexit.register(gc.freeze)  # garbage collection at exit would take 20% of a short command's run time


def register_command(
    name: str | None = None, group: click.Group = main, **settings: Any
) -> Callable[[Callable[..., None]], click.Command]:
    """Return a decorator that adds a command to `group`, with a `CliContext` as its first argument."""

    def decorate_function(function: Callable[..., None]) -> click.Command:
        @functools.wraps(function)
        def invoke_command(target: str | None, as_json: bool, **arguments: Any) -> None:
            root_options = click.get_current_context().find_root().params
            target = target or root_options["target"] or os.environ.get("ASKTELL_TARGET") or DEFAULT_TARGET
            function(CliContext(target, as_json or root_options["as_json"]), **arguments)

        return _json_option(_target_option(group.command(name, **settings)(invoke_command)))

    return decorate_function
