"""Atomic, durable file writes."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

if sys.platform != "win32":
    import fcntl


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield the path of an owner-only temporary file, then fsync the file and rename it to `path`.

    If the block raises, the temporary file is deleted and `path` is unchanged.
    """
    # Windows ignores a file's mode. It gives a 0o700 directory an owner-only ACL, which the temporary file
    # inherits and keeps when it is renamed.
    temporary_path = Path(tempfile.mkdtemp(dir=path.parent, prefix=".draft-"), "draft")
    try:
        # The builtin `open` is unavailable during interpreter shutdown.
        descriptor = open_private(str(temporary_path), os.O_RDWR | os.O_CREAT)
        try:
            yield temporary_path
            _fsync_descriptor(descriptor)
        finally:
            os.close(descriptor)  # Windows cannot rename or delete an open file
        temporary_path.replace(path)
    except BaseException:
        temporary_path.unlink(missing_ok=True)
        raise
    finally:
        with suppress(OSError):
            temporary_path.parent.rmdir()
    fsync_directory(path.parent)


def open_private(path: str, flags: int) -> int:
    """Open `path`, creating it with mode 0o600. Usable as the `opener` of `open`.

    Windows ignores the mode; `write_atomically` restricts access there too.
    """
    return os.open(path, flags, 0o600)


def fsync_directory(path: Path) -> None:
    """Flush the entries of the directory `path` to disk. Only POSIX systems support this."""
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            _fsync_descriptor(descriptor)
        finally:
            os.close(descriptor)


def _fsync_descriptor(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":  # where fsync leaves the data in the drive's cache
        with suppress(OSError):  # network file systems do not support F_FULLFSYNC
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
