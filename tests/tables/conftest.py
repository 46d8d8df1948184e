import itertools

import pytest

from tests.tables.helpers import SPACE


@pytest.fixture
def create_study(local, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = (f"{name}-{number}" for number in itertools.count())
    defaults = {"space": SPACE, "maximize": "yield", "outcomes": "purity", "policy": "random", "seed": 0}
    return lambda **settings: local.study(next(names), **defaults | settings)


@pytest.fixture
def study(create_study):
    return create_study()
