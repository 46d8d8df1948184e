"""Which points have been used."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from asktell_server.gp.linalg import Mask


class PointCounter:
    """Counts by the key of a point: its uses by stored trials, and its reservations by the current ask."""

    def __init__(self, max_uses: int = 1) -> None:
        self.max_uses = max_uses
        self.uses: Counter[int] = Counter()
        self.reservations: Counter[int] = Counter()

    def is_available(self, keys: Sequence[int]) -> Mask:
        if self.uses.keys().isdisjoint(keys) and self.reservations.keys().isdisjoint(keys):
            return np.ones(len(keys), dtype=bool)
        get_uses, get_reservations = self.uses.get, self.reservations.get
        return np.array([get_uses(key, 0) + get_reservations(key, 0) for key in keys]) < self.max_uses

    def reserve(self, key: int) -> bool:
        """Reserve one use of a point, and return whether one was available."""
        is_available = bool(self.is_available([key])[0])
        self.reservations[key] += is_available
        return is_available
