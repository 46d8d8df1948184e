"""What does each part of the default method contribute to the evaluation ratio against GPSampler?

Every run draws a problem and applies each variant with some probability. A regression of the log ratio on the
variants, with an intercept per problem and seed, then estimates all effects from the same runs.

    python -m benchmarks.arena.ablation runs.jsonl --runs 6000
    python -m benchmarks.arena.ablation runs.jsonl --variant search_gp.lengthscale=0.6
"""

import argparse
import ast
import json
import math
import re
import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from asktell.domain.definition import Definition
from asktell.domain.records import Observation
from asktell_server.optimizer.config import OptimizerConfig
from asktell_server.optimizer.optimizer import Optimizer
from benchmarks.arena import problems, score
from benchmarks.arena.optimizers import convert_space

PEER_RUNS = Path(__file__).parent / "recorded" / "optuna_gp.jsonl"
TELL_NOISE = "true noise told"
VARIANTS: dict[str, dict[str, Any]] = {
    "no pessimistic mean": {"search_gp.mean_quantile": 0.5},
    "no quadratic trend": {"search_gp.curvature_sd": 0.0, "search_gp.shared_curvature_sd": 0.0},
    "no warp of bad results": {"search_gp.bad_tail_offsets": ()},
    "no warp of good results": {"search_gp.good_tail_offsets": ()},
    "no winsorization": {"search_gp.outlier_threshold": math.inf},
    "no exploration schedule": {"exploration_scale": 1.0, "exploration_decay": 0.0},
    "no noise margin": {"noise_margin": 0.0},
    "no boundary penalty": {"boundary_penalty": 0.0},
    "no trust region": {"max_penalty": 1e-9},
    "no search along axes": {"phases": ("local_ei", "ei")},
    "no restarts": {"restart_stall_length": 0},
    TELL_NOISE: {},
}


def override(config: Any, path: str, value: Any) -> Any:
    """Return `config` with the field at the dotted `path` replaced."""
    name, _, rest = path.partition(".")
    return replace(config, **{name: override(getattr(config, name), rest, value) if rest else value})


def compute_log_ratio(
    problem: problems.Problem,
    config: OptimizerConfig,
    tells_noise: bool,
    peer: np.ndarray,
    rng: np.random.Generator,
) -> float:
    """Run until the budget is spent or the peer's final value is beaten, after which the ratio is fixed."""
    definition = Definition.create(
        space=convert_space(problem.space), minimize="y", seed=int(rng.integers(2**32))
    )
    optimizer, state, regrets = Optimizer(definition, config), b"", []
    for number in range(problem.budget):
        ((params, source),), state, _ = optimizer.suggest([{}], number, state)
        value = problem.objective(params)
        values = {"y": float(value + problem.noise * rng.standard_normal())}
        trial = Observation(id=number + 1, state="completed", params=params, values=values, source=source)
        trial.noise = {"y": problem.noise} if tells_noise else {}
        optimizer.history.observe([trial])
        regrets.append(value - (problem.optimum or 0.0))
        if regrets[-1] < peer[-1] - 0.011 * abs(peer[-1]):
            break
    curve = np.minimum.accumulate(np.pad(regrets, (0, problem.budget - len(regrets)), "edge"))
    return float(score.compare_curves(curve, peer)[0])


def print_effects(runs: list[dict[str, Any]]) -> None:
    names = sorted({name for run in runs for name in run["variants"]})
    design = np.array([[name in run["variants"] for name in names] for run in runs], dtype=float)
    log_ratios = np.array([run["log_ratio"] for run in runs])
    mean_design, mean_log_ratio = design.mean(axis=0), log_ratios.mean()
    groups = np.unique([f"{run['problem']} {run['seed']}" for run in runs], return_inverse=True)[1]
    for group in range(groups.max() + 1):
        design[groups == group] -= design[groups == group].mean(axis=0)
        log_ratios[groups == group] -= log_ratios[groups == group].mean()
    effects = np.linalg.lstsq(design, log_ratios)[0]
    variance = np.sum((log_ratios - design @ effects) ** 2) / (len(runs) - groups.max() - 1 - len(names))
    errors = np.sqrt(variance * np.linalg.pinv(design.T @ design).diagonal())
    print(
        f"{len(runs)} runs; ratio without any variant {math.exp(mean_log_ratio - mean_design @ effects):.2f}"
    )
    for effect, error, name in sorted(zip(effects, errors, names, strict=True)):
        print(f"{name:55}{math.expm1(effect):+7.1%} ± {error:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("output", type=Path, help="runs are appended to this file")
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument(
        "--variant", action="append", metavar="FIELD=VALUE", help="replaces the standard variants"
    )
    parser.add_argument("--probability", type=float, default=0.25, help="of each variant in a run")
    parser.add_argument("--only", default="", help="regular expression on family/name")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore")
    assignments = [text.split("=") for text in arguments.variant or ()]
    variants = {f"{path}={value}": {path: ast.literal_eval(value)} for path, value in assignments} or VARIANTS
    suite, peer_runs, rng = (
        dict(problems.iter_problems()),
        score.load_runs(PEER_RUNS),
        np.random.default_rng(arguments.seed),
    )
    keys = [key for key in peer_runs if re.search(arguments.only, key[0])]
    family_sizes = Counter(name.split("/")[0] for name, _ in keys)
    weights = [1 / family_sizes[name.split("/")[0]] / len(family_sizes) for name, _ in keys]
    with arguments.output.open("a", buffering=1) as output:
        for index in rng.choice(len(keys), arguments.runs, p=weights):
            (name, seed), config = keys[index], OptimizerConfig()
            chosen = [variant for variant in variants if rng.random() < arguments.probability]
            for path, value in (*variants[variant].items() for variant in chosen):
                config = override(config, path, value)
            log_ratio = compute_log_ratio(
                suite[name](seed), config, TELL_NOISE in chosen, peer_runs[name, seed], rng
            )
            print(
                json.dumps({"problem": name, "seed": seed, "variants": chosen, "log_ratio": log_ratio}),
                file=output,
            )
    print_effects(list(map(json.loads, arguments.output.read_text().splitlines())))


if __name__ == "__main__":
    main()
