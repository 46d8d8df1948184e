"""A table of known results that answers a study's suggestions."""

import math
import random
from collections.abc import Collection, Iterable
from typing import Any

from asktell.domain.definition import Definition
from asktell.domain.parameters import Parameter, Range
from asktell.domain.validation import Params
from asktell.errors import InvalidArgument
from asktell.tables.cells import format_location
from asktell.tables.columns import Layout
from asktell.tables.readers import read_table
from asktell.tables.rows import DISCARDED_STATES, Row, RowParser

type PointKey = frozenset[tuple[str, Any]]


class LookupTable:
    """The rows with a result, grouped by point. Rows that the study cannot suggest are only counted."""

    def __init__(
        self,
        definition: Definition,
        source: Any,
        ignore: Collection[str],
        sheet: str | None,
        decimal: str | None,
    ) -> None:
        self._definition, layout = definition, Layout(definition)
        table = read_table(source, layout.score_header, sheet)
        indexes, _ = layout.locate_columns(table.header, ignore)
        self.replicates: dict[PointKey, list[Row]] = {}
        self.excluded_count = 0
        for row in RowParser(table, layout, indexes, (), decimal, ignore).parse_rows():
            if row.state in DISCARDED_STATES:
                continue
            try:
                row.params = definition.validate_point(row.params)
            except InvalidArgument:
                self.excluded_count += 1
                continue
            if not row.is_failed and (missing := definition.objectives.keys() - row.values.keys()):
                raise InvalidArgument(
                    f"{format_location(row.number, min(missing))}: is empty; a backtest needs it"
                )
            if definition.can_suggest(row.params):
                self.replicates.setdefault(get_key(row.params), []).append(row)
            else:
                self.excluded_count += 1
        if len(self.replicates) < 2:
            raise InvalidArgument(
                f"table: has results at {len(self.replicates)} points of the study's space, and a backtest "
                f"needs at least 2; {self.excluded_count:,} rows are outside the space or its constraints"
            )

    def draw_row(self, key: PointKey, rng: random.Random) -> Row:
        return rng.choice(self.replicates[key])

    def find_nearest(self, params: Params, keys: Iterable[PointKey]) -> PointKey:
        """Return the one of `keys` that is nearest to `params`, with every range scaled to length 1."""
        space = self._definition.space

        def compute_distance(key: PointKey) -> float:
            other = self.replicates[key][0].params
            return math.hypot(*(_compute_offset(space[n], params.get(n), other.get(n)) for n in space))

        return min(keys, key=compute_distance)


def get_key(params: Params) -> PointKey:
    return frozenset(params.items())


def _compute_offset(parameter: Parameter, a: Any, b: Any) -> float:
    """None is the value of an inactive parameter."""
    if a == b or a is None or b is None or not parameter.is_numeric:
        return float(a != b)
    if isinstance(parameter, Range):
        low, high = parameter.low, parameter.high
    else:
        low, high = parameter.get_value(0), parameter.get_value((parameter.size or 1) - 1)
    scale = math.log if isinstance(parameter, Range) and parameter.log else float
    return (scale(a) - scale(b)) / (scale(high) - scale(low))
