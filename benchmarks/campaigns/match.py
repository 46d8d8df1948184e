"""Measure the evaluation ratio of `match=` against minimizing the absolute or the squared distance.

The error of a result is the largest distance of a matched outcome from its value, in that outcome's unit. A
seed draws the values from the outcomes at a random point, so they are attainable. An error below `TOLERANCE`
counts as a hit. `--record` runs the two baselines with the `asktell` that is first on PYTHONPATH.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np

import asktell
from benchmarks.arena.score import compare_runs

RECORDED_PATH = Path(__file__).parent / "recorded" / "match" / "released.jsonl"
TOLERANCE = 0.002  # in standard deviations of the outcome over the space
BASELINES = {"absolute": lambda d: np.abs(d).sum(), "squared": lambda d: np.square(d).sum()}


def compute_buffer_ph(u):
    """The pH of a phosphate and acetate buffer with added base, from its charge balance."""
    phosphate, acetate, base = 0.02 + 0.08 * u[0], 0.05 * u[1], 0.02 + 0.16 * u[2]
    ph = np.linspace(0, 14, 14_001)
    h = 10.0**-ph
    species = np.cumprod([np.ones_like(h), *(10.0**-pka / h for pka in (2.15, 7.2, 12.35))], axis=0)
    charge = phosphate * (np.arange(4) @ species) / species.sum(axis=0) + acetate / (1 + h * 10**4.76)
    return [np.interp(base, charge + 1e-14 / h - h, ph)]


def compute_borehole_flow(u):
    """Water flow through a borehole (Harper and Gupta 1983)."""
    low = np.array([0.05, 100, 63070, 990, 63.1, 700, 1120, 9855])
    high = np.array([0.15, 50000, 115600, 1110, 116, 820, 1680, 12045])
    rw, r, tu, hu, tl, hl, length, kw = low + u * (high - low)
    log_ratio = np.log(r / rw)
    return [
        2 * np.pi * tu * (hu - hl) / (log_ratio * (1 + 2 * length * tu / (log_ratio * rw**2 * kw) + tu / tl))
    ]


def compute_spring_response(u):
    """The stiffness and the natural frequency of a helical spring."""
    wire, diameter, turns = 2 + 2 * u[0], 20 + 20 * u[1], 5 + 10 * u[2]
    return [79_300 * wire**4 / (8 * diameter**3 * turns), 3.56e5 * wire / (diameter**2 * turns)]


def compute_dye_color(u):
    """The reflectance in three bands of a mixture of four dyes, by the Kubelka-Munk equation."""
    absorption = np.array([[2.0, 0.3, 0.1, 0.6], [0.4, 1.8, 0.2, 0.6], [0.1, 0.5, 2.2, 0.6]]) @ u + 0.05
    return 1 + absorption - np.sqrt(absorption**2 + 2 * absorption)


# name: (outcomes on the unit cube, dimension, budget)
PROBLEMS = {
    "buffer": (compute_buffer_ph, 3, 30),
    "borehole": (compute_borehole_flow, 8, 30),
    "spring": (compute_spring_response, 3, 40),
    "color": (compute_dye_color, 4, 40),
}


def run_study(problem: str, seed: int, baseline: str | None = None) -> list[float]:
    """Return the smallest error after each evaluation."""
    compute_outcomes, dimension, budget = PROBLEMS[problem]
    units = np.std([compute_outcomes(u) for u in np.random.default_rng(0).random((200, dimension))], axis=0)
    values = np.array(compute_outcomes(np.random.default_rng([seed, 11]).uniform(0.1, 0.9, dimension)))
    names, errors = [f"y{index}" for index in range(len(values))], []
    goal = {"minimize": "distance"} if baseline else {"match": dict(zip(names, values, strict=True))}
    space = {f"x{index}": asktell.Float(0, 1) for index in range(dimension)}
    with tempfile.TemporaryDirectory() as directory, asktell.connect(f"{directory}/studies.db") as client:
        study = client.study("match", space=space, seed=seed, **goal)
        while len(errors) < budget and min(errors, default=np.inf) > TOLERANCE:
            trial = study.ask()
            outcomes = np.array(compute_outcomes(np.array([trial.params[name] for name in space])))
            distances = (outcomes - values) / units
            trial.tell(
                BASELINES[baseline](distances) if baseline else dict(zip(names, outcomes, strict=True))
            )
            errors.append(max(float(np.abs(distances).max()), TOLERANCE))
    return np.minimum.accumulate(errors + errors[-1:] * (budget - len(errors))).tolist()


def count_evaluations(curve: np.ndarray) -> int:
    """Return the evaluations until the first hit, or the budget."""
    return min(int((curve > TOLERANCE).sum()) + 1, len(curve))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--record", action="store_true")
    arguments = parser.parse_args()
    keys = [(problem, seed) for problem in PROBLEMS for seed in range(arguments.seeds)]
    if arguments.record:
        rows = [
            {
                "baseline": name,
                "problem": key[0],
                "seed": key[1],
                "curve": np.round(run_study(*key, name), 6).tolist(),
            }
            for name in BASELINES
            for key in keys
        ]
        RECORDED_PATH.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        return
    runs = {key: np.array(run_study(*key)) for key in keys}
    rows = list(map(json.loads, RECORDED_PATH.read_text().splitlines()))
    for name in BASELINES:
        peer_runs = {(r["problem"], r["seed"]): np.array(r["curve"]) for r in rows if r["baseline"] == name}
        for problem, score in compare_runs(runs, peer_runs, by_problem=True).items():
            own_count, peer_count = (
                np.median([count_evaluations(curves[key]) for key in keys if problem in (key[0], "all")])
                for curves in (runs, peer_runs)
            )
            ratio = f"{score.ratio:.2f}±{score.ratio * score.error:.2f}"
            print(
                f"{name:9}{problem:9} ratio {ratio}, median evaluations {own_count:g} against {peer_count:g}"
            )


if __name__ == "__main__":
    main()
