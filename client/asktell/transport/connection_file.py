"""The connection file: a private JSON file with a server's address, token and certificate."""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path

from asktell.errors import InvalidArgument
from asktell.transport.channels import is_remote


def is_connection_file(target: str) -> bool:
    """Decide by the suffix only, because opening and closing a SQLite file releases its POSIX locks."""
    return "://" not in target and target.lower().endswith(".json")


@dataclass(frozen=True)
class ConnectionFile:
    target: str
    token: str = field(default="", repr=False)
    certificate: str = ""
    """The trusted certificates in PEM format. If empty, the public certificate authorities are trusted."""
    server_name: str = ""
    """The host name to verify in the server's certificate. If empty, the host of `target`."""

    @classmethod
    def read(cls, path: Path) -> ConnectionFile:
        try:
            connection_file = cls(**json.loads(path.read_bytes()))
            if all(isinstance(value, str) for value in vars(connection_file).values()) and is_remote(
                connection_file.target
            ):
                return connection_file
        except OSError as error:
            raise InvalidArgument(f"target: cannot read {path}: {error.strerror}") from None
        except ValueError, TypeError, RecursionError:
            pass  # the exception's message could contain the token
        raise InvalidArgument(f"target: {path} is not a connection file, such as `asktell invite` writes")

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self), indent=2) + "\n"
