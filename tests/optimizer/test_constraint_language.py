"""Property test: with random spaces and constraints, Python's own evaluation accepts every suggestion."""

import ast
import math
import operator
import random

import pytest

from asktell import Choice, Float, Int, Ordinal, Pool
from asktell_server.optimizer.blas_threads import limit_blas_threads
from tests.optimizer.driver import Driver

DESCRIPTORS = {"p": {"mass": 1.0}, "q": {"mass": 2.5}, "r": {"mass": -4.0}}
NUMERIC_FACTORIES = [
    lambda **options: Float(0, 1, **options),
    lambda **options: Float(-2, 3, **options),
    lambda **options: Float(1e-3, 10, log=True, **options),
    lambda **options: Float(-0.3, 0.9, step=0.1, **options),
    lambda **options: Int(-1, 2, **options),
    lambda **options: Int(1, 300, log=True, **options),
    lambda **options: Ordinal([0, 0.1, 2, 7], **options),
]
CONDITIONS = [{}] * 4 + [{"kind": ["p"]}, [{"kind": ["q"]}, {"kind": ["r"], "mode": ["p", "q"]}]]
TERM_TEMPLATES = [
    *("({} + {})", "({} - 2 * {})", "{} * {}", "{} / (1 + abs({}))", "({})**2 + sqrt(abs({}))"),
    *("log(1 + abs({})) * exp(-abs({}))", "hypot({}, {})", "min({}, {})", "max({}, 0.5, {})"),
]
COMPARISONS = {ast.Lt: operator.lt, ast.Gt: operator.gt, ast.LtE: operator.le, ast.GtE: operator.ge}
COMPARISONS |= {ast.Eq: operator.eq, ast.NotEq: operator.ne}


class Label(str):
    @property
    def mass(self):
        return DESCRIPTORS[self]["mass"]


def evaluate(text, point):
    """Evaluate `text` as Python, in which numbers that differ only by rounding errors compare equal."""
    variables = {f"x{index}": 0 for index in range(5)} | vars(math)
    variables |= {name: Label(value) if isinstance(value, str) else value for name, value in point.items()}
    variables["count_nonzero"] = lambda *values: sum(value != 0 for value in values)

    def visit(node):
        match node:
            case ast.BoolOp():
                return (all if isinstance(node.op, ast.And) else any)(map(visit, node.values))
            case ast.UnaryOp(op=ast.Not()):
                return not visit(node.operand)
            case ast.Call(func=ast.Name(id="is_active")):
                return node.args[0].id in point
            case ast.Compare(ops=[comparison]) if type(comparison) in COMPARISONS:
                left, right = visit(node.left), visit(node.comparators[0])
                if (
                    not isinstance(left, str)
                    and right
                    and math.isclose(left, right, rel_tol=1e-9, abs_tol=1e-9)
                ):
                    left = right
                return COMPARISONS[type(comparison)](left, right)
        return eval(ast.unparse(node), variables)

    return visit(ast.parse(text, mode="eval").body)


def sample_point(space, rng):
    point = {}
    for name, parameter in space.items():
        if is_active(parameter, point):
            point[name] = (
                parameter.get_value(rng.randrange(parameter.size))
                if parameter.size
                else rng.uniform(parameter.low, parameter.high)
            )
    return point


def is_active(parameter, point):
    conditions = parameter.when if isinstance(parameter.when, list) else [parameter.when]
    return any(all(point[name] in values for name, values in c.items()) for c in conditions)


def generate_term(names, rng, depth):
    if not depth or rng.random() < 0.3:
        return rng.choice([*names, *names, "kind.mass"])
    return rng.choice(TERM_TEMPLATES).format(*(generate_term(names, rng, depth - 1) for _ in range(2)))


def generate_predicate(names, point, rng, depth):
    """Comparisons are with a number near the value at `point`, so that equalities can be satisfied."""
    if depth and rng.random() < 0.6:
        template = rng.choice(["({} or {})", "({} and {})", "not ({} and {})"])
        return template.format(*(generate_predicate(names, point, rng, depth - 1) for _ in range(2)))
    if rng.random() < 0.4:
        count = f"count_nonzero({', '.join(names)}) {rng.choice(['<=', '<=', '==', '>'])} {rng.randint(1, 2)}"
        labels = ["kind == 'p'", "kind != mode", "mode in ['p', 'r']", f"is_active({rng.choice(names)})"]
        return rng.choice([count, count, *labels])
    term, comparison = generate_term(names, rng, 2), rng.choice(["<=", ">=", "<", ">", "=="])
    offset = 0 if comparison == "==" else rng.choice([-0.0123, 0.0123])
    return f"{term} {comparison} {evaluate(term, point) + offset!r}"


@pytest.mark.parametrize("seed", range(12))
def test_suggestions_and_recommendation_satisfy_random_constraints(seed):
    rng = random.Random(seed)
    names, is_pool = [f"x{index}" for index in range(rng.randint(2, 5))], seed % 6 == 5
    space = {"kind": Choice(list("pqr"), descriptors=DESCRIPTORS), "mode": Choice(list("pqr"))}
    space |= {n: rng.choice(NUMERIC_FACTORIES)(when={} if is_pool else rng.choice(CONDITIONS)) for n in names}
    rows = [sample_point(space, rng) for _ in range(60)]
    texts = [generate_predicate(names, rows[0], rng, 2) for _ in range(rng.randint(1, 3))]
    texts = [text if evaluate(text, rows[0]) else f"not ({text})" for text in texts]
    study = Driver(
        Pool(rows, descriptors={"kind": DESCRIPTORS}) if is_pool else space,
        constraints=texts,
        seed=seed,
        policy=rng.choice(["ei", "ei", "random", "thompson"]),
    )
    fixed = dict([rng.choice(list(rows[0].items()))])
    for count, values in [(2, fixed), (4, {}), (1, {}), (1, fixed)]:
        for trial in study.ask(count, values):
            assert trial.params.items() >= values.items()
            study.tell(trial, sum(trial.params.get(name, 0) for name in names) + rng.random())
    points = [trial.params for trial in study.trials]
    if len(points) > 3:
        with limit_blas_threads():
            points.append(study.optimizer.get_queries().recommend({"y": 1.0}, {}, 0.95).params)
    assert points
    for point in points:
        assert [text for text in texts if not evaluate(text, point)] == [], point
        assert list(point) == [name for name, parameter in space.items() if is_active(parameter, point)]
