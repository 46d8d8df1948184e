"""The columns of a study's table, and their lookup in a header."""

import difflib
import re
from collections.abc import Collection, Sequence
from typing import Any

from asktell.domain import validation
from asktell.domain.definition import Definition
from asktell.errors import InvalidArgument
from asktell.tables.cells import normalize_name, normalize_text
from asktell.tables.derived_columns import DERIVED_FIELDS

TRIAL_FIELDS = ("id", "well", "state", "note", "reason", "source", "trial_version", "uid")
_UNIT_SUFFIX = re.compile(r" ?(?:\([^()]*\)|\[[^\[\]]*\]|%| / \S+)$")


def strip_unit(column_name: str) -> str:
    return _UNIT_SUFFIX.sub("", normalize_text(column_name))


class Layout:
    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self._variables = [*definition.space, *definition.outcome_names]
        self._reserved_names = set(map(normalize_name, self._variables))
        self.field_columns = {field: self.make_unique_name(field) for field in TRIAL_FIELDS}
        self.derived_columns = {field: self.make_unique_name(field) for field in DERIVED_FIELDS}
        self.noise_columns = {
            name: self.make_unique_name(f"{name} noise") for name in definition.outcome_names
        }
        self._unit_columns = {*self._variables, *self.noise_columns.values()}
        names = [*self._variables, *self.noise_columns.values(), *self.field_columns.values()]
        self._by_spelling = {normalize_name(name): name for name in names} | {name: name for name in names}

    def make_unique_name(self, name: str) -> str:
        """Prefix `name` until it differs from every parameter and outcome."""
        return (
            self.make_unique_name(f"trial_{name}") if normalize_name(name) in self._reserved_names else name
        )

    def get_metric_column(self, name: str) -> str:
        """Return the title for the extra metric `name`, which an import must not read as another column."""
        is_taken = self._find_name(name) or normalize_name(name) in ("status", *self.derived_columns.values())
        has_prefix = name.startswith(("metric.", "metadata."))
        return self.make_unique_name(f"metric.{name}") if is_taken or has_prefix else name

    def score_header(self, cells: Sequence[Any]) -> tuple[bool, int]:
        names = {name for cell in cells if type(cell) is str and (name := self._find_name(cell))}
        return names >= self._get_required_names(names), len(names)

    def locate_columns(
        self, header: Sequence[str], ignore: Collection[str]
    ) -> tuple[dict[str, int], list[str]]:
        """Return the index of each recognized column by name, and the titles of the other columns."""
        titles = [title.strip() for title in header]
        for title in ignore:
            validation.validate_member(title, titles, "ignore", "column")
        indexes: dict[str, int] = {}
        for index, title in enumerate(titles):
            name = None if title in ignore else self._find_name(header[index])
            if name and indexes.setdefault(name, index) != index:
                raise InvalidArgument(
                    f"column {title!r}: duplicates column {titles[indexes[name]]!r}; "
                    "rename one, or exclude it with --ignore"
                )
        for index, title in enumerate(titles):
            if normalize_name(title) == "status" and title not in ignore and index not in indexes.values():
                indexes.setdefault(self.field_columns["state"], index)
        used_indexes = set(indexes.values())
        if self.field_columns["uid"] in indexes:  # in a table that is no export, such columns are the user's
            used_indexes |= {i for i, title in enumerate(titles) if title in self.derived_columns.values()}
        unknown_titles = [title for index, title in enumerate(titles) if title and index not in used_indexes]
        self._check_missing_columns(indexes, [title for title in unknown_titles if title not in ignore])
        return indexes, unknown_titles

    def _find_name(self, title: str) -> str | None:
        def look_up(text: str) -> str | None:
            return self._by_spelling.get(text) or self._by_spelling.get(normalize_name(text))

        name = look_up(strip_unit(title))
        return look_up(title) or (name if name in self._unit_columns else None)

    def _get_required_names(self, present_names: Collection[str]) -> set[str]:
        definition = self.definition
        required = definition.objectives.keys() & present_names or set(definition.objectives)
        if self.field_columns["id"] not in present_names and self.field_columns["uid"] not in present_names:
            required |= {
                name for name, p in definition.space.items() if not p.when
            } - definition.previous.keys()
        return required

    def _check_missing_columns(self, present_names: Collection[str], unknown_titles: Sequence[str]) -> None:
        required = self._get_required_names(present_names)
        missing = [name for name in self._variables if name not in present_names]
        titles = {normalize_name(strip_unit(title)): title for title in unknown_titles}
        for name in missing:
            cutoff = 0.6 if name in required else 0.75
            if similar := difflib.get_close_matches(normalize_name(strip_unit(name)), titles, 1, cutoff):
                raise InvalidArgument(
                    f"column {titles[similar[0]]!r}: is unknown, and {name!r} is missing; correct the header"
                    + ("" if name in required else ", or exclude the column with --ignore")
                )
        for name in filter(required.__contains__, missing):
            hint = f"; its unknown columns are {unknown_titles[:20]!s:.500}" if unknown_titles else ""
            raise InvalidArgument(f"column {name!r}: is missing from the table{hint}")
