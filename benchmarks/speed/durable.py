"""Compare the time per round of random search over gRPC on SQLite with Optuna's gRPC proxy on SQLite."""

import tempfile
from functools import partial
from statistics import fmean

import asktell
from benchmarks.speed.common import (
    OptunaStudy,
    create_study,
    format_milliseconds,
    generate_results,
    import_optuna,
    measure_seconds,
    print_header,
    print_row,
    run_round,
    start_optuna_proxy,
)
from tests.harness import Server


def main():
    print_header("parameters", "asktell, ms", "Optuna, ms", "ratio")
    with (
        tempfile.TemporaryDirectory() as directory,
        Server(f"{directory}/asktell.db") as server,
        start_optuna_proxy(f"sqlite:///{directory}/peer.db") as storage,
    ):
        for parameter_count in (2, 4, 10):
            results = generate_results(10, parameter_count, 0)
            study = create_study(
                asktell.connect(server.target), str(parameter_count), results, policy="random"
            )
            steps = (
                partial(run_round, study),
                OptunaStudy(storage, import_optuna().samplers.RandomSampler(), results).run_round,
            )
            blocks = [[measure_seconds(step, 40) for step in steps] for _ in range(6)][1:]
            asktell_seconds, optuna_seconds = map(fmean, zip(*blocks, strict=True))
            print_row(
                parameter_count,
                format_milliseconds(asktell_seconds),
                format_milliseconds(optuna_seconds),
                f"{optuna_seconds / asktell_seconds:.1f}",
            )


if __name__ == "__main__":
    main()
