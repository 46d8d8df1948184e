"""The table that maps RPC names to handlers."""

from asktell.serialization import RPCS
from asktell_server.service import HANDLERS


def test_handler_table_matches_proto():
    assert HANDLERS.keys() == RPCS.keys()
