"""Time each feature through each interface, in milliseconds, and the equivalent in Optuna on SQLite."""

import argparse
import compileall
import http.client
import itertools
import json
import math
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import asktell
import asktell_server
from asktell.serialization import RPCS
from asktell_server.transport import json_codec
from benchmarks.speed.common import (
    OptunaStudy,
    create_study,
    format_milliseconds,
    generate_results,
    import_optuna,
    measure_seconds,
    print_header,
    print_row,
    start_optuna_proxy,
)
from tests.harness import ASKTELL, Postgres, Server

PARAMETER_COUNT = 7
OBJECTIVE_NAMES = [f"y{i}" for i in range(6)]


def coupled_quadratic(params, center=0.6):
    """Return an objective that differs from `perturbed_quadratic`, to expose tuning to that function."""
    x = list(params.values())
    return sum((a - center) ** 2 + 0.3 * math.cos(4 * a * b) for a, b in itertools.pairwise(x))


def compute_gradient(params):
    return {
        name: (coupled_quadratic(params | {name: x + 1e-6}) - coupled_quadratic(params | {name: x - 1e-6}))
        / 2e-6
        for name, x in params.items()
    }


def evaluate_objectives(params):
    return {name: coupled_quadratic(params, i / 5) for i, name in enumerate(OBJECTIVE_NAMES)}


class JsonChannel:
    """An HTTP channel for the SDK. `decode_seconds` is excluded from timings, since curl does not decode."""

    def __init__(self, url):
        self.address, self.decode_seconds = url.removeprefix("http://").rstrip("/"), 0.0
        self.http = http.client.HTTPConnection(self.address)

    def call(self, method, request, timeout_seconds):
        self.http.request(
            "POST", f"/v1/{method}", json_codec.dumps(request), {"Content-Type": "application/json"}
        )
        response = self.http.getresponse()
        body = response.read()
        assert response.status == 200, json.loads(body)
        start = time.perf_counter()
        message = json_codec.loads(body, RPCS[method][1])
        self.decode_seconds += time.perf_counter() - start
        return message

    def close(self):
        self.http.close()


def iter_sdk_actions(client, trial_count, directory):
    """Yield (feature name, action, repeat count) for the SDK.

    Each model query follows a new result, so its time includes a model fit.
    """
    results = generate_results(trial_count, PARAMETER_COUNT, trial_count, coupled_quadratic)
    names = (f"s{trial_count}-{i}" for i in itertools.count())

    def prepare_round(study, tell):
        tell(study.ask())
        return lambda: tell(study.ask())

    yield "add all", lambda: create_study(client, f"main{trial_count}", results), 1
    study = client.study(f"main{trial_count}")
    yield "first ask", lambda: study.ask().cancel(), 1
    yield "round", prepare_round(study, lambda trial: trial.tell(coupled_quadratic(trial.params))), 10
    yield "best", study.best, 10
    yield "list all", study.trials, 2
    points = [point for point, _ in generate_results(10_000, PARAMETER_COUNT, 1)]
    queries = {
        "predict 10,000": lambda: study.predict(points),
        "recommend": study.recommend,
        "importances": study.importances,
    }
    for (feature, query), point in zip(queries.items(), points, strict=False):
        study.add(point, coupled_quadratic(point))
        yield feature, query, 1
    yield "export CSV", lambda: study.export_table(make_export_path(directory)), 1
    destination_study = create_study(client, next(names), results[:1])
    yield "import CSV", lambda: destination_study.import_table(ensure_import_file(directory, results)), 1
    yield "batch of 100", lambda: study.ask_batch(100), 1
    multiobjective_study = create_study(
        client,
        next(names),
        [(point, evaluate_objectives(point)) for point, _ in results],
        minimize=OBJECTIVE_NAMES,
    )
    yield (
        "round, 6 objectives",
        prepare_round(multiobjective_study, lambda trial: trial.tell(evaluate_objectives(trial.params))),
        3,
    )
    gradient_study = create_study(client, next(names), results[:-20])
    for point, value in results[-20:]:
        gradient_study.add(point, value, gradient=compute_gradient(point))
    yield (
        "round, gradients",
        prepare_round(
            gradient_study,
            lambda trial: trial.tell(
                coupled_quadratic(trial.params), gradient=compute_gradient(trial.params)
            ),
        ),
        3,
    )


def make_export_path(directory):
    """Return an unused path, because exporting to an existing file also validates that file."""
    return directory / f"out{time.time_ns()}.csv"


def ensure_import_file(directory, results):
    if not (path := directory / f"in{len(results)}.csv").exists():
        rows = [[*results[0][0], "y"], *([*point.values(), value] for point, value in results)]
        path.write_text("".join(",".join(map(str, cells)) + "\n" for cells in rows))
    return path


def iter_cli_actions(target, trial_count, directory):
    def run_command(*arguments):
        return subprocess.check_output([*ASKTELL, "--json", "--target", target, *map(str, arguments)])

    def run_round():
        (trial,) = json.loads(run_command("ask", name))
        run_command("tell", name, trial["id"], coupled_quadratic(trial["params"]))

    results = generate_results(trial_count, PARAMETER_COUNT, trial_count, coupled_quadratic)
    name = f"cli{trial_count}"
    with asktell.connect(target) as client:
        create_study(client, name, results[:1])
    yield "cold start", lambda: run_command("status"), 3
    yield "import CSV", lambda: run_command("import", name, ensure_import_file(directory, results)), 1
    yield "first ask", lambda: run_command("ask", name), 1
    yield "round", run_round, 2
    for query, (point, value) in zip(
        ("recommend", "importances"), generate_results(2, PARAMETER_COUNT, 1, coupled_quadratic), strict=True
    ):
        with asktell.connect(target) as client:
            client.study(name).add(point, value)
        yield query, lambda query=query: run_command(query, name), 1
    for feature, arguments in {
        "best": ["best", name],
        "list all": ["trials", name],
        "export CSV": ["export", name, make_export_path(directory)],
        "batch of 100": ["ask", name, "-n", 100],
    }.items():
        yield feature, lambda arguments=arguments: run_command(*arguments), 1


def iter_optuna_actions(trial_count, directory):
    results = generate_results(trial_count, PARAMETER_COUNT, trial_count, coupled_quadratic)
    url = f"sqlite:///{directory}/peer.db"
    sampler, created_studies = import_optuna().samplers.GPSampler, []
    yield "add all", lambda: created_studies.append(OptunaStudy(url, sampler(), results, str(trial_count))), 1
    study, space = created_studies[0].study, created_studies[0].space

    def run_round(study, objective):
        trial = study.ask(space)
        study.tell(trial, objective(trial.params))

    def load_study():
        return import_optuna().load_study(study_name=str(trial_count), storage=url, sampler=sampler())

    command = [sys.executable, "-c", "from optuna.cli import main; main()", "studies", "--storage", url]
    yield "cold start", lambda: subprocess.run(command, capture_output=True, check=True), 3
    yield "first ask", lambda: run_round(load_study(), coupled_quadratic), 1
    yield "round", lambda: run_round(study, coupled_quadratic), 2
    yield "best", lambda: study.best_trial, 10
    yield "list all", lambda: load_study().trials, 2
    yield "importances", lambda: import_optuna().importance.get_param_importances(study), 1
    yield "export CSV", lambda: load_study().trials_dataframe().to_csv(make_export_path(directory)), 1
    if trial_count <= 200:  # with more trials, each of these takes Optuna many minutes
        yield "batch of 100", lambda: [study.ask(space) for _ in range(100)], 1
        multiobjective_study = import_optuna().create_study(
            storage=url, sampler=sampler(), directions=["minimize"] * 6
        )
        create_trial = import_optuna().trial.create_trial
        multiobjective_study.add_trials(
            create_trial(params=params, distributions=space, values=[*evaluate_objectives(params).values()])
            for params, _ in results
        )
        yield (
            "round, 6 objectives",
            lambda: run_round(multiobjective_study, lambda params: [*evaluate_objectives(params).values()]),
            1,
        )


def iter_optuna_proxy_actions(trial_count, directory):
    """Yield the storage-bound actions on the study of `iter_optuna_actions`, through the gRPC proxy."""
    with start_optuna_proxy(f"sqlite:///{directory}/peer.db") as storage:
        study = import_optuna().load_study(study_name=str(trial_count), storage=storage)
        yield "list all", lambda: study.trials, 1
        yield "best", lambda: study.best_trial, 10


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[70, 700], help="numbers of trials")
    parser.add_argument("--peer-up-to", type=int, default=2_000, help="maximum trial count for Optuna")
    options = parser.parse_args()
    for package in (asktell, asktell_server):  # precompile, as pip does, to exclude compilation time
        compileall.compile_dir(package.__path__[0], quiet=1)
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres = stack.enter_context(Postgres(is_durable=True))
        targets = {"embedded": directory / "embedded.db", "embedded, Postgres": postgres.create_database()}
        for label, database in {
            "gRPC": directory / "grpc.db",
            "gRPC, Postgres": postgres.create_database(),
        }.items():
            targets[label] = stack.enter_context(Server(database)).target
        http_server = stack.enter_context(Server(directory / "http.db", "--http", "127.0.0.1:0"))
        clients = {
            label: stack.enter_context(asktell.connect(target))
            for label, target in (targets | {"HTTP": http_server.target}).items()
        }
        clients["HTTP"].connection._channel = channel = JsonChannel(http_server.urls["http"])
        warm_ups = [iter_sdk_actions(client, 30, directory) for client in clients.values()]
        if min(options.sizes) <= options.peer_up_to:
            warm_ups.append(iter_optuna_actions(30, Path(tempfile.mkdtemp(dir=directory))))
        for feature, action, _ in itertools.chain(*warm_ups):  # only "cold start" includes import time
            if feature != "batch of 100":
                action()
        for trial_count in options.sizes:
            columns = {
                label: iter_sdk_actions(client, trial_count, directory) for label, client in clients.items()
            }
            columns["command, embedded"] = iter_cli_actions(str(targets["embedded"]), trial_count, directory)
            columns["command, gRPC"] = iter_cli_actions(targets["gRPC"], trial_count, directory)
            if trial_count <= options.peer_up_to:
                columns["Optuna"] = iter_optuna_actions(trial_count, directory)
                columns["Optuna, gRPC"] = iter_optuna_proxy_actions(trial_count, directory)
            table = {}
            for label, features in columns.items():
                channel.close()  # the server drops an idle connection
                for feature, action, repeat_count in features:
                    channel.decode_seconds = 0.0
                    table.setdefault(feature, {})[label] = format_milliseconds(
                        measure_seconds(action, repeat_count) - channel.decode_seconds / repeat_count
                    )
            print_header(f"{trial_count:,} trials", *columns)
            for feature, cells in table.items():
                print_row(feature, *(cells.get(label, "") for label in columns))
            print()


if __name__ == "__main__":
    main()
