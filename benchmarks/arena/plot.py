"""Plot the median and quartiles of the best-so-far value for each problem outside the `bbob` family."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.arena.score import load_runs

RECORDED_DIRECTORY = Path(__file__).parent / "recorded"
PEER_STYLES = {
    "optuna_gp": ("Optuna GP", "#d55e00"),
    "optuna_tpe": ("Optuna TPE", "#e69f00"),
    "random": ("random", "#888888"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    parser.add_argument("image", type=Path)
    arguments = parser.parse_args()
    asktell_runs = load_runs(arguments.runs)
    series = [(asktell_runs, "asktell", "#0072b2")]
    series += [
        (load_runs(RECORDED_DIRECTORY / f"{stem}.jsonl"), *style) for stem, style in PEER_STYLES.items()
    ]
    names = sorted({name for name, _ in asktell_runs if not name.startswith("bbob/")})
    figure = Figure(figsize=(12, 2.4 * -(-len(names) // 4)), layout="constrained")
    for index, name in enumerate(names, 1):
        axes = figure.add_subplot(-(-len(names) // 4), 4, index, title=name)
        for runs, label, color in series:
            low, median, high = np.quantile(
                [curve for (problem, _), curve in runs.items() if problem == name], [0.25, 0.5, 0.75], axis=0
            )
            steps = np.arange(1, len(median) + 1)
            axes.plot(steps, median, color=color, label=label)
            axes.fill_between(steps, low, high, color=color, alpha=0.15, linewidth=0)
        if axes.dataLim.y0 > 0 and axes.dataLim.y1 > 10 * axes.dataLim.y0:
            axes.set_yscale("log")
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False
    )
    figure.supxlabel("evaluations")
    figure.supylabel("best true value so far, minus the optimum where it is known")
    figure.savefig(arguments.image, dpi=80)


if __name__ == "__main__":
    main()
