import pytest
from hypothesis import given
from hypothesis import strategies as st

from asktell import Choice, Float, Int, InvalidArgument, Ordinal, Pool
from asktell.domain.definition import Definition
from asktell.serialization.definitions import read_settings, write_settings


def test_grid_values_equal_decimal_literals():
    grid = Float(0.8, 1.0, step=0.1).validate("x")
    assert [grid.get_value(index) for index in range(grid.size)] == [0.8, 0.9, 1.0]
    assert Float(0, 1, step=0.1).validate("x").canonicalize(0.1 + 0.2, "x") == 0.3
    assert Ordinal([0.5, 0.3]).validate("x").canonicalize(0.1 + 0.2, "x") == 0.3
    assert Int(5, 18, step=5).validate("x").size == 3


@given(st.floats(-1e6, 1e6), st.floats(1e-3, 1e3), st.floats(1e-4, 1), st.floats(0, 1))
def test_every_grid_value_is_contained_and_canonical(low, width, step_fraction, index_fraction):
    grid = Float(low, low + width, step=width * step_fraction).validate("x")
    value = grid.get_value(int(index_fraction * (grid.size - 1)))
    assert value in grid
    assert grid.canonicalize(value, "x") == value


def test_unknown_label_error_suggests_closest_match():
    with pytest.raises(InvalidArgument, match="did you mean 'toluene'"):
        Choice(["DMF", "toluene"]).validate("solvent").canonicalize("Toluene", "solvent")


labels = st.one_of(
    st.none(), st.booleans(), st.integers(-(2**53), 2**53), st.floats(-1e300, 1e300), st.text()
)
parameters = st.one_of(
    st.builds(lambda low, width: Float(low, low + width), st.floats(-1e3, 1e3), st.floats(1e-3, 1e3)),
    st.builds(
        lambda low, step: Int(low, low + 100, step=step, log=True), st.integers(1, 2**52), st.integers(1, 9)
    ),
    st.builds(Choice, st.lists(labels, min_size=1, unique=True)),
    st.builds(Ordinal, st.lists(labels, min_size=1, unique=True)),
)
pools = st.builds(Pool, st.lists(st.fixed_dictionaries({"a": labels, "b": st.integers(0, 9)}), min_size=1))


@given(st.dictionaries(st.text(min_size=1, max_size=5), parameters, min_size=1) | pools)
def test_space_serialization_round_trip_preserves_types(space):
    definition = Definition.create(space=space, minimize="objective")
    deserialized = Definition.create(**read_settings(write_settings(definition.settings)))
    assert (deserialized, repr(deserialized)) == (definition, repr(definition))


def test_off_grid_upper_bound_is_not_contained():
    assert 8 not in Int(0, 8, step=5).validate("x")


def test_set_of_values_is_sorted_deterministically():
    letters = tuple("abcdefghij")
    choice = Choice(set(letters), when={"kind": set(letters)}).validate("x")
    assert choice.values == choice.when["kind"] == letters
