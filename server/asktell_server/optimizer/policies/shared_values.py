"""Batches in which some parameters take one value, such as the temperature of a plate."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from asktell.domain.validation import Params
from asktell_server.gp.linalg import Array
from asktell_server.optimizer.config import OptimizerConfig
from asktell_server.optimizer.space.point_counter import PointCounter

_MAX_ATTEMPTS = 16  # shared values that are tried for one with enough points left


@dataclass(frozen=True, eq=False)
class BatchOptions:
    """The points that are requested with the same instance and the same fixed values form one batch."""

    shared_names: Sequence[str] = ()
    is_rounded: bool = False


class Reservation(NamedTuple):
    x: Array
    params: Params
    source: str


type PointSelector = Callable[[Params, int, Sequence[Reservation]], list[Reservation]]
"""Reserves up to a number of points with the given fixed values, treating the given points as pending."""


def select_shared_batch(
    select_first: PointSelector,
    select_rest: PointSelector,
    counter: PointCounter,
    fixed: Params,
    shared_names: Sequence[str],
    count: int,
) -> list[Reservation]:
    """Take the shared values from the first point. If too few points have them, try other values."""
    initial_reservations = counter.reservations.copy()
    best_batch, best_reservations = list[Reservation](), initial_reservations
    first_points: list[Reservation] = []
    for _ in range(_MAX_ATTEMPTS):
        # Earlier attempts stay reserved, so their shared values are used up.
        previous_reservations = counter.reservations.copy()
        if not (batch := select_first(fixed, 1, first_points)):
            break
        first_points += batch
        shared = {name: value for name, value in batch[0].params.items() if name in shared_names}
        batch += select_rest(fixed | shared, count - 1, batch)
        if len(batch) > len(best_batch):
            best_batch = batch
            best_reservations = initial_reservations + (counter.reservations - previous_reservations)
        if len(batch) == count:
            break
    counter.reservations = best_reservations
    return best_batch


def configure_first_point(config: OptimizerConfig) -> OptimizerConfig:
    """Turn the trust region off, since a shared parameter gets only one new value per batch."""
    return replace(config, phases=("ei",), max_radius=math.inf)
