"""The command-line interface. Each module registers its commands with the group `context.main`."""

from asktell.cli import (
    admin,
    backtest,
    model_queries,
    run,
    server,
    studies,
    tables,
    transfer,
    trials,
    visualization,
)
from asktell.cli.context import main

__all__ = [
    "admin",
    "backtest",
    "main",
    "model_queries",
    "run",
    "server",
    "studies",
    "tables",
    "transfer",
    "trials",
    "visualization",
]
