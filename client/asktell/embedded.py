"""The only module of the client that imports the server package, which is not installed on every worker.

Importing this module raises `InvalidArgument` if that package is missing, so import it with `lazy`.
Each name below loads its server module on first use.
"""

import importlib.util

from asktell.errors import InvalidArgument
lazy from asktell_server.dashboard.standalone import serve_dashboard as run_dashboard
lazy from asktell_server.optimizer.optimizer import Optimizer
lazy from asktell_server.server import serve as run_server
lazy from asktell_server.store import study_transfer
lazy from asktell_server.store.database import Database
lazy from asktell_server.transport import certificates
lazy from asktell_server.transport.embedded import EmbeddedChannel
lazy from asktell_server.transport.token_store import TokenStore

__all__ = [
    "Database",
    "EmbeddedChannel",
    "Optimizer",
    "TokenStore",
    "certificates",
    "run_dashboard",
    "run_server",
    "study_transfer",
]

if importlib.util.find_spec("asktell_server") is None:
    raise InvalidArgument(
        "target: a database, a server or the dashboard needs the full asktell package, and only its client "
        "is installed; run `pip install .` in the project's root directory. A worker can instead connect "
        "to a grpc:// or grpcs:// server"
    )
