"""The model's summary of a study: the stopping advice and the recommended point."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from asktell.domain.query_results import Recommendation
from asktell.plots.snapshot import StudySnapshot

if TYPE_CHECKING:
    from asktell.study import Study


@dataclass(frozen=True)
class ModelSummary:
    advice: str
    recommendation: Recommendation | None
    is_multiobjective: bool
    """If True, `recommendation` optimizes only one of the objectives."""

    def format_estimate(self, value: float) -> str:
        """Round `value` at the second significant digit of the width of the recommendation's interval."""
        width = self.recommendation.high - self.recommendation.low if self.recommendation else 0.0
        return f"{round(value, 1 - math.floor(math.log10(width))) if 0 < width < math.inf else value:.10g}"


def build_summary(study: Study, snapshot: StudySnapshot, outcome: str | None = None) -> ModelSummary | None:
    """Return the summary for the objective `outcome`, or None if the policy is "random"."""
    definition = snapshot.definition
    if definition.policy == "random":
        return None
    objective = outcome if outcome and outcome in definition.objectives else definition.objective
    advice = study.advice().text
    is_multiobjective = len(definition.objectives) > 1
    if is_multiobjective and (front := study.pareto()):
        advice += f" It last moved with {snapshot.format_recency(max(front, key=lambda trial: trial.id))}."
    has_model = snapshot.has_enough_results(objective)
    recommendation = snapshot.get_recommendation(study, objective) if has_model else None
    return ModelSummary(advice, recommendation, is_multiobjective)
