"""A policy in a package of its own. Install it beside the server, and select it with policy="evolution"."""

from collections.abc import Iterator

import numpy as np

from asktell_server.optimizer.policies.base import Candidate, PolicyContext

PARENT_COUNT = 4


class EvolutionPolicy:
    """An evolution strategy: mutate the best results by the standard deviation of their coordinates."""

    def suggest(self, context: PolicyContext, count: int) -> Iterator[Candidate]:
        history, rng = context.history, context.rng
        rows, values = history.get_results(history.definition.objective)  # larger values are better
        parents = history.x[rows[np.argsort(-values)[:PARENT_COUNT]]]
        for x in context.space.sample(count, rng):
            if len(rows) >= 2 * PARENT_COUNT:
                child = rng.normal(rng.choice(parents), parents.std(axis=0) + 0.01)
                x = np.where(history.encoding.is_categorical, x, child)
            yield Candidate(x, "evolution")
