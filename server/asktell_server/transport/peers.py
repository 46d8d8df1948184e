"""Peer authentication: whether a loopback client runs as the same operating-system user as this process.

The check uses the socket's uid in the kernel, so there is no secret that a client could leak to another port.
Results are not cached: once a connection closes, another user can bind its client address.
"""

import os
import socket
import struct
import sys
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

lazy import psutil

from asktell.errors import PermissionDenied
from asktell.transport.channels import is_loopback

type Address = tuple[str, int]

# From linux/netlink.h, linux/sock_diag.h and linux/inet_diag.h.
_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_NLM_F_REQUEST = 1
_ALL_STATES = 0xFFFFFFFF
_NO_COOKIE = b"\xff" * 8
_HEADER = struct.Struct("=IHHII")  # nlmsghdr: length, type, flags, sequence number, port id
_REQUEST = struct.Struct("=BBxxI48s")  # inet_diag_req_v2: family, protocol, states, socket id
_SOCKET_ID = struct.Struct("!HH16s16s4x8s")  # inet_diag_sockid: two ports, two hosts, cookie
_RESPONSE = struct.Struct("=6xH56xII")  # inet_diag_msg: remote port, uid, inode

_recent_client_pids: deque[int] = deque(maxlen=64)


@dataclass(frozen=True)
class Peer:
    """The two addresses of a TCP connection, taken from the socket and never from a request header."""

    client: Address
    server: Address

    def is_owner(self) -> bool:
        if not is_loopback(self.client[0]):
            return False
        uid = _query_socket_uid(self)
        return _search_owner_processes(self) if uid is None else uid == os.geteuid()


def require_owner(peer: Peer) -> None:
    if not peer.is_owner():
        raise PermissionDenied(
            "this server admits only the operating-system user who started it. That user can admit others "
            "with `asktell token create`, or every user of the host with --allow-anonymous"
        )


def _query_socket_uid(peer: Peer) -> int | None:
    """Return the uid of the client's socket, or None without Linux's sock_diag or without such a socket."""
    if sys.platform != "linux":
        return None
    family = socket.AF_INET6 if ":" in peer.client[0] else socket.AF_INET
    hosts = (socket.inet_pton(family, host) for host, _ in (peer.client, peer.server))
    socket_id = _SOCKET_ID.pack(peer.client[1], peer.server[1], *hosts, _NO_COOKIE)
    request = _REQUEST.pack(family, socket.IPPROTO_TCP, _ALL_STATES, socket_id)
    header = _HEADER.pack(_HEADER.size + len(request), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0)
    try:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as netlink:
            netlink.connect((0, 0))  # only the kernel can send to a socket that is connected to it
            netlink.send(header + request)
            response = netlink.recv(4096)
    except OSError:
        return None
    if _HEADER.unpack_from(response)[1] != _SOCK_DIAG_BY_FAMILY:
        return None
    remote_port, uid, inode = _RESPONSE.unpack_from(response, _HEADER.size)
    # The lookup also matches a listener (remote port 0), and a closed socket (inode 0), which reports uid 0.
    return int(uid) if remote_port and inode else None


def _search_owner_processes(peer: Peer) -> bool:
    """Return whether a process of this user holds the client's socket. Portable, but slow."""
    username = psutil.Process().username()
    for pid in dict.fromkeys(chain(_recent_client_pids.copy(), reversed(psutil.pids()))):
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            if process.username() == username and any(
                Peer(_unmap_address(connection.laddr), _unmap_address(connection.raddr)) == peer
                for connection in process.net_connections("tcp")
                if connection.laddr and connection.raddr
            ):
                if pid not in _recent_client_pids:
                    _recent_client_pids.appendleft(pid)
                return True
    return False


def _unmap_address(address: Address) -> Address:
    """Convert an IPv4-mapped IPv6 address, which gRPC's dual-stack sockets report, to IPv4."""
    return address[0].removeprefix("::ffff:"), address[1]
