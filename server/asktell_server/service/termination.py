"""The termination criteria that need no model: target value, deadline and budgets."""

import math

from sqlalchemy import Connection

from asktell.domain.definition import Definition
from asktell_server.store import trials
from asktell_server.store.rows import StudyRow


def get_finish_reason(db: Connection, study: StudyRow, definition: Definition) -> str:
    """Return the message of the first criterion that `study` meets, or "" if it meets none."""
    if reason := get_final_reason(db, study, definition):
        return reason
    return "" if get_remaining_budget(study, definition) else format_budget_reason(definition)


def get_final_reason(db: Connection, study: StudyRow, definition: Definition) -> str:
    """Return a message if `target`, `deadline` or `cost_budget` is reached. These end retries too."""
    if definition.target is not None and (best_trial := trials.find_best_trial(db, study)):
        objective = definition.objective
        score = definition.compute_score(objective, best_trial.outcomes[objective])
        if score >= definition.compute_threshold_score(objective, definition.target):
            return f"trial {best_trial.number} reached the target of {definition.target:g}"
    if definition.deadline and study.now >= definition.deadline.timestamp():
        return f"the deadline of {definition.deadline:%Y-%m-%d %H:%M} UTC has passed"
    if definition.cost_budget is not None and trials.sum_costs(db, study) >= definition.cost_budget:
        return definition.format_cost_budget_reason()
    return ""


def get_remaining_budget(study: StudyRow, definition: Definition) -> float:
    """Return the number of trials that the budget still allows, or infinity if there is no budget."""
    return math.inf if definition.budget is None else max(definition.budget - study.spent_budget, 0)


def format_budget_reason(definition: Definition) -> str:
    return f"the budget of {definition.budget} trials is used up"
