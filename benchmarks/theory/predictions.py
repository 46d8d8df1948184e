"""The error of `predict` on measured rows that the study was not given, as a ratio to scikit-learn's GP.

The last column of each table is the outcome. Training rows are drawn uniformly ("random"), or with a
preference for high values, as a campaign leaves them ("campaign"). A ratio below 1 means that asktell
predicts better.
"""

import itertools
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

import asktell
from benchmarks.arena.problems import DATA_DIRECTORY
from benchmarks.theory.common import open_temporary_study, parse_seeds

TABLE_PATHS = {name: f"{name}.csv" for name in ("crossed_barrel", "p3ht", "perovskite", "cofs")}
TABLE_PATHS |= {name: f"screens/{name}/results.csv" for name in ("arylation", "suzuki", "redoxmers")}
TRAINING_SIZES = (15, 40, 100)
MAX_TEST_SIZE = 300


def load_tables() -> dict[str, pd.DataFrame]:
    tables = {name: pd.read_csv(DATA_DIRECTORY / path) for name, path in TABLE_PATHS.items()}
    tables["cofs"] = tables["cofs"].drop(columns="low_fidelity")
    return tables | {"diabetes": load_diabetes(as_frame=True).frame}


def iter_splits(table: pd.DataFrame, seeds: range) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
    for sampling, size, seed in itertools.product(("random", "campaign"), TRAINING_SIZES, seeds):
        weights = table.iloc[:, -1].rank(pct=True) ** (3 if sampling == "campaign" else 0)
        rows = np.random.default_rng(seed).choice(len(table), size, replace=False, p=weights / weights.sum())
        test = table.drop(table.index[rows]).sample(frac=1, random_state=seed).head(MAX_TEST_SIZE)
        yield sampling, table.iloc[rows], test


def infer_space(table: pd.DataFrame) -> dict:
    return {
        name: asktell.Float(column.min(), column.max())
        if pd.api.types.is_numeric_dtype(column)
        else asktell.Choice(sorted(set(column)))
        for name, column in table.iloc[:, :-1].items()
    }


def predict_with_asktell(table: pd.DataFrame, train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    with open_temporary_study(space=infer_space(table), maximize="outcome", seed=0) as study:
        study.add_many(zip(train.iloc[:, :-1].to_dict("records"), train.iloc[:, -1].tolist(), strict=True))
        return np.array([prediction.mean for prediction in study.predict(test.iloc[:, :-1])])


def predict_with_scikit_learn(table: pd.DataFrame, train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    features = pd.get_dummies(table.iloc[:, :-1]).astype(float)
    features = (features - features.min()) / (features.max() - features.min())
    matern = kernels.Matern(np.ones(features.shape[1]), (0.1, 10), nu=2.5)
    kernel = kernels.ConstantKernel(1, (0.1, 10)) * matern + kernels.WhiteKernel(0.1, (1e-4, 1))
    model = GaussianProcessRegressor(kernel, normalize_y=True).fit(
        features.loc[train.index], train.iloc[:, -1]
    )
    return model.predict(features.loc[test.index])


def main() -> None:
    seeds, rows = parse_seeds(__doc__, 3), []
    warnings.filterwarnings("ignore")
    for name, table in load_tables().items():
        for sampling, train, test in iter_splits(table, seeds):
            ours, baseline = (
                np.linalg.norm(predict(table, train, test) - test.iloc[:, -1])
                for predict in (predict_with_asktell, predict_with_scikit_learn)
            )
            rows.append((name, sampling, len(train), np.log(ours / baseline)))
    results = pd.DataFrame(rows, columns=["table", "sampling", "size", "log_ratio"])
    print(np.exp(results.pivot_table("log_ratio", "table", ["sampling", "size"])).round(2))
    print(
        f"geometric mean {np.exp(results.log_ratio.mean()):.2f}; worst {np.exp(results.log_ratio.max()):.2f}"
    )


if __name__ == "__main__":
    main()
