"""Commands that start a server and manage its access tokens."""

import socket
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from asktell.atomic_write import write_atomically
from asktell.cli.admin import get_database_target
from asktell.cli.context import FILE_PATH, CliContext, main, register_command
from asktell.cli.output import format_table
from asktell.errors import Conflict, InvalidArgument
from asktell.serialization.roles import ROLES
from asktell.transport.channels import DEFAULT_PORT, join_address, split_address
from asktell.transport.connection_file import ConnectionFile, is_connection_file
lazy from asktell import embedded

_PEM_PATH = click.Path(exists=True, dir_okay=False, path_type=Path)
_role_option = click.option("--role", type=click.Choice(ROLES), default="work", show_default=True)
_studies_option = click.option(
    "--study", "studies", multiple=True, help="Allow only this study; may be repeated."
)
allow_anonymous_option = click.option(
    "--allow-anonymous", is_flag=True, help="Allow all local users without a token, not only you."
)


@register_command()
@click.option(
    "--listen", default=f"127.0.0.1:{DEFAULT_PORT}", show_default=True, help="Port 0 selects a free port."
)
@click.option("--http", metavar="HOST:PORT", help="Also serve JSON, metrics and the dashboard here.")
@click.option("--cert", type=_PEM_PATH, help="Your own TLS certificate chain, in PEM.")
@click.option("--key", type=_PEM_PATH, help="Its private key, unless that is in the same file.")
@click.option("--behind-proxy", is_flag=True, help="A proxy terminates TLS. Tokens are still required.")
@allow_anonymous_option
def serve(context: CliContext, **options: Any) -> None:
    """Serve the target's studies until SIGTERM or Ctrl-C."""

    def print_urls(urls: dict[str, str]) -> None:
        context.print_result(urls, f"Serving on {' and '.join(urls.values())}")

    embedded.run_server(
        get_database_target(context), on_ready=print_urls, json_logs=context.as_json, **options
    )


def _open_database(context: CliContext, create: bool = False) -> embedded.Database:
    target = get_database_target(context)
    path = Path(target.removeprefix("sqlite:///")).expanduser()
    if create and "://" not in target.removeprefix("sqlite:///") and not path.exists():
        click.echo(f"Creating the new database {path}. To use a server's database, pass --target.", err=True)
    context.connect(create=create)
    return click.get_current_context().with_resource(closing(embedded.Database(target)))


@register_command()
@click.argument("file", type=FILE_PATH)
@click.option(
    "--address",
    "addresses",
    metavar="HOST[:PORT]",
    multiple=True,
    help="The server address for workers; may be repeated.  [default: this host's name]",
)
@_role_option
@_studies_option
@click.option("--name", help="The token's name.  [default: the file's]")
@click.option("--ca", type=_PEM_PATH, help="Create no certificate: this CA signed the server's.")
@click.option("--public-ca", is_flag=True, help="Create no certificate: a public CA signed the server's.")
def invite(
    context: CliContext,
    file: Path,
    addresses: tuple[str, ...],
    role: str,
    studies: tuple[str, ...],
    name: str | None,
    ca: Path | None,
    public_ca: bool,
) -> None:
    """Write a connection file with a new token, and create the server's certificate if it has none."""
    if not is_connection_file(str(file)) or not file.parent.is_dir():
        raise InvalidArgument("file: expected a name that ends in .json, in a directory that exists")
    if file.exists():
        raise Conflict(f"{file} exists already; specify a new file")
    servers = [split_address(address, "address") for address in addresses or [socket.gethostname()]]
    target = "grpcs://" + ",".join(join_address(*address) for address in servers)
    certificates, database = embedded.certificates, _open_database(context, create=True)
    self_signed = None if ca or public_ca else certificates.locate_self_signed_certificate(database)
    is_new_certificate = self_signed and not self_signed.chain_path.exists()
    with write_atomically(file) as temporary_path:
        if self_signed and is_new_certificate:
            self_signed.create(host for host, _ in servers)
        trusted_path = self_signed.chain_path if self_signed else ca
        certificate = certificates.read_certificates_pem(trusted_path) if trusted_path else ""
        name = name or file.stem
        secret = embedded.TokenStore(database).create(name, role, studies)
        server_name = certificates.SERVER_NAME if self_signed else ""
        temporary_path.write_text(ConnectionFile(target, secret, certificate, server_name).to_json())
    lines = [f"Wrote {file}, with the token {name!r} for {target}. Keep it as secret as a password."]
    if is_new_certificate:
        lines.append(f"Made the certificate {trusted_path}. `asktell serve` uses it from its next start.")
    result = {
        "file": str(file),
        "name": name,
        "target": target,
        "certificate": trusted_path and str(trusted_path),
    }
    context.print_result(result, "\n".join(lines))


@main.group()
def token() -> None:
    """Create, list, confirm and revoke the tokens of a database's servers."""


@register_command("create", token)
@click.argument("name")
@_role_option
@_studies_option
def create_token(context: CliContext, name: str, role: str, studies: tuple[str, ...]) -> None:
    """Print a new token, which cannot be shown again. From now on every caller needs one."""
    secret = embedded.TokenStore(_open_database(context, create=True)).create(name, role, studies)
    context.print_result({"name": name, "token": secret}, secret)


@register_command("list", token)
def list_tokens(context: CliContext) -> None:
    """Show every token, without its secret."""

    def format_timestamp(timestamp: float | None) -> str | None:
        return (
            None
            if timestamp is None
            else datetime.fromtimestamp(timestamp, UTC).isoformat(timespec="seconds")
        )

    header = ["name", "role", "studies", "created", "revoked", "needs_confirmation"]
    token_store = embedded.TokenStore(_open_database(context))
    rows: list[list[Any]] = [
        [
            row.name,
            row.role,
            row.studies,
            format_timestamp(row.created),
            format_timestamp(row.revoked),
            token_store.needs_confirmation(row),
        ]
        for row in token_store.get_tokens_by_digest().values()
    ]
    context.print_result(
        [dict(zip(header, row, strict=True)) for row in rows],
        format_table(
            header,
            (
                [name, role, ", ".join(study_names or ["(all)"]), *other_cells]
                for name, role, study_names, *other_cells in rows
            ),
        ),
    )


@register_command("confirm", token)
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
def confirm_tokens(context: CliContext, names: tuple[str, ...]) -> None:
    """Accept tokens again after a backup was restored."""
    embedded.TokenStore(_open_database(context)).confirm(names)
    context.print_result({"confirmed": names}, f"Confirmed {', '.join(names)}.")


@register_command("revoke", token)
@click.argument("name")
def revoke_token(context: CliContext, name: str) -> None:
    """Revoke a token. Once this returns, no server accepts it."""
    embedded.TokenStore(_open_database(context)).revoke(name)
    context.print_result({"revoked": name}, f"Revoked {name}.")
