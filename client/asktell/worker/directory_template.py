"""A directory of input files, of which each attempt gets its own copy."""

import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from asktell.domain.validation import Value
from asktell.errors import InvalidArgument
from asktell.worker.template import PlaceholderSyntax

_SUFFIX = ".template"


class DirectoryTemplate:
    """The file list and the `*.template` files are read once, so that editing them affects no running worker.

    Symbolic links are followed, because a program could otherwise write to a shared file through one.
    """

    def __init__(
        self, root: Path, names: Collection[str], result_path: Path | None, worker_paths: Collection[Path]
    ) -> None:
        """`result_path` is never copied. `root` must contain none of `worker_paths`."""
        self._root, self._syntax = root.absolute(), PlaceholderSyntax(names)
        self._directories: list[Path] = []
        files: list[Path] = []
        for directory, _, file_names in self._root.walk(on_error=_raise_error, follow_symlinks=True):
            self._check_directory(directory, worker_paths)
            self._directories.append(directory.relative_to(self._root))
            files += [self._directories[-1] / name for name in sorted(file_names)]
        self._texts = {
            path.with_suffix(""): self._read_text(path) for path in files if path.suffix == _SUFFIX
        }
        if result_path in self._texts:
            raise InvalidArgument(f"result-file: {result_path} is an input file, filled in from a template")
        self._copied_paths = [
            path
            for path in files
            if path.suffix != _SUFFIX and path not in self._texts and path != result_path
        ]
        self.placeholders = self._syntax.find_placeholders(self._texts.values())

    @property
    def rendered_paths(self) -> Collection[Path]:
        return self._texts.keys()

    def copy_files(self, destination: Path) -> None:
        for path in self._directories:
            (destination / path).mkdir(exist_ok=True)
        for path in self._copied_paths:
            shutil.copy2(self._root / path, destination / path)

    def render_files(self, destination: Path, values: Mapping[str, Value]) -> None:
        for path, text in self._texts.items():
            content = self._syntax.render_text(text, values).encode(errors="surrogateescape")
            (destination / path).write_bytes(content)
            shutil.copymode(self._root / f"{path}{_SUFFIX}", destination / path)

    def _check_directory(self, directory: Path, worker_paths: Collection[Path]) -> None:
        resolved = directory.resolve()
        if any(
            resolved == parent.resolve() for parent in directory.parents if parent.is_relative_to(self._root)
        ):
            raise InvalidArgument(f"template: {directory} is a symbolic link to a directory that contains it")
        for path in worker_paths:
            if path.resolve().is_relative_to(resolved):
                raise InvalidArgument(
                    f"template: {directory} contains {path}, which must not be copied; "
                    "move the input files to a directory of their own"
                )

    def _read_text(self, path: Path) -> str:
        """Return the file's text. Encoding it again restores every byte, including line endings."""
        text = (self._root / path).read_bytes().decode(errors="surrogateescape")
        if "\0" in text:
            raise InvalidArgument(f"template: {path} contains NUL bytes; save it as UTF-8 text")
        self._syntax.check_spelling(text, f"template {path}")
        return text


def _raise_error(error: OSError) -> None:
    raise error
