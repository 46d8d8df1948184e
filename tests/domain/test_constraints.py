import pytest
from hypothesis import given
from hypothesis import strategies as st

from asktell import Choice, Float, Int, InvalidArgument, Ordinal, limits
from asktell.domain.constraints import parse_constraints
from asktell.domain.definition import Definition
from asktell.domain.space import validate_space

SPACE = validate_space(
    dict.fromkeys(["a", "b", "c", "yield", "a`b (%)", "in", "min"], Float(-9, 9))
    | {
        "solvent": Choice(
            ["THF", "DMF", "it's"], descriptors={"THF": {"bp": 66}, "DMF": {"bp": 153}, "it's": {"mass": 1}}
        ),
        "cosolvent": Choice(["DMF", "water", None]),
        "size": Ordinal(["small", "medium", "large"]),
        "width": Choice([16, 32]),
        "layers": Choice([(64,), (64, 64)]),
        "is_cached": Choice([False, True]),
        "count": Int(0, 200),
    }
)


def is_satisfied(text, params):
    return all(constraint.is_satisfied(params) for constraint in parse_constraints([text], SPACE))


@pytest.mark.parametrize(
    ("text", "valid", "invalid"),
    [
        ("yield - 2*(`a``b (%)` - in)/4 >= 1e-1", {"yield": 0.6, "a`b (%)": 1}, {"yield": 0.5, "a`b (%)": 1}),
        ("min(min, in) in [-1, 2]", {"min": 3, "in": 2}, {"min": 1, "in": 2}),
        ("a + b <= 0.3", {"a": 0.1, "b": 0.2}, {"a": 0.1, "b": 0.2001}),
        ("a + b > 0.3", {"a": 0.1, "b": 0.2001}, {"a": 0.1, "b": 0.2}),
        ("-a**2 + hypot(b, 3) * exp(c) == 1", {"a": 2, "b": 4}, {"a": 1, "b": 4}),
        ("not log(a) > 0", {"a": 0.5}, {"a": -1}),
        ("b == 0 or a / b < 2", {"a": 1, "b": 0}, {"a": 2, "b": 1}),
        ("a <= solvent.bp - 60", {"a": 6, "solvent": "THF"}, {"a": 7, "solvent": "THF"}),
        ("not solvent.bp > 100", {"solvent": "THF"}, {"solvent": "it's"}),
        ("solvent not in ['it''s', \"DMF\"]", {"solvent": "THF"}, {"solvent": "it's"}),
        (
            "solvent != cosolvent",
            {"solvent": "THF", "cosolvent": "DMF"},
            {"solvent": "DMF", "cosolvent": "DMF"},
        ),
        ("None != cosolvent", {"cosolvent": "DMF"}, {"cosolvent": None}),
        ("'medium' <= size", {"size": "large"}, {"size": "small"}),
        ("width * a <= 20 and width == 16", {"width": 16, "a": 1}, {"width": 32, "a": 0}),
        ("layers == (64, 64) or is_cached", {"layers": (64, 64)}, {"layers": (64,), "is_cached": False}),
        ("count_nonzero(a, b, c) == 2", {"a": -1, "b": 1}, {"a": 1}),
        ("2 > count_nonzero([a, b, c])", {"c": 1}, {"a": 1, "c": 1e-300}),
        ("2 * (a > 0) + (b > 0) <= 2", {"a": 1}, {"a": 1, "b": 1}),
        ("not is_active(a) or a >= 5", {}, {"a": 0}),
    ],
)
def test_expression_separates_valid_from_invalid_point(text, valid, invalid):
    assert is_satisfied(text, valid)
    assert not is_satisfied(text, invalid)


@given(st.lists(st.integers(-9, 9), min_size=6, max_size=6))
def test_is_satisfied_matches_python_arithmetic(numbers):
    low, p, q, high, a, b = numbers
    assert is_satisfied(f"{low} <= 10*a + {p}*a - b*{q} <= {high} + b", {"a": a, "b": b}) == (
        low <= 10 * a + p * a - b * q <= high + b
    )


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("a", "needs a comparison"),
        ("a = 1", "use == for equality"),
        ("a^2 <= 1", r"\*\* for a power"),
        ("a/0 <= 1", "not finite"),
        ("9**9**9 <= a", "not finite"),
        ("1 <= 2", "depends on no parameter"),
        ("a <= 1e999", "overflows"),
        ("sqr(a) <= 1", "did you mean 'sqrt'"),
        ("log(a, 2) <= 1", "cannot take 2"),
        ("__import__('os') <= 1", "unknown function"),
        ("a.__class__ <= 1", "choice that has descriptors"),
        ("solvent.bpp <= 1", "did you mean 'bp'"),
        ("solvent == 'DMG'", "did you mean 'DMF'"),
        ("solvent == DMF", "put labels in quotes"),
        ("solvent + 1 <= 2", "is not numeric"),
        ("a == 'THF'", "is not a number"),
        ("(" * 5000 + "a", "nested too deeply"),
        ("-" * 9000 + "a <= 1", "nested too deeply"),
        ("abs(" * 60 + "a" + ")" * 60 + " <= 1", "nests more than"),
        ("0 <= (" * 20 + "a" + ") <= b" * 20, "more than"),
        ("count_nonzero(b, " * 20 + "a" + ") == 1" * 20, "more than"),
        (" + ".join(["a*b"] * limits.CONSTRAINT_OPERATIONS) + " <= 1", "operations in all"),
    ],
    ids=lambda text: text[:20],
)
def test_invalid_constraint_is_rejected(text, reason):
    with pytest.raises(InvalidArgument, match=f"constraints: cannot use .*{reason}"):
        parse_constraints([text], SPACE)


@pytest.mark.parametrize("text", ["y + a <= 1", "y**2 <= 1", "y <= 1 or y >= 2", "y < 1"])
def test_outcome_accepts_only_bounds(text):
    with pytest.raises(InvalidArgument, match="outcome must be the only variable"):
        Definition.create(space=SPACE, minimize="y", constraints=text)


@pytest.mark.parametrize(
    ("text", "params", "is_feasible"),
    [
        ("a + b + c <= 1", {"a": 0.33, "b": 0.34, "c": 0.34}, True),
        ("0.999 <= a + b + c <= 1", {"a": 0.33, "b": 0.33, "c": 0.33}, True),
        ("a + b + c <= 10", {"a": 3.33, "b": 6.67, "c": 0.00125}, True),
        ("a + b + c == 1", {"a": 0.3333, "b": 0.3333, "c": 0.33}, True),
        ("a * b <= 2", {"a": 1.42, "b": 1.41}, True),
        ("a + b <= 1", {"a": 0.5, "b": 0.505}, False),
        ("a + b <= 1", {"a": 0.5, "b": 0.6}, False),
        ("a <= 0.5", {"a": 0.501}, False),
        ("count <= 199", {"count": 200}, False),
        ("count_nonzero(a, b) <= 1", {"a": 1.0, "b": 0.001}, False),
    ],
)
def test_recorded_row_may_miss_a_constraint_only_by_rounding(text, params, is_feasible):
    definition = Definition.create(space=SPACE, minimize="y", constraints=text)
    assert definition.is_feasible(params, {"y": 0}) == is_feasible
