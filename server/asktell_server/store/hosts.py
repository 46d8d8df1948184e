"""Identifies the host that has a SQLite file open. The WAL index is shared memory, so only one host may."""

import socket
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple


class Host(NamedTuple):
    """The lines of the `-host` file. An earlier release wrote only `name`."""

    name: str
    platform: str = sys.platform
    """Distinguishes WSL from Windows, which have the same `name`."""
    mount_id: str = ""
    """The kernel's boot ID and the device number. Containers that share a volume differ only in `name`."""

    def matches(self, other: Host) -> bool:
        """Return whether `other` shares this host's page cache, or is the same machine after a reboot."""
        if self.mount_id and self.mount_id == other.mount_id:
            return True
        return (self.name, self.platform) == (other.name, other.platform)


def get_current_host(directory: Path) -> Host:
    boot_id = read_boot_id()
    return Host(socket.gethostname(), sys.platform, boot_id and f"{boot_id}-{directory.stat().st_dev}")


@cache
def read_boot_id() -> str:
    """Return an ID of the running kernel, or "" on systems that have none."""
    if sys.platform == "darwin":  # its host name changes with the network
        return subprocess.check_output(["/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"], text=True).strip()
    path = Path("/proc/sys/kernel/random/boot_id")
    return path.read_text().strip() if path.exists() else ""
