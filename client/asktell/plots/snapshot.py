"""A snapshot of a study's status, definition and trials, with memoized data that plots share."""

import dataclasses
import math
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from asktell.domain import validation
from asktell.domain.definition import Definition
from asktell.domain.query_results import Recommendation
from asktell.domain.records import TrialRecord
from asktell.status import Status

if TYPE_CHECKING:
    from asktell.study import Study

_MIN_MODEL_RESULT_COUNT = 3


@dataclasses.dataclass(frozen=True)
class StudySnapshot:
    status: Status
    definition: Definition
    trials: Sequence[TrialRecord]
    _cache: dict[tuple[str, str], Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def read(cls, study: Study, previous: StudySnapshot | None = None) -> StudySnapshot:
        """Read a snapshot of `study`. With `previous`, fetch only the trials that changed since."""
        status = study.status()
        if previous is None or not previous._is_ancestor_of(study, status):
            return cls(status, study.read_definition(), study.trials())
        changed_trials = study.trials(since=previous.status.change)
        trials_by_id = {trial.id: trial for trial in (*previous.trials, *changed_trials)}
        is_same_version = status.version == previous.status.version
        definition = previous.definition if is_same_version else study.read_definition()
        return cls(status, definition, list(trials_by_id.values()))

    def _is_ancestor_of(self, study: Study, status: Status) -> bool:
        """Return False after a restore from a backup, which reuses change numbers and trial ids."""
        if status.change < self.status.change or sum(status.counts.values()) < len(self.trials):
            return False
        return all(study.trial(last_trial.id).uid == last_trial.uid for last_trial in self.trials[-1:])

    def resolve_outcome(self, name: str | None) -> str:
        """Validate and return the outcome `name`, which defaults to the first objective."""
        outcome = name or self.definition.objective
        validation.validate_member(outcome, self.definition.outcome_names, "outcome", "outcome")
        return outcome

    def get_sign(self, outcome: str) -> float:
        """Return -1 if `outcome` is minimized, and 1 otherwise."""
        return self.definition.objectives.get(outcome, 1.0)

    def get_results(self, outcome: str) -> list[TrialRecord]:
        """Return the completed trials that have a finite value of `outcome`."""
        results = (t for t in self._completed_trials if math.isfinite(t.values.get(outcome, math.nan)))
        return self._memoize(("results", outcome), lambda: list(results))

    def has_enough_results(self, outcome: str) -> bool:
        """Return whether `outcome` has enough results to plot its model."""
        return len(self.get_results(outcome)) >= _MIN_MODEL_RESULT_COUNT

    def rank_results(self, outcome: str) -> list[TrialRecord]:
        """Return the results from best to worst in `outcome`, with infeasible and low-fidelity ones last."""
        excluded_ids = self.infeasible_ids | self.low_fidelity_ids

        def get_sort_key(trial: TrialRecord) -> tuple[bool, float]:
            return trial.id in excluded_ids, -self.definition.compute_score(outcome, trial.values[outcome])

        return self._memoize(("ranked", outcome), lambda: sorted(self.get_results(outcome), key=get_sort_key))

    def get_recommendation(self, study: Study, objective: str) -> Recommendation:
        """Return the memoized recommendation, so that all plots agree even if new results arrive."""
        return self._memoize(("recommendation", objective), lambda: study.recommend(outcome=objective))

    def get_importances(self, study: Study, outcome: str) -> dict[str, float]:
        importances = self._memoize(("importances", outcome), lambda: study.importances(outcome))
        return {name: value for name, value in importances.items() if name in self.definition.space}

    def list_incumbents(self, outcome: str) -> list[TrialRecord]:
        """Return the feasible results that improve on all earlier feasible results in `outcome`."""
        best_score, incumbents = -math.inf, []
        excluded_ids = self.infeasible_ids | self.low_fidelity_ids
        for trial in self.get_results(outcome):
            score = self.definition.compute_score(outcome, trial.values[outcome])
            if score > best_score and trial.id not in excluded_ids:
                best_score = score
                incumbents.append(trial)
        return incumbents

    def format_recency(self, trial: TrialRecord) -> str:
        """Return a phrase such as "trial 7, 3 results ago"."""
        later_count = sum(other.id > trial.id for other in self._completed_trials)
        age = f"{later_count:,} result{'s' * (later_count > 1)} ago" if later_count else "the latest result"
        return f"trial {trial.id}, {age}"

    def _memoize[T](self, key: tuple[str, str], compute: Callable[[], T]) -> T:
        if key not in self._cache:
            self._cache[key] = compute()
        value: T = self._cache[key]
        return value

    @cached_property
    def _completed_trials(self) -> list[TrialRecord]:
        return [trial for trial in self.trials if trial.state == "completed"]

    @cached_property
    def failed_trials(self) -> list[TrialRecord]:
        return [trial for trial in self.trials if trial.state == "failed"]

    @cached_property
    def infeasible_ids(self) -> set[int]:
        """The ids of the completed trials that violate a constraint."""
        trials = self._completed_trials if self.definition.constraints else ()
        return {trial.id for trial in trials if not self.definition.is_feasible(trial.params, trial.values)}

    @cached_property
    def low_fidelity_ids(self) -> set[int]:
        """The ids of the completed trials below the highest fidelity."""
        return {t.id for t in self._completed_trials if not self.definition.is_highest_fidelity(t.params)}

    @cached_property
    def cumulative_costs(self) -> dict[int, float]:
        """By trial id: the spent cost of that trial and all earlier ones."""
        costs = (0.0 if trial.source == "added" else trial.cost or 0.0 for trial in self.trials)
        return dict(zip((trial.id for trial in self.trials), accumulate(costs), strict=True))


def subsample_trials(
    trials: Sequence[TrialRecord], target_count: int, required_ids: Collection[int] = ()
) -> list[TrialRecord]:
    """Return about `target_count` of `trials`, plus those in `required_ids`.

    Selection compares the random uid with a threshold, so the sample is stable as trials are added.
    """
    if len(trials) <= target_count:
        return list(trials)
    uid_threshold = f"{target_count * 16**8 // len(trials):08x}"
    return [trial for trial in trials if trial.uid[-8:] < uid_threshold or trial.id in required_ids]
