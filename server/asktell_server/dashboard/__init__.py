"""The web dashboard. Every request is authorized with the token of the user who sends it."""

from asktell_server.dashboard.backends import LocalBackend
from asktell_server.dashboard.routes import create_routes

__all__ = ["LocalBackend", "create_routes"]
