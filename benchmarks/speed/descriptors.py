"""The CPU time of a round (ask and tell) on SQLite, with and without descriptors and related studies."""

import tempfile
import time

import numpy as np
import pandas as pd

import asktell

RESULT_COUNT, ROUND_COUNT = 50, 12
CASES = [(50, 0, 0), (50, 500, 0), (50, 500, 10), (2000, 0, 0), (2000, 500, 0)]
"""Labels, descriptor columns and related studies."""


def measure_case(client, label_count, column_count, related_count):
    """Return the seconds until the first result, and the median seconds of a round."""
    rng, name = np.random.default_rng(0), f"{label_count} {column_count} {related_count}"
    latent = rng.standard_normal((label_count, 4))
    table = pd.DataFrame(latent @ rng.standard_normal((4, column_count))) if column_count else None
    space = {f"x{i}": asktell.Float(0, 1) for i in range(4)}
    plain_space = space | {"ligand": asktell.Choice(range(label_count))}

    def evaluate(params):
        return sum((params[key] - 0.3) ** 2 for key in space) + 0.1 * latent[params["ligand"], 0]

    def add_results(study):
        points = [
            {key: rng.random() for key in space} | {"ligand": rng.integers(label_count)}
            for _ in range(RESULT_COUNT)
        ]
        study.add_many([(params, evaluate(params)) for params in points])
        return study

    related = [
        add_results(client.study(f"{name} {i}", plain_space, minimize="y")) for i in range(related_count)
    ]
    times = [time.process_time()]
    ligand = asktell.Choice(range(label_count), descriptors=table)
    study = add_results(
        client.study(name, space | {"ligand": ligand}, minimize="y", seed=0, related=related or None)
    )
    for _ in range(ROUND_COUNT + 1):
        trial = study.ask()
        trial.tell(evaluate(trial.params))
        times.append(time.process_time())
    return times[1] - times[0], np.median(np.diff(times[1:]))


def main():
    print("| labels | columns | related studies | creation and first round | round |\n" + "| --- " * 5 + "|")
    with tempfile.TemporaryDirectory() as directory, asktell.connect(f"{directory}/speed.db") as client:
        measure_case(client, 5, 5, 0)  # loads the libraries
        for case in CASES:
            cells = [
                *map(str, case),
                *(f"{1000 * seconds:.0f} ms" for seconds in measure_case(client, *case)),
            ]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
