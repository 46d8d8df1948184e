"""Commands that show a study in a browser."""

import sys
import threading
import webbrowser
from pathlib import Path

import click

from asktell.cli.context import (
    FILE_PATH,
    CliContext,
    register_command,
    study_argument,
)
from asktell.cli.server import allow_anonymous_option
from asktell.errors import InvalidArgument
lazy from asktell import embedded


@register_command()
@study_argument
@click.argument("file", default="report.html", type=FILE_PATH)
def report(context: CliContext, study_reference: str, file: Path) -> None:
    """Write a study's plots, stopping advice and best trials as a self-contained HTML file."""
    if file.suffix.lower() not in (".html", ".htm"):
        raise InvalidArgument(f"file: expected a name that ends in .html, got {file.name!r}")
    context.get_study(study_reference).plot.report(file)
    context.print_result({"report": str(file)}, f"Wrote {file}.")


@register_command()
@click.option(
    "--listen",
    default="127.0.0.1:7118",
    show_default=True,
    help="A loopback address. Port 0 selects a free port.",
)
@click.option(
    "--browser/--no-browser", default=None, help="Open a browser.  [default: when run in a terminal]"
)
@allow_anonymous_option
def dashboard(context: CliContext, listen: str, browser: bool | None, allow_anonymous: bool) -> None:
    """Serve a dashboard for creating and monitoring studies and entering results, until Ctrl-C."""

    def print_url(url: str) -> None:
        context.print_result({"http": url}, f"The dashboard is at {url}")
        if sys.stdout.isatty() if browser is None else browser:
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    embedded.run_dashboard(context.connect(create=True), listen, allow_anonymous, print_url)
