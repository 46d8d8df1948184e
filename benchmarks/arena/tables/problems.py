"""The table problems. Every problem is minimized, and the seed selects its instance."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.arena.problems import DATA_DIRECTORY, Params, Space

SOURCE_TASK_COUNT = 4
SOURCE_RESULT_COUNT = 40
EPOCH_COUNT = 50


@dataclass(frozen=True)
class TableProblem:
    space: Space
    evaluate: Callable[[Params], float]
    optimum: float
    budget: int
    batch_size: int
    descriptors: dict[str, pd.DataFrame]  # by parameter, one row for each label
    related: list[list[tuple[Params, float]]] = field(default_factory=list)  # one list for each source task


@dataclass(frozen=True)
class CurveProblem:
    space: Space
    get_curve: Callable[[Params], np.ndarray]  # validation loss after epochs 1 to EPOCH_COUNT
    budget: int = 20 * EPOCH_COUNT  # in epochs


@cache
def read_screen(directory: Path) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    tables = [pd.read_csv(path, index_col=0) for path in sorted(directory.glob("descriptors_*.csv"))]
    return pd.read_csv(directory / "results.csv"), {table.index.name: table for table in tables}


def shuffle_labels(directory: Path, rng: np.random.Generator) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """Relabel each categorical column at random, so that the order of its labels carries no information."""
    results, descriptors = read_screen(directory)
    results, descriptors = results.copy(), dict(descriptors)
    for name in results.columns[:-1]:
        if not pd.api.types.is_numeric_dtype(results[name]):
            values = results[name].unique()
            labels = dict(
                zip(values, (f"v{index:03}" for index in rng.permutation(len(values))), strict=True)
            )
            results[name] = results[name].map(labels)
            if name in descriptors:
                descriptors[name] = descriptors[name].rename(index=labels).sort_index()
    return results, descriptors


def list_results(results: pd.DataFrame) -> list[tuple[Params, float]]:
    return list(zip(results.iloc[:, :-1].to_dict("records"), (-results.iloc[:, -1]).tolist(), strict=True))


def build_problem(
    results: pd.DataFrame, space_table: pd.DataFrame, descriptors: dict, **options
) -> TableProblem:
    """The last column of `results` is maximized. A combination with no row gets the worst value."""
    space: Space = {}
    for name in results.columns[:-1]:
        is_numeric = pd.api.types.is_numeric_dtype(results[name])
        values = sorted(space_table[name].unique().tolist())
        space[name] = ("ordinal", [float(value) for value in values]) if is_numeric else ("choice", values)
    losses = {tuple(row[:-1]): -row[-1] for row in results.itertuples(index=False)}
    worst_loss = max(losses.values())
    return TableProblem(
        space,
        lambda params: losses.get(tuple(params[name] for name in space), worst_loss),
        min(losses.values()),
        descriptors={name: table for name, table in descriptors.items() if name in space},
        **options,
    )


def create_screen(directory: Path, seed: int) -> TableProblem:
    """Ten batches of five experiments, the protocol of Shields et al. (2021)."""
    results, descriptors = shuffle_labels(directory, np.random.default_rng(seed))
    return build_problem(results, results, descriptors, budget=50, batch_size=5)


def create_transfer(
    directory: Path, task_columns: list[str], seed: int, *, misleading: bool = False
) -> TableProblem:
    """One task is the target. Random results of up to four others are given, negated if `misleading`."""
    rng = np.random.default_rng(seed)
    results, descriptors = shuffle_labels(directory, rng)
    tasks = [rows.drop(columns=task_columns) for _, rows in results.groupby(task_columns)]
    target, *sources = (tasks[index] for index in rng.permutation(len(tasks))[: SOURCE_TASK_COUNT + 1])
    sign = -1 if misleading else 1
    related = [
        [
            (params, sign * loss)
            for params, loss in list_results(source.sample(SOURCE_RESULT_COUNT, random_state=rng))
        ]
        for source in sources
    ]
    return build_problem(target, results, descriptors, budget=20, batch_size=2, related=related)


CURVE_SPACE: Space = {
    "learning_rate": ("log", 1e-8, 10.0),
    "one_minus_beta1": ("log", 1e-4, 1.0),
    "one_minus_beta2": ("log", 1e-6, 1.0),
    "epsilon": ("log", 1e-10, 1e3),
    "l1": ("log", 1e-8, 10.0),
    "l2": ("log", 1e-8, 10.0),
    "linear_decay": ("log", 1e-7, 1e-4),
    "exponential_decay": ("log", 1e-6, 1e-3),
}


@cache
def fit_curve_emulator(path: Path) -> Callable[[Params], np.ndarray]:
    """A tree ensemble on 1,000 recorded runs. A diverged loss, or one above 1, counts as 1."""
    from sklearn.ensemble import ExtraTreesRegressor

    table = pd.read_csv(path)
    table["one_minus_beta1"], table["one_minus_beta2"] = 1 - table["beta1"], 1 - table["beta2"]
    inputs = np.log(table[list(CURVE_SPACE)].clip(lower=1e-12).to_numpy())
    curves = table.filter(like="loss").fillna(1.0).clip(upper=1.0).to_numpy()
    model = ExtraTreesRegressor(20, min_samples_leaf=2, random_state=0).fit(inputs, curves)
    return lambda params: model.predict(np.log([[params[name] for name in CURVE_SPACE]]))[0]


def create_curves(path: Path, seed: int) -> CurveProblem:
    """The seed narrows each range by up to a fifth at either end, which moves the center."""
    cuts = np.random.default_rng(seed).uniform(0, 0.2, (len(CURVE_SPACE), 2))
    space = {
        name: ("log", float(low * (high / low) ** low_cut), float(high * (low / high) ** high_cut))
        for (name, (_, low, high)), (low_cut, high_cut) in zip(CURVE_SPACE.items(), cuts, strict=True)
    }
    return CurveProblem(space, fit_curve_emulator(path))


def iter_problems() -> Iterator[tuple[str, Callable[[int], TableProblem | CurveProblem]]]:
    for name in ("arylation", "suzuki", "amination", "perovskites", "redoxmers"):
        yield f"screens/{name}", partial(create_screen, DATA_DIRECTORY / "screens" / name)
    for name, task_columns in {
        "amination": ["aryl_halide"],
        "suzuki": ["electrophile", "nucleophile"],
        "arylation": ["solvent"],
    }.items():
        yield f"transfer/{name}", partial(create_transfer, DATA_DIRECTORY / "screens" / name, task_columns)
        yield (
            f"misleading/{name}",
            partial(create_transfer, DATA_DIRECTORY / "screens" / name, task_columns, misleading=True),
        )
    for path in sorted(DATA_DIRECTORY.glob("curves/*.csv")):
        yield f"curves/{path.stem}", partial(create_curves, path)
