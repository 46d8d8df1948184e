"""The handler of the page that shows the running trials as microplates."""

import itertools
from collections.abc import Iterable

from starlette.responses import Response

from asktell.domain.wells import COLUMN_COUNT_BY_PLATE_SIZE, format_well
from asktell.trial import Trial
from asktell_server.dashboard.rendering import render_page
from asktell_server.dashboard.request_context import RequestContext

type PlateRows = list[list[tuple[str, Trial | None]]]


def show_plates(context: RequestContext) -> Response:
    trials = [trial for trial in context.study.trials("running") if trial.well]
    trials.sort(key=lambda trial: (trial.started, trial.id))
    # The trials of one ask start at the same time.
    plates = [_arrange_wells(group) for _, group in itertools.groupby(trials, lambda trial: trial.started)]
    definition = context.study.read_definition()
    return render_page(context, "plates", status=context.status, definition=definition, plates=plates)


def _arrange_wells(trials: Iterable[Trial]) -> PlateRows:
    """Return the rows of the smallest standard plate that has the wells of `trials`."""
    trials_by_well = {trial.well: trial for trial in trials}
    for plate_size, column_count in COLUMN_COUNT_BY_PLATE_SIZE.items():
        wells = [format_well(index, plate_size) for index in range(plate_size)]
        rows = itertools.batched(wells, column_count, strict=True)
        if trials_by_well.keys() <= set(wells):
            break
    return [[(well, trials_by_well.get(well)) for well in row] for row in rows]
