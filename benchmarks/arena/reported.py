"""Print the median true regret of the best evaluated, best observed and recommended point under noise."""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import numpy as np


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    regrets = defaultdict(list)
    for run in map(json.loads, parser.parse_args().runs.read_text().splitlines()):
        if "luckiest" in run:
            regrets[run["problem"]].append((run["best"][-1], run["luckiest"], run.get("recommended", np.nan)))
    for name, rows in sorted(regrets.items()):
        best_evaluated, best_observed, recommended = np.median(rows, axis=0)
        print(
            f"{name:18} best evaluated {best_evaluated:<8.3g} "
            f"best observed {best_observed:<8.3g} recommended {recommended:.3g}"
        )


if __name__ == "__main__":
    main()
