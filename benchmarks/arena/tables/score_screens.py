"""Score every run of a screen against every run of each peer.

A screen's seed only relabels it, so runs need no pairing, and all of ours count although the peers have
few seeds. The standard error includes the sampling of both sides.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.arena.score import Runs, compare_curves, load_runs


def compute_log_ratio(runs: Runs, peer_runs: Runs, problem: str) -> tuple[float, float]:
    """Return the mean log evaluation ratio on `problem`, and its variance."""
    ours, theirs = (
        [curve for (name, _), curve in side.items() if name == problem] for side in (runs, peer_runs)
    )
    ratios = np.array([[compare_curves(curve, peer)[0] for peer in theirs] for curve in ours])
    return ratios.mean(), sum(means.var(ddof=1) / len(means) for means in (ratios.mean(0), ratios.mean(1)))


def format_ratio(log_ratio: float, variance: float) -> str:
    return f"{np.exp(log_ratio):.2f} ± {np.exp(log_ratio) * np.sqrt(variance):.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    parser.add_argument("peers", type=Path, nargs="+")
    arguments = parser.parse_args()
    runs = load_runs(arguments.runs)
    for path in arguments.peers:
        peer_runs = load_runs(path)
        names = {name for name, _ in runs if name.startswith("screens/")} & {name for name, _ in peer_runs}
        scores = {name: compute_log_ratio(runs, peer_runs, name) for name in sorted(names)}
        if scores:
            log_ratio, variance = np.mean(list(scores.values()), axis=0)
            cells = [
                f"{name.removeprefix('screens/')} {format_ratio(*score)}" for name, score in scores.items()
            ]
            print(f"{path.stem:17}all {format_ratio(log_ratio, variance / len(scores))}", *cells, sep=" | ")


if __name__ == "__main__":
    main()
