"""The part of the stopping advice that is about cost."""

import numpy as np

from asktell_server.optimizer.history import History


def format_cost_advice(history: History) -> str:
    """Return a sentence on the cost of a trial like the best ones, or an empty string if it is unknown."""
    definition, rows = history.definition, np.flatnonzero(history.is_feasible & (history.costs > 0))
    if not len(rows):
        return ""
    cost = history.costs[rows[history.get_objectives(rows)[:, 0].argmax()]]
    text = f" The best trial in {definition.objective!r} cost {cost:g}"
    if definition.cost_budget is None:
        return f"{text}."
    remaining = max(definition.cost_budget - np.nansum(history.costs[history.find_charged()]), 0)
    count = np.ceil(remaining / cost)
    return f"{text}; the remaining cost budget of {remaining:g} covers {count:.0f} more like it."
