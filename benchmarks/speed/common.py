"""Equivalent studies in asktell and Optuna, and timing and table output functions."""

import math
import random
import subprocess
import sys
import time
import warnings
from contextlib import contextmanager

import asktell
from tests.harness import find_free_port

PROXY_SCRIPT = """
import sys, optuna
storage = optuna.storages.get_storage(sys.argv[1])
optuna.storages.run_grpc_proxy_server(storage, host="127.0.0.1", port=int(sys.argv[2]))
"""


def perturbed_quadratic(params):
    """Return a quadratic with unequal parameter weights, plus a sinusoid."""
    return sum((x - 0.3) ** 2 / (1 + i) + 0.05 * math.sin(7 * x + i) for i, x in enumerate(params.values()))


def generate_results(trial_count, parameter_count, seed, objective=perturbed_quadratic):
    rng = random.Random(seed)
    points = ({f"x{i}": rng.random() for i in range(parameter_count)} for _ in range(trial_count))
    return [(point, objective(point)) for point in points]


def create_space(parameter_count):
    return {f"x{i}": asktell.Float(0, 1) for i in range(parameter_count)}


def create_study(client, name, results, **settings):
    study = client.study(
        name, **{"space": create_space(len(results[0][0])), "minimize": "y", "seed": 0} | settings
    )
    study.add_many(results)
    return study


def run_round(study):
    trial = study.ask()
    trial.tell(perturbed_quadratic(trial.params))
    assert trial.source != "fallback"


def import_optuna():
    import optuna

    warnings.simplefilter("ignore")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    return optuna


@contextmanager
def start_optuna_proxy(url):
    """Start Optuna's gRPC proxy for the database at `url`, and yield its storage client."""
    port = find_free_port()
    with subprocess.Popen(
        [sys.executable, "-c", PROXY_SCRIPT, url, str(port)], stderr=subprocess.DEVNULL
    ) as proxy:
        try:
            storage = import_optuna().storages.GrpcStorageProxy(host="127.0.0.1", port=port)
            storage.wait_server_ready(60)
            yield storage
        finally:
            proxy.kill()


class OptunaStudy:
    def __init__(self, storage, sampler, results, name=None):
        distribution = import_optuna().distributions.FloatDistribution(0, 1)
        self.space = dict.fromkeys(results[0][0], distribution)
        self.study = import_optuna().create_study(storage=storage, sampler=sampler, study_name=name)
        create_trial = import_optuna().trial.create_trial
        self.study.add_trials(
            create_trial(params=params, distributions=self.space, value=value) for params, value in results
        )

    def run_round(self):
        trial = self.study.ask(self.space)
        self.study.tell(trial, perturbed_quadratic(trial.params))


def measure_seconds(action, repeat_count=1):
    """Return the mean duration of `action`. Unlike a median, it includes occasional slow calls."""
    start = time.perf_counter()
    for _ in range(repeat_count):
        action()
    return (time.perf_counter() - start) / repeat_count


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells):
    print_row(*cells)
    print_row(*["---"] * len(cells))


def format_milliseconds(seconds):
    return f"{1e3 * seconds:,.{1 if seconds < 0.1 else 0}f}"
