"""Property test: with random spaces and features, every suggestion is valid, unique and reproducible."""

import math

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from asktell import GP
from asktell.domain.parameters import Choice, Float, Int, Ordinal
from asktell.domain.space import Pool
from tests.optimizer.driver import Driver

PARAMETER_FACTORIES = [
    lambda **options: Float(-2, 3, **options),
    lambda **options: Float(1e-3, 10, log=True, **options),
    lambda **options: Float(0.1, 1.05, step=0.1, **options),
    lambda **options: Float(1000, 1000.5, **options),
    lambda **options: Int(-1, 2, **options),
    lambda **options: Int(1, 300, log=True, **options),
    lambda **options: Int(5, 240, step=5, **options),
    lambda **options: Ordinal([0.05, 0.1, 2, 7], **options),
    lambda **options: Ordinal(["low", "mid", "high"], **options),
    lambda **options: Choice(["a", None, 3], **options),
    lambda **options: Choice(["only"], **options),
]
biased_booleans = st.sampled_from([False, False, True])


def sample_point(space, rng):
    point = {}
    for name, parameter in space.items():
        if parameter.is_active(point):
            point[name] = (
                parameter.get_value(rng.integers(parameter.size))
                if parameter.size
                else float(rng.uniform(parameter.low, parameter.high))
            )
    return point


@st.composite
def draw_space(draw, rng):
    space = {}
    for i in range(draw(st.integers(1, 5))):
        options = {}
        parents = [name for name, parameter in space.items() if parameter.size and parameter.size < 20]
        if parents and draw(biased_booleans):
            parent = draw(st.sampled_from(parents))
            options["when"] = {parent: [space[parent].get_value(j) for j in range(0, space[parent].size, 2)]}
        elif i and draw(st.integers(0, 7)) == 7:
            options["context"] = True
        space[f"p{i}"] = draw(st.sampled_from(PARAMETER_FACTORIES))(**options).validate("space")
    if not any(parameter.when for parameter in space.values()) and draw(st.integers(0, 4)) == 4:
        return Pool(
            [{"label": f"row {i}"} | sample_point(space, rng) for i in range(draw(st.integers(2, 40)))]
        )
    return space


@st.composite
def draw_study_case(draw):
    """Return study settings, a feasible point, two sets of fixed values and a random generator."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    space = draw(draw_space(rng))
    is_pool = isinstance(space, Pool)
    feasible_point = dict(zip(space, space.rows[0], strict=True)) if is_pool else sample_point(space, rng)
    numeric_names = [name for name, parameter in space.items() if parameter.is_numeric]
    constraints = []
    for _ in range(draw(st.integers(0, 2)) if numeric_names else 0):
        names = draw(st.lists(st.sampled_from(numeric_names), min_size=1, unique=True))
        weights = {name: draw(st.sampled_from([1, -1, 2, 0.5])) for name in names}
        total = sum(weight * feasible_point.get(name, 0) for name, weight in weights.items())
        comparison = draw(st.sampled_from([f"<= {total + 0.1}", f">= {total - 0.1}", f"== {total}"]))
        constraints.append(" + ".join(f"{weight} * {name}" for name, weight in weights.items()) + comparison)
    if draw(biased_booleans):
        constraints.append(draw(st.sampled_from(["g <= 0", "-0.3 <= g <= 0.4", "g >= 5", "y0 <= 0.5"])))
    objectives = [f"y{i}" for i in range(draw(st.sampled_from([1, 1, 1, 2, 3, 6])))]
    study_settings = {
        "minimize": objectives[:2],
        "maximize": objectives[2:],
        "outcomes": "g",
        "constraints": constraints,
    }
    study_settings |= {
        "space": space,
        "seed": int(rng.integers(99)),
        "replicates": draw(st.sampled_from([1, 1, 2])),
    }
    study_settings["policy"] = draw(st.sampled_from(["ei"] * 5 + ["random", "global_ei"]))
    study_settings["model"] = draw(
        st.sampled_from([GP()] * 3 + [GP(noise=0.1), GP(joint=True), GP(kernel="matern32")])
    )
    if len(objectives) > 1 and draw(biased_booleans):
        study_settings["thresholds"] = {"y0": draw(st.sampled_from([0.2, -30.0]))}
    if draw(biased_booleans):
        study_settings["guess"] = dict(list(sample_point(space, rng).items())[:2])
    if draw(biased_booleans):
        study_settings["related"] = [
            (sample_point(space, rng), rng.random()) for _ in range(draw(st.integers(1, 6)))
        ]
    fixed_names = draw(st.sets(st.sampled_from(list(feasible_point)), max_size=2))
    context = {name: value for name, value in feasible_point.items() if space[name].context}
    fixed = context | {name: feasible_point[name] for name in sorted(fixed_names)}
    return study_settings, feasible_point, [context, fixed], rng


@settings(
    max_examples=40, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
@given(draw_study_case())
def test_suggestions_are_valid_for_all_feature_combinations(case):
    study_settings, feasible_point, fixed_value_sets, rng = case
    study = Driver(**study_settings)
    definition = study.definition
    for _ in range(7):
        fixed, count = fixed_value_sets[rng.integers(2)], int(rng.integers(1, 4))
        trials = study.ask(count, fixed)
        if len(trials) < count:
            assert any(is_close_point(trial.params, feasible_point, definition) for trial in study.trials)
        for trial in trials:
            assert definition.can_suggest(trial.params)
            assert list(trial.params) == [name for name in definition.space if name in trial.params]
            assert trial.params.items() >= fixed.items()
            replicates = [other for other in study.trials if other.params == trial.params]
            assert len(replicates) <= definition.replicates
            assert all(other.state != "failed" for other in replicates)
        for trial in trials:
            state = rng.choice(["completed"] * 6 + ["running", "failed", "cancelled", "stopped"])
            values = {name: float(rng.normal()) for name in definition.outcome_names}
            values["g"] = rng.choice([values["g"]] * 8 + [math.inf, math.nan])
            study.tell(trial, values if state in ("completed", "stopped") else None, str(state))
    proposal = study.optimizer.suggest(fixed_value_sets, 7, study.state)
    study.restart()
    assert study.optimizer.suggest(fixed_value_sets, 7, study.state) == proposal


def is_close_point(params, feasible_point, definition):
    """Compare with a tolerance, because an equality constraint determines a float only up to rounding."""
    return params.keys() == feasible_point.keys() and all(
        math.isclose(value, feasible_point[name], abs_tol=1e-6)
        if definition.space[name].is_numeric
        else value == feasible_point[name]
        for name, value in params.items()
    )
