"""Compare the time of ask, tell and refit over gRPC on SQLite with Optuna's GPSampler on SQLite."""

import argparse
import tempfile
from functools import partial
from operator import truediv
from statistics import fmean, geometric_mean, stdev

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
)
from tests.harness import Server

DEFAULT_SIZES = ["25x4", "100x6", "300x10", "100x50", "1000x10"]
WARM_UP_ROUND_COUNT, TIMED_ROUND_COUNT = 2, 16


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=DEFAULT_SIZES, help="trials x parameters")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    print_header("trials × parameters", "asktell, ms", "Optuna, ms", "ratio ± standard error")
    ratios = []
    with tempfile.TemporaryDirectory() as directory, Server(f"{directory}/asktell.db") as server:
        client = asktell.connect(server.target)
        for size in options.sizes:
            trial_count, parameter_count = map(int, size.split("x"))
            asktell_seconds, optuna_seconds = [], []
            for seed in range(options.seeds):
                # The timed rounds are centered on trial_count.
                results = generate_results(
                    trial_count - WARM_UP_ROUND_COUNT - TIMED_ROUND_COUNT // 2, parameter_count, seed
                )
                asktell_step = partial(run_round, create_study(client, f"{size}-{seed}", results))
                optuna_study = OptunaStudy(
                    f"sqlite:///{directory}/{size}-{seed}.db",
                    import_optuna().samplers.GPSampler(seed=seed),
                    results,
                )
                for step, durations in (
                    (asktell_step, asktell_seconds),
                    (optuna_study.run_round, optuna_seconds),
                ):
                    measure_seconds(step, WARM_UP_ROUND_COUNT)
                    round_count = TIMED_ROUND_COUNT if trial_count < 1000 or step is asktell_step else 3
                    durations.append(measure_seconds(step, round_count))
            seed_ratios = list(map(truediv, optuna_seconds, asktell_seconds, strict=True))
            ratios.append(fmean(optuna_seconds) / fmean(asktell_seconds))
            error = stdev(seed_ratios) / len(seed_ratios) ** 0.5 if len(seed_ratios) > 1 else float("nan")
            print_row(
                size.replace("x", " × "),
                format_milliseconds(fmean(asktell_seconds)),
                format_milliseconds(fmean(optuna_seconds)),
                f"{ratios[-1]:.1f} ± {error:.1f}",
            )
    print_row("geometric mean", "", "", f"{geometric_mean(ratios):.1f}")


if __name__ == "__main__":
    main()
