"""Adapters for asktell and its peers, with default settings.

Each public context manager is named after its optimizer, because the command line selects it by that name.
`ask` returns a point and a callback that takes its objective value.
"""

import logging
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.arena.problems import Params, Space


class OptimizerAdapter(NamedTuple):
    ask: Callable[[], tuple[Params, Callable[[float], Any]]]
    recommend: Callable[[], Params] | None = None
    """Returns the recommended point. None if the optimizer only reports its best observation."""


def convert_space(space: Space) -> dict[str, Any]:
    """Return asktell's parameters. The import is local, since a peer's environment lacks asktell."""
    import asktell as at

    factories = {
        "float": at.Float,
        "log": partial(at.Float, log=True),
        "int": at.Int,
        "ordinal": at.Ordinal,
        "choice": at.Choice,
    }
    return {name: factories[kind](*arguments) for name, (kind, *arguments) in space.items()}


@contextmanager
def asktell(space: Space, seed: int, has_random_start: bool = False) -> Iterator[OptimizerAdapter]:
    import asktell as at

    with tempfile.TemporaryDirectory() as directory, at.connect(f"{directory}/arena.db") as client:
        study = client.study("arena", space=convert_space(space), minimize="y", seed=seed)
        if has_random_start:
            study.enqueue(_sample_point(space, seed))

        def ask():
            trial = study.ask()
            return dict(trial.params), trial.tell

        yield OptimizerAdapter(ask, lambda: dict(study.recommend().params))


asktell_off_centre = partial(asktell, has_random_start=True)
"""Replaces the first trial, which is the center of the space, with a random point."""


def _sample_point(space: Space, seed: int) -> Params:
    rng = np.random.default_rng([seed, 2])
    samplers = {
        "float": rng.uniform,
        "log": lambda low, high: low * (high / low) ** rng.random(),
        "int": lambda low, high: int(rng.integers(low, high + 1)),
        "ordinal": lambda values: values[rng.integers(len(values))],
    }
    return {
        name: samplers.get(kind, samplers["ordinal"])(*arguments)
        for name, (kind, *arguments) in space.items()
    }


@contextmanager
def _open_optuna(sampler_name: str, space: Space, seed: int) -> Iterator[OptimizerAdapter]:
    import optuna

    optuna.logging.set_verbosity(logging.ERROR)
    study = optuna.create_study(sampler=getattr(optuna.samplers, sampler_name)(seed=seed))

    def ask():
        trial = study.ask()
        suggest = {
            "float": trial.suggest_float,
            "log": partial(trial.suggest_float, log=True),
            "int": trial.suggest_int,
            "ordinal": lambda name, values: values[trial.suggest_int(name, 0, len(values) - 1)],
            "choice": trial.suggest_categorical,
        }
        params = {name: suggest[kind](name, *arguments) for name, (kind, *arguments) in space.items()}
        return params, partial(study.tell, trial)

    yield OptimizerAdapter(ask)


random = partial(_open_optuna, "RandomSampler")
optuna_tpe = partial(_open_optuna, "TPESampler")
optuna_gp = partial(_open_optuna, "GPSampler")


@contextmanager
def ax(space: Space, seed: int) -> Iterator[OptimizerAdapter]:
    from ax.api.client import Client
    from ax.api.configs import ChoiceParameterConfig as Choice
    from ax.api.configs import RangeParameterConfig as Range

    logging.disable(logging.WARNING)
    factories = {
        "float": lambda name, *bounds: Range(name=name, parameter_type="float", bounds=bounds),
        "log": lambda name, *bounds: Range(name=name, parameter_type="float", bounds=bounds, scaling="log"),
        "int": lambda name, *bounds: Range(name=name, parameter_type="int", bounds=bounds),
        "ordinal": lambda name, values: Choice(
            name=name, parameter_type="float", values=values, is_ordered=True
        ),
        "choice": lambda name, values: Choice(
            name=name, parameter_type="str", values=values, is_ordered=False
        ),
    }
    client = Client(random_seed=seed)
    client.configure_experiment(
        parameters=[factories[kind](name, *arguments) for name, (kind, *arguments) in space.items()]
    )
    client.configure_optimization(objective="-y")

    def ask():
        ((index, params),) = client.get_next_trials(1).items()
        return dict(params), lambda value: client.complete_trial(index, {"y": value})

    yield OptimizerAdapter(ask)


@contextmanager
def hebo(space: Space, seed: int) -> Iterator[OptimizerAdapter]:
    import torch
    from hebo.design_space.design_space import DesignSpace
    from hebo.optimizers.hebo import HEBO

    np.random.seed(seed)
    torch.manual_seed(seed)
    factories = {
        "float": lambda low, high: {"type": "num", "lb": low, "ub": high},
        "log": lambda low, high: {"type": "pow", "lb": low, "ub": high},
        "int": lambda low, high: {"type": "int", "lb": low, "ub": high},
        "ordinal": lambda values: {"type": "int", "lb": 0, "ub": len(values) - 1},
        "choice": lambda values: {"type": "cat", "categories": values},
    }
    design = DesignSpace().parse(
        [{"name": name} | factories[kind](*arguments) for name, (kind, *arguments) in space.items()]
    )
    optimizer = HEBO(design, scramble_seed=seed)

    def ask():
        frame = optimizer.suggest(1)
        row = frame.to_dict("records")[0]
        params = {
            name: arguments[0][int(row[name])] if kind == "ordinal" else row[name]
            for name, (kind, *arguments) in space.items()
        }
        return params, lambda value: optimizer.observe(frame, np.array([[value]]))

    yield OptimizerAdapter(ask)


@contextmanager
def vizier(space: Space, seed: int) -> Iterator[OptimizerAdapter]:
    from vizier.service import clients
    from vizier.service import pyvizier as vz

    logging.disable(logging.WARNING)
    clients.environment_variables.servicer_use_sql_ram()
    config = vz.StudyConfig(algorithm="DEFAULT")
    root = config.search_space.root
    add_parameter = {
        "float": root.add_float_param,
        "log": lambda name, *bounds: root.add_float_param(name, *bounds, scale_type=vz.ScaleType.LOG),
        "int": root.add_int_param,
        "ordinal": lambda name, values: root.add_discrete_param(name, values, auto_cast=False),
        "choice": root.add_categorical_param,
    }
    for name, (kind, *arguments) in space.items():
        add_parameter[kind](name, *arguments)
    config.metric_information.append(vz.MetricInformation("y", goal=vz.ObjectiveMetricGoal.MINIMIZE))
    study = clients.Study.from_study_config(config, owner="arena", study_id=uuid.uuid4().hex)

    def ask():
        (trial,) = study.suggest(count=1)
        params = {
            name: int(value) if space[name][0] == "int" else value for name, value in trial.parameters.items()
        }
        return params, lambda value: trial.complete(vz.Measurement({"y": value}))

    yield OptimizerAdapter(ask)
