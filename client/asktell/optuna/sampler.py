"""An Optuna sampler backed by asktell's optimizer. The trials stay in Optuna's storage."""

import math
import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from optuna import Study
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.samplers import BaseSampler, RandomSampler
from optuna.samplers._base import _process_constraints_after_trial
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from asktell.domain.definition import Definition
from asktell.domain.records import Observation, State
from asktell.domain.validation import Params
from asktell.optuna.spaces import Distributions, get_constraint_values, get_latest_distributions, infer_space
lazy from asktell import embedded


class Sampler(BaseSampler):
    """Use as `optuna.create_study(sampler=asktell.optuna.Sampler())`."""

    def __init__(
        self,
        seed: int | None = None,
        constraints_func: Callable[[FrozenTrial], Sequence[float]] | None = None,
    ) -> None:
        self._seed = secrets.randbits(32) if seed is None else seed
        self._constraints_func = constraints_func
        self._random_sampler = RandomSampler(seed)
        self._lock = threading.Lock()
        self._adapter: _OptimizerAdapter | None = None

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        completed = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        varying = {
            name: distribution
            for name, distribution in get_latest_distributions(completed).items()
            if not distribution.single()
        }
        return {name: varying[name] for name in infer_space(varying, completed, _encode_value)}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        if not search_space:
            return {}
        with self._lock:
            trials = study.get_trials(deepcopy=False)
            if (definition := self._build_definition(study, trials, search_space)) is None:
                return {}
            adapter = self._adapter
            if adapter is None or adapter.study is not study or adapter.definition != definition:
                adapter = self._adapter = _OptimizerAdapter(study, definition)
            point = adapter.suggest_point(trial, trials, search_space)
        if point is None:  # the space is exhausted, but Optuna requires a point
            return {
                name: self.sample_independent(study, trial, name, distribution)
                for name, distribution in search_space.items()
            }
        return {name: search_space[name].to_external_repr(value) for name, value in point.items()}

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        return self._random_sampler.sample_independent(study, trial, param_name, param_distribution)

    def after_trial(
        self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        if self._constraints_func is not None:
            _process_constraints_after_trial(self._constraints_func, study, trial, state)

    def reseed_rng(self) -> None:
        self._random_sampler.reseed_rng()

    def _build_definition(
        self, study: Study, trials: Sequence[FrozenTrial], distributions: Distributions
    ) -> Definition | None:
        completed = [trial for trial in trials if trial.state == TrialState.COMPLETE]
        if not (space := infer_space(distributions, completed, _encode_value)):
            return None
        constraint_names = list({name: None for trial in completed for name in get_constraint_values(trial)})
        objectives_by_direction: dict[StudyDirection, list[str]] = {
            direction: [] for direction in StudyDirection
        }
        for index, direction in enumerate(study.directions):
            objectives_by_direction[direction].append(_format_objective_name(index))
        return Definition.create(
            space=space,
            minimize=objectives_by_direction[StudyDirection.MINIMIZE],
            maximize=objectives_by_direction[StudyDirection.MAXIMIZE],
            outcomes=constraint_names,
            constraints=[f"`{name}` <= 0" for name in constraint_names],
            seed=self._seed,
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None, "_adapter": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())


class _OptimizerAdapter:
    """Synchronizes an optimizer with an Optuna study. It is valid while `definition` is unchanged."""

    def __init__(self, study: Study, definition: Definition) -> None:
        self.study, self.definition = study, definition
        self._optimizer = embedded.Optimizer(definition)
        self._state = b""
        self._finished_numbers: set[int] = set()
        # By trial number. Optuna stores a parameter value only when the objective requests it.
        self._proposed_params: dict[int, Params] = {}

    def suggest_point(
        self, trial: FrozenTrial, trials: Sequence[FrozenTrial], distributions: Distributions
    ) -> Params | None:
        self._proposed_params.pop(trial.number, None)
        self._optimizer.history.observe(self._iter_new_observations(trials, trial.number, distributions))
        space = self.definition.space
        enqueued = self._encode_params(trial.system_attrs.get("fixed_params", {}), distributions)
        fixed = {
            name: value for name, value in enqueued.items() if value in space[name] and not space[name].when
        }
        proposal = self._optimizer.suggest([fixed], trial.number, self._state)
        self._state = proposal.state
        if proposal.points[0] is None:
            return None
        self._proposed_params[trial.number] = proposal.points[0].params
        return self._proposed_params[trial.number]

    def _encode_params(self, params: Params, distributions: Distributions) -> Params:
        return {
            name: _encode_value(distributions[name], params[name])
            for name in self.definition.space
            if name in params
        }

    def _iter_new_observations(
        self, trials: Sequence[FrozenTrial], current_number: int, distributions: Distributions
    ) -> Iterator[Observation]:
        space = self.definition.space
        for trial in (trial for trial in trials if trial.number not in self._finished_numbers):
            params = self._proposed_params.get(trial.number, {}) | self._encode_params(
                trial.params, distributions
            )
            params = self.definition.migrate_params(params)
            state, values = _convert_result(trial)
            if trial.number == current_number or any(
                parameter.is_active(params) and name not in params for name, parameter in space.items()
            ):
                state = "cancelled"
            if trial.state.is_finished():
                self._finished_numbers.add(trial.number)
                self._proposed_params.pop(trial.number, None)
            yield Observation(id=trial.number + 1, state=state, params=params, values=values)


def _convert_result(trial: FrozenTrial) -> tuple[State, dict[str, float]]:
    if not trial.state.is_finished():
        return "running", {}
    if not trial.values or not all(map(math.isfinite, trial.values)):
        return "failed", {}
    values = {
        _format_objective_name(index): value for index, value in enumerate(trial.values)
    } | get_constraint_values(trial)
    return "stopped" if trial.state == TrialState.PRUNED else "completed", values


def _format_objective_name(index: int) -> str:
    return f"<objective {index}>"


def _encode_value(distribution: BaseDistribution, value: Any) -> Any:
    """Encode a categorical value as its index, because Optuna allows any object as a choice."""
    if isinstance(distribution, CategoricalDistribution):
        return int(distribution.to_internal_repr(value))
    return value
