"""Adapters that yield a function which runs one round of ask, evaluate and tell, with default settings.

Each context manager is named after its optimizer, because the command line selects it by that name.
"""

import logging
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.arena.problems import Params
from benchmarks.campaigns.problems import Problem

Evaluate = Callable[[Params], list[float] | None]
RoundRunner = Callable[[Evaluate], None]


def build_study_settings(problem: Problem) -> dict[str, Any]:
    """Return the keyword arguments of `client.study` for `problem`."""
    import asktell as at

    factories = {"float": at.Float, "log": partial(at.Float, log=True), "int": at.Int, "choice": at.Choice}
    space = {
        name: factories[kind](*arguments, when=problem.when.get(name, {}))
        for name, (kind, *arguments) in problem.space.items()
    }
    constraint_outcomes = [f"g{i}" for i in range(problem.constraint_count)]
    objectives = [f"y{i}" for i in range(problem.objective_count)]
    return {
        "space": space,
        "minimize": objectives,
        "outcomes": constraint_outcomes,
        "constraints": [f"{outcome} <= 0" for outcome in constraint_outcomes],
    }


@contextmanager
def asktell(problem: Problem, seed: int, target: str | None = None) -> Iterator[RoundRunner]:
    import asktell as at

    with tempfile.TemporaryDirectory() as directory, at.connect(target or f"{directory}/arena.db") as client:
        settings = build_study_settings(problem)
        study = client.study(Path(directory).name, seed=seed, **settings)

        def run_round(evaluate: Evaluate) -> None:
            trial = study.ask()
            if (outcomes := evaluate(dict(trial.params))) is None:
                trial.fail("evaluation failed")
            else:
                trial.tell(dict(zip(settings["minimize"] + settings["outcomes"], outcomes, strict=True)))

        yield run_round


@contextmanager
def optuna_gp(
    problem: Problem, seed: int, is_persistent: bool = False, penalizes_failures: bool = False
) -> Iterator[RoundRunner]:
    import optuna

    optuna.logging.set_verbosity(logging.ERROR)
    get_constraints = (lambda trial: trial.user_attrs["constraints"]) if problem.constraint_count else None
    sampler = optuna.samplers.GPSampler(seed=seed, constraints_func=get_constraints)

    def run_round(evaluate: Evaluate) -> None:
        trial, params = study.ask(), {}
        suggest = {
            "float": trial.suggest_float,
            "log": partial(trial.suggest_float, log=True),
            "int": trial.suggest_int,
            "choice": trial.suggest_categorical,
        }
        for name, (kind, *arguments) in problem.space.items():
            if all(params.get(parent) in values for parent, values in problem.when.get(name, {}).items()):
                params[name] = suggest[kind](name, *arguments)
        outcomes = evaluate(params)
        if outcomes is None and penalizes_failures and observed_values:
            outcomes = [max(observed_values)]
        if outcomes is None:
            study.tell(trial, state=optuna.trial.TrialState.FAIL)
            return
        if problem.constraint_count:
            trial.set_user_attr("constraints", outcomes[problem.objective_count :])
        observed_values.append(outcomes[0])
        study.tell(trial, outcomes[: problem.objective_count])

    observed_values: list[float] = []
    with tempfile.TemporaryDirectory() as directory:
        storage = f"sqlite:///{directory}/optuna.db" if is_persistent else None
        study = optuna.create_study(
            storage=storage, sampler=sampler, directions=["minimize"] * problem.objective_count
        )
        yield run_round


optuna_gp_penalised = partial(optuna_gp, penalizes_failures=True)
"""GPSampler ignores failed trials, so this variant tells the worst observed value for each failure."""
