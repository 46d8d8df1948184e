"""The role that each RPC requires, read from the proto's method options."""

from typing import Any

from asktell.serialization import SERVICE, pb

ROLES = ("read", "work", "admin")
"""In ascending order of privilege: each role has the permissions of the preceding ones."""


def _get_declared_role(method: Any) -> str:
    return pb.Role.Name(method.GetOptions().Extensions[pb.role]).lower()


REQUIRED_ROLES = {
    method.name: role for method in SERVICE.methods if (role := _get_declared_role(method)) in ROLES
}
"""The minimum role by method name. An RPC without a `role` option is omitted, and servers reject it."""
