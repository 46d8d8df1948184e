"""`connect` and `Client`, the entry points of the SDK."""

import os
import re
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Self, Unpack

from asktell.domain import validation
from asktell.domain.definition import StudyOptions
from asktell.domain.results import list_declared_objectives
from asktell.domain.space import Space
from asktell.errors import InvalidArgument
from asktell.serialization import pb
from asktell.status import Status
from asktell.study import Study, build_definition_message
from asktell.transport.channels import is_remote
from asktell.transport.connection import Connection, Endpoint
from asktell.transport.connection_file import ConnectionFile, is_connection_file

DEFAULT_TARGET = "asktell.db"


def connect(
    target: str | os.PathLike[str] | Sequence[str] | None = None,
    token: str | None = None,
    worker: str | None = None,
    *,
    patience: float | None = None,
) -> Client:
    """Open a database in this process, or connect to a server.

    `target` is a file path, `sqlite:///…`, `postgresql://…`, `grpc://host:port` or `grpcs://host:port`; a
    list of servers that share a database; or the `.json` file that `asktell invite` wrote. It defaults to
    ASKTELL_TARGET, and `token` to that file's or to ASKTELL_TOKEN.

    A named `worker` resumes the trials of an earlier process with that name. `patience` is the retry timeout
    in seconds for a call during an outage. It is unlimited by default, except on a SQLite file, whose errors
    are rarely transient.
    """
    address = _normalize_target(
        os.environ.get("ASKTELL_TARGET") or DEFAULT_TARGET if target is None else target
    )
    connection_file = (
        ConnectionFile.read(Path(address)) if is_connection_file(address) else ConnectionFile(address)
    )
    endpoint = Endpoint(
        target=connection_file.target,
        token=(token or connection_file.token or os.environ.get("ASKTELL_TOKEN", "")).strip() or None,
        certificate=connection_file.certificate,
        server_name=connection_file.server_name,
        worker="" if worker is None else validation.validate_identifier(worker, "worker"),
        session=secrets.token_hex(8),
        retry_timeout_seconds=None if patience is None else validation.validate_float(patience, "patience"),
    )
    return Client(Connection(endpoint))


def _normalize_target(target: object) -> str:
    if isinstance(target, list | tuple) and target and all(is_remote(str(server)) for server in target):
        return ",".join(target)
    address = os.fspath(target) if isinstance(target, os.PathLike) else target
    if not isinstance(address, str) or not address:
        raise validation.make_type_error(
            "target", "a path, a URL or a list of servers", type(target).__name__
        )
    # Opening `host:port` as a file would silently store results that are meant for a server.
    if re.fullmatch(r"([\w.-]{2,}|\[[\da-f:]+\]):\d{1,5}", address) and not Path(address).exists():
        raise InvalidArgument(f"target: for a server, write grpc://{address}, or grpcs:// if it uses TLS")
    address = address.removeprefix("sqlite:///")
    # An absolute path stays valid if the working directory changes.
    return address if "://" in address else str(Path(address).expanduser().absolute())


class Client:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def study(self, name: str, space: Space | None = None, **settings: Unpack[StudyOptions]) -> Study:
        """Create or open the study. Omitted settings are not compared with the stored ones."""
        request = pb.OpenStudyRequest(
            study=validation.validate_identifier(name, "name"),
            definition=build_definition_message({"space": space, **settings}),
        )
        study = Study.from_message(self.connection, self.connection.call("OpenStudy", request))
        names = list_declared_objectives(settings)
        study.is_order_ambiguous = names != [name for name in study.objective_names if name in names]
        return study

    def studies(self) -> list[Status]:
        """Return the status of every study, sorted by name."""
        messages = self.connection.call("ListStudies", pb.ListStudiesRequest()).studies
        return [Study.from_message(self.connection, message).read_status(message) for message in messages]

    def delete(self, name: str) -> None:
        """Delete the study and all its trials."""
        self.connection.call(
            "DeleteStudy", pb.DeleteStudyRequest(study=validation.validate_identifier(name, "name"))
        )

    def flush(self, refused: bool = False) -> int:
        """Deliver the spooled results and return their count. `refused` also retries the rejected ones."""
        return self.connection.flush_spool(include_rejected=refused)

    def close(self) -> None:
        self.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Client({self.connection.endpoint!r})"
