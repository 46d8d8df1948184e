"""Measured reaction screens, whose parameters are all or mostly categorical."""

from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.arena.problems import DATA_DIRECTORY, Problem, load_reaction_screen


def iter_problems() -> Iterator[tuple[str, Callable[[int], Problem]]]:
    yield "real/arylation", partial(load_reaction_screen, DATA_DIRECTORY / "direct_arylation.csv", 50)
    yield "real/amination", partial(load_reaction_screen, DATA_DIRECTORY / "DreherDoyle.csv", 50)
    yield "real/suzuki", partial(load_reaction_screen, DATA_DIRECTORY / "SuzukiMiyaura.csv", 50)
