"""Compare the enumeration of a finite space with a brute-force search."""

import itertools

import numpy as np
import pytest

from asktell import Choice, Float, Int, Ordinal
from asktell.domain.definition import Definition
from asktell_server.optimizer.space.constraint_system import ConstraintSystem
from asktell_server.optimizer.space.encoding import Encoding
from asktell_server.optimizer.space.enumeration import enumerate_points

SPACE = {
    "a": Int(1, 9, log=True),
    "kind": Choice(["p", "q"]),
    "b": Float(-0.3, 0.4, step=0.1, when={"kind": ["q"]}),
    "c": Ordinal([1, 2, 5]),
    "d": Int(-4, 6, step=2),
}


@pytest.mark.parametrize("seed", range(30))
def test_enumeration_equals_feasible_set(seed):
    rng = np.random.default_rng(seed)
    expressions = [
        " + ".join(
            f"{weight}*{name}" for weight, name in zip(rng.choice([-10, -1, 1, 2], 4), "abcd", strict=True)
        )
        for _ in range(2)
    ]
    constraint_texts = [
        f"{expression} {rng.choice(['<=', '>=', '=='])} {rng.integers(-5, 5)}" for expression in expressions
    ]
    definition = Definition.create(space=SPACE, minimize="y", constraints=constraint_texts)
    fixed = [{}, {"d": 2}, {"a": 3}][seed % 3]
    grids = [
        [fixed[name]] if name in fixed else map(parameter.get_value, range(parameter.size))
        for name, parameter in SPACE.items()
    ]
    points = (
        definition.migrate_params(dict(zip(SPACE, row, strict=True))) for row in itertools.product(*grids)
    )
    encoding = Encoding(definition.space)
    is_fixed = np.isin(encoding.names, list(fixed))
    constraints = ConstraintSystem(encoding, definition.parameter_constraints, fixed)
    enumerated = enumerate_points(encoding, is_fixed, encoding.encode([fixed])[0], constraints, 10_000)
    assert sorted(str(encoding.decode(x)) for x in enumerated) == sorted(
        {str(point) for point in points if definition.can_suggest(point)}
    )
