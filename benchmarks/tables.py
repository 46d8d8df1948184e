"""Time table import and export on SQLite, and the closest equivalents in Optuna.

    python -m benchmarks.tables [--rows 10000 100000] [--formats csv xlsx]

Optuna has no table import, so it receives trial objects through `add_trials` and exports with
`trials_dataframe`. It inserts trials one at a time, so it runs only up to --optuna-rows.
"""

import argparse
import csv
import random
import tempfile
import time
from pathlib import Path

import asktell

FLOAT_PARAMETERS = ["a", "b", "c", "d"]
SOLVENTS = ["DMF", "toluene", "water"]
SPACE = {name: asktell.Float(0, 1) for name in FLOAT_PARAMETERS} | {"solvent": asktell.Choice(SOLVENTS)}


def generate_results(row_count):
    rng = random.Random(0)
    return [
        ({name: rng.random() for name in FLOAT_PARAMETERS} | {"solvent": rng.choice(SOLVENTS)}, rng.random())
        for _ in range(row_count)
    ]


def measure_seconds(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def measure_asktell(directory, rows, formats):
    """Yield (format, import seconds, repeated import seconds, export seconds) for each of `formats`."""
    with (directory / "seed.csv").open("w", newline="") as file:
        csv.writer(file).writerows([[*SPACE, "yield"], *([*params.values(), y] for params, y in rows)])
    with asktell.connect(directory / "source.db") as client:
        source = client.study("tables", space=SPACE, maximize="yield")
        source.import_table(directory / "seed.csv")
        for file_format in formats:
            path = directory / f"all.{file_format}"
            export_seconds = measure_seconds(source.export_table, path)
            with asktell.connect(directory / f"{file_format}.db") as destination_client:
                study = destination_client.study("tables", space=SPACE, maximize="yield")
                import_seconds = measure_seconds(study.import_table, path)
                reimport_seconds = measure_seconds(study.import_table, path)
                assert study.status().counts["completed"] == len(rows)
            yield file_format, import_seconds, reimport_seconds, export_seconds


def measure_optuna(directory, rows):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    distributions = {name: optuna.distributions.FloatDistribution(0, 1) for name in FLOAT_PARAMETERS}
    distributions["solvent"] = optuna.distributions.CategoricalDistribution(SOLVENTS)
    trials = [optuna.create_trial(params=params, distributions=distributions, value=y) for params, y in rows]
    storage = f"sqlite:///{directory}/optuna.db"
    import_seconds = measure_seconds(
        optuna.create_study(storage=storage, study_name="tables").add_trials, trials
    )
    study = optuna.load_study(storage=storage, study_name="tables")
    return import_seconds, measure_seconds(lambda: study.trials_dataframe().to_csv(directory / "optuna.csv"))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--formats", nargs="+", default=["csv", "xlsx", "jsonl"])
    parser.add_argument("--optuna-rows", type=int, default=10_000)
    options = parser.parse_args()
    print("| rows | format | import | import again | export |\n| --- | --- | --- | --- | --- |")
    for row_count in options.rows:
        rows = generate_results(row_count)
        with tempfile.TemporaryDirectory() as directory:
            for file_format, *durations in measure_asktell(Path(directory), rows, options.formats):
                cells = " | ".join(f"{seconds:.2f} s" for seconds in durations)
                print(f"| {row_count:,} | {file_format} | {cells} |", flush=True)
            if row_count <= options.optuna_rows:
                import_seconds, export_seconds = measure_optuna(Path(directory), rows)
                print(
                    f"| {row_count:,} | Optuna, csv | {import_seconds:.2f} s | | {export_seconds:.2f} s |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
