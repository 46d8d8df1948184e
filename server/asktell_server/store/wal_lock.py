"""SQLite connections whose write-ahead log (WAL) survives when their process reads the database file.

An open connection holds a shared POSIX lock on the file. Closing any descriptor of that file, as copying it
does, drops all of the process's POSIX locks on it. The next process to close the database would then delete
the WAL while it is in use. On Linux and macOS this module therefore also holds an open file description lock,
which belongs to one descriptor. On Windows every lock already belongs to its handle.

Sources: "How To Corrupt An SQLite Database File", section 2.2 (https://www.sqlite.org/howtocorrupt.html), and
"Open file description locks" in fcntl(2).
"""

import os
import sqlite3
import struct
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

if sys.platform != "win32":
    import fcntl

# SHARED_FIRST (PENDING_BYTE + 2) and SHARED_SIZE in SQLite's src/os.h. They lie in the lock-byte page,
# which is part of the file format: https://www.sqlite.org/fileformat2.html#the_lock_byte_page
_SHARED_BYTE_RANGE = 0x40000000 + 2, 510
_DARWIN_F_OFD_SETLK = 90  # from <sys/fcntl.h>; Python defines it only if built with a recent SDK


def _set_shared_lock(descriptor: int, lock_type: int) -> None:
    """Set an open file description lock on `_SHARED_BYTE_RANGE`, packed as the platform's `struct flock`."""
    if sys.platform == "darwin":  # l_start, l_len, l_pid, l_type, l_whence
        flock = struct.pack("qqihh", *_SHARED_BYTE_RANGE, 0, lock_type, os.SEEK_SET)
        fcntl.fcntl(descriptor, _DARWIN_F_OFD_SETLK, flock)
    else:  # l_type, l_whence, l_start, l_len, l_pid
        flock = struct.pack("hhqqi4x", lock_type, os.SEEK_SET, *_SHARED_BYTE_RANGE, 0)
        fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, flock)


class _FileLock:
    """The shared lock on one file. It outlives the connections: closing its descriptor drops their locks."""

    def __init__(self) -> None:
        self._mutex = threading.RLock()
        self._connection_ids: set[int] = set()
        self._descriptor: int | None = None

    def acquire(self, connection_id: int, path: Path) -> None:
        with self._mutex:
            if self._descriptor is None:
                self._descriptor = os.open(path, os.O_RDONLY)
            self._connection_ids.add(connection_id)
            self._update_lock()

    def release(self, connection_id: int) -> None:
        with self._mutex:
            self._connection_ids.discard(connection_id)
            self._update_lock()

    def _update_lock(self) -> None:
        if self._descriptor is not None:
            lock_type = fcntl.F_RDLCK if self._connection_ids else fcntl.F_UNLCK
            with suppress(OSError):  # the file system does not support these locks
                _set_shared_lock(self._descriptor, lock_type)

    def __del__(self) -> None:
        with self._mutex:  # another thread may have just obtained this object from `_FILE_LOCKS`
            if self._descriptor is not None:
                os.close(self._descriptor)
                self._descriptor = None


_FILE_LOCKS: WeakValueDictionary[tuple[int, int], _FileLock] = WeakValueDictionary()


class WalLockingConnection(sqlite3.Connection):
    _file_lock: _FileLock | None = None

    def __init__(self, path: Path, **options: Any) -> None:
        file_stat = path.stat()
        self._path, self._file_lock = (
            path,
            _FILE_LOCKS.setdefault((file_stat.st_dev, file_stat.st_ino), _FileLock()),
        )
        super().__init__(path, **options)

    def acquire_wal_lock(self) -> None:
        """Acquire the shared lock. Call it after enabling WAL mode, which needs an exclusive lock."""
        if self._file_lock and sys.platform in ("linux", "darwin"):
            self._file_lock.acquire(id(self), self._path)

    def close(self) -> None:
        file_lock, self._file_lock = self._file_lock, None
        if file_lock:
            file_lock.release(id(self))  # first, so that the last connection can checkpoint the WAL
        super().close()

    def __del__(self) -> None:
        with suppress(sqlite3.ProgrammingError):  # `__init__` failed
            self.close()
