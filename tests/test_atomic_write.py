"""Atomic writes, including the Windows and macOS requirements that can be tested on Linux."""

import fcntl
import os
import stat
import sys
from contextlib import nullcontext

import psutil
import pytest

from asktell.atomic_write import write_atomically


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_temporary_file_is_closed_before_rename_or_unlink(tmp_path, monkeypatch, is_interrupted):
    open_file_counts = []

    def record_open_files(original):
        def wrapper(*args, **kwargs):
            open_file_counts.append(sum(".draft-" in file.path for file in psutil.Process().open_files()))
            return original(*args, **kwargs)

        return wrapper

    (path := tmp_path / "file").write_text("old")
    monkeypatch.setattr(os, "unlink", record_open_files(os.unlink))
    monkeypatch.setattr(os, "replace", record_open_files(os.replace))
    with (
        pytest.raises(KeyboardInterrupt) if is_interrupted else nullcontext(),
        write_atomically(path) as temporary_path,
    ):
        temporary_path.write_text("new")
        if is_interrupted:
            raise KeyboardInterrupt
    assert open_file_counts == [0]
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old" if is_interrupted else "new")


def test_temporary_file_and_directory_are_owner_only(tmp_path):
    with write_atomically(tmp_path / "file") as temporary_path:
        assert temporary_path.parent != tmp_path
        assert stat.S_IMODE(temporary_path.parent.stat().st_mode) == 0o700  # an owner-only ACL on Windows
    assert stat.S_IMODE((tmp_path / "file").stat().st_mode) == 0o600


def test_macos_flushes_drive_cache_for_file_and_directory(tmp_path, monkeypatch):
    calls = []
    with monkeypatch.context() as macos:
        macos.setattr(sys, "platform", "darwin")
        macos.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
        macos.setattr(fcntl, "fcntl", lambda file, command: calls.append((os.fstat(file).st_ino, command)))
        with write_atomically(tmp_path / "file") as temporary_path:
            temporary_path.write_text("new")
    assert calls == [((tmp_path / "file").stat().st_ino, 51), (tmp_path.stat().st_ino, 51)]
