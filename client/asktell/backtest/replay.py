"""Runs a study's settings in a temporary database, with results from a `LookupTable`."""

import random
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from asktell.backtest.lookup_table import LookupTable, get_key
from asktell.client import connect
from asktell.errors import StudyFinished
from asktell.study import Study
from asktell.tables.rows import Row

# Every run has the same length, so that the runs and random search can be compared.
_STOPPING_SETTINGS = ("deadline", "target", "convergence", "cost_budget")


class Run(NamedTuple):
    rows: list[Row]
    """In the order of the experiments."""
    substituted_count: int
    """The suggestions that the table lacks, which got the nearest unused point."""


def replay_study(
    settings: Mapping[str, Any], table: LookupTable, budget: int, batch_size: int, run_count: int
) -> Iterator[Run]:
    """Run `i` has the seed of `settings` plus `i`. `budget` must not exceed the number of points."""
    settings = {name: value for name, value in settings.items() if name not in _STOPPING_SETTINGS}
    with tempfile.TemporaryDirectory() as directory, connect(Path(directory, "backtest.db")) as client:
        for index in range(run_count):
            seed = (settings.get("seed", 0) + index) % 2**64
            study = client.study(f"run {index}", **settings | {"budget": None, "seed": seed})
            yield _run_study(study, table, budget, batch_size, random.Random(seed))


def _run_study(study: Study, table: LookupTable, budget: int, batch_size: int, rng: random.Random) -> Run:
    rows, substituted_count, unused_keys = list[Row](), 0, dict.fromkeys(table.replicates)
    while len(rows) < budget:
        try:
            trials = study.ask_batch(min(batch_size, budget - len(rows)))
        except StudyFinished:
            break
        # Substitutes are chosen last, so that none takes the point of another trial of the batch.
        for trial in sorted(trials, key=lambda trial: get_key(trial.params) not in table.replicates):
            if (key := get_key(trial.params)) not in table.replicates:
                key = table.find_nearest(trial.params, unused_keys)
                substituted_count += 1
            unused_keys.pop(key, None)
            rows.append(row := table.draw_row(key, rng))
            if row.is_failed:
                trial.fail(f"row {row.number} of the table has failed")
            else:
                trial.tell(row.values, row.noise or None, params=row.params)
    return Run(rows, substituted_count)
