"""Optimizers for the table problems, named as on the command line.

Each takes a problem and a seed, and returns one loss for each unit of the budget.
On a CurveProblem the unit is one epoch, and only the loss at the last epoch of a run counts.
"""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.arena.optimizers import convert_space
from benchmarks.arena.problems import Params
from benchmarks.arena.tables.problems import EPOCH_COUNT, CurveProblem, TableProblem

UNFINISHED_LOSS = 1.0


def run_batches(problem: TableProblem, ask_batch: Callable, tell_batch: Callable) -> list[float]:
    losses: list[float] = []
    while len(losses) < problem.budget:
        handles, points = zip(*ask_batch(problem.batch_size), strict=True)
        batch_losses = [problem.evaluate(params) for params in points]
        tell_batch(handles, batch_losses)
        losses += batch_losses
    return losses


def train_run(
    problem: CurveProblem, params: Params, should_stop: Callable, losses: list[float]
) -> float | None:
    """Append to `losses` for each epoch trained. Return the final loss, or None if the run was stopped."""
    curve = problem.get_curve(params).tolist()
    for epoch, loss in enumerate(curve[:-1], 1):
        losses.append(UNFINISHED_LOSS)
        if should_stop(epoch, loss):
            return None
    losses.append(curve[-1])
    return curve[-1]


@contextmanager
def open_study(problem: TableProblem | CurveProblem, seed: int, descriptors: dict, **settings) -> Iterator:
    import asktell as at

    space = convert_space(problem.space)
    space |= {name: at.Choice(list(table.index), descriptors=table) for name, table in descriptors.items()}
    with tempfile.TemporaryDirectory() as directory, at.connect(f"{directory}/arena.db") as client:
        sources = settings.pop("sources", [])
        for index, results in enumerate(sources):
            source = client.study(f"source{index}", space=space, minimize="y")
            source.add_many(results)
            settings.setdefault("related", []).append(source)
        yield client.study("arena", space=space, minimize="y", seed=seed, **settings)


def run_study(problem: TableProblem | CurveProblem, seed: int, descriptors: dict, **settings) -> list[float]:
    with open_study(problem, seed, descriptors, **settings) as study:
        if isinstance(problem, TableProblem):

            def ask_batch(count):
                return [(trial, trial.params) for trial in study.ask_batch(count)]

            return run_batches(
                problem,
                ask_batch,
                lambda trials, losses: [t.tell(v) for t, v in zip(trials, losses, strict=True)],
            )
        losses: list[float] = []
        while len(losses) < problem.budget:
            trial = study.ask()
            if (loss := train_run(problem, trial.params, trial.report, losses)) is not None:
                trial.tell(loss)
        return losses


def asktell(problem: TableProblem | CurveProblem, seed: int) -> list[float]:
    """Use the problem's descriptors, related results and early stopping."""
    if isinstance(problem, CurveProblem):
        import asktell as at

        return run_study(problem, seed, {}, early_stopping=at.EarlyStopping(max_step=EPOCH_COUNT))
    return run_study(problem, seed, problem.descriptors, sources=problem.related)


def asktell_plain(problem: TableProblem | CurveProblem, seed: int) -> list[float]:
    """Use no descriptors, related studies or early stopping."""
    return run_study(problem, seed, {})


def asktell_shuffled(problem: TableProblem, seed: int) -> list[float]:
    """The control for descriptors: each label gets the row of a random label."""
    rng = np.random.default_rng([seed, 1])
    descriptors = {
        name: table.iloc[rng.permutation(len(table))].set_axis(table.index)
        for name, table in problem.descriptors.items()
    }
    return run_study(problem, seed, descriptors, sources=problem.related)


def run_optuna(
    sampler_name: str, pruner_name: str, problem: TableProblem | CurveProblem, seed: int
) -> list[float]:
    import optuna
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    types = {
        "log": partial(FloatDistribution, log=True),
        "choice": CategoricalDistribution,
        "ordinal": lambda v: IntDistribution(0, len(v) - 1),
    }
    space = {name: types[kind](*arguments) for name, (kind, *arguments) in problem.space.items()}
    pruner_options = (
        {"min_resource": 1, "max_resource": EPOCH_COUNT} if pruner_name == "HyperbandPruner" else {}
    )
    pruner = getattr(optuna.pruners, pruner_name)(**pruner_options)
    study = optuna.create_study(
        study_name=f"s{seed}", sampler=getattr(optuna.samplers, sampler_name)(seed=seed), pruner=pruner
    )
    if isinstance(problem, TableProblem):

        def decode(params):
            return {
                n: problem.space[n][1][v] if problem.space[n][0] == "ordinal" else v
                for n, v in params.items()
            }

        def ask_batch(count):
            return [(trial, decode(trial.params)) for trial in [study.ask(space) for _ in range(count)]]

        return run_batches(
            problem,
            ask_batch,
            lambda trials, losses: [study.tell(t, v) for t, v in zip(trials, losses, strict=True)],
        )
    losses: list[float] = []
    while len(losses) < problem.budget:
        trial = study.ask(space)

        def should_stop(epoch, loss, trial=trial):
            return trial.report(loss, epoch) or trial.should_prune()

        loss = train_run(problem, trial.params, should_stop, losses)
        study.tell(trial, loss, state=optuna.trial.TrialState.PRUNED if loss is None else None)
    return losses


optuna_gp = partial(run_optuna, "GPSampler", "MedianPruner")
optuna_hyperband = partial(run_optuna, "TPESampler", "HyperbandPruner")
optuna_halving = partial(run_optuna, "TPESampler", "SuccessiveHalvingPruner")
random = partial(run_optuna, "RandomSampler", "NopPruner")


def baybe(problem: TableProblem, seed: int) -> list[float]:
    """BayBE's default recommender, with descriptors as custom encodings and related results as tasks."""
    from baybe import Campaign
    from baybe.parameters import (
        CategoricalParameter,
        CustomDiscreteParameter,
        NumericalDiscreteParameter,
        TaskParameter,
    )
    from baybe.searchspace import SearchSpace
    from baybe.targets import NumericalTarget
    from baybe.utils.random import set_random_seed

    set_random_seed(seed)
    types = {"choice": CategoricalParameter, "ordinal": NumericalDiscreteParameter}
    parameters = [
        CustomDiscreteParameter(name, problem.descriptors[name].rename_axis(None))
        if name in problem.descriptors and not problem.descriptors[name].duplicated().any()
        else types[kind](name, values)
        for name, (kind, values) in problem.space.items()
    ]
    source_rows = [
        params | {"task": f"source{i}", "y": loss}
        for i, results in enumerate(problem.related)
        for params, loss in results
    ]
    if source_rows:
        parameters.append(
            TaskParameter(
                "task", ["target", *sorted({row["task"] for row in source_rows})], active_values=["target"]
            )
        )
    campaign = Campaign(
        SearchSpace.from_product(parameters), NumericalTarget("y", minimize=True).to_objective()
    )
    if source_rows:
        campaign.add_measurements(pd.DataFrame(source_rows))

    def ask_batch(count):
        return [(row, row) for row in campaign.recommend(count).to_dict("records")]

    return run_batches(
        problem,
        ask_batch,
        lambda rows, losses: campaign.add_measurements(pd.DataFrame(rows).assign(y=losses)),
    )
