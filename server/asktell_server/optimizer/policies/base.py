"""The interface of a policy, and the simplest ones."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from asktell_server.gp.linalg import Array
from asktell_server.optimizer.config import OptimizerConfig
from asktell_server.optimizer.history import History
from asktell_server.optimizer.space.base import SearchSpace
from asktell_server.optimizer.surrogates.cache import Surrogates


class Candidate(NamedTuple):
    x: Array
    """(d,), in the coordinates of the encoding."""
    source: str


@dataclass(frozen=True)
class PolicyContext:
    """All that a policy may depend on. A policy that keeps no other state is reproducible after a restart."""

    history: History
    space: SearchSpace
    surrogates: Surrogates
    config: OptimizerConfig
    rng: np.random.Generator
    pending: Array
    """The points of unfinished trials, then those that this ask has chosen already."""
    is_first_after_result: bool
    all_fidelities: SearchSpace | None = None
    """If the ask may choose the fidelity: `space`, which has only the highest, with all of them."""


class Policy(Protocol):
    def suggest(self, context: PolicyContext, count: int) -> Iterable[Candidate]:
        """Return up to `count` points of `context.space`. With fewer, it is called again for the rest."""


@dataclass(frozen=True)
class RandomPolicy:
    source: str = "random"

    def suggest(self, context: PolicyContext, count: int) -> Iterable[Candidate]:
        return (Candidate(x, self.source) for x in context.space.sample(count, context.rng))


@dataclass(frozen=True)
class PolicyChain:
    """Use the first of `policies` that has any candidate."""

    policies: Sequence[Policy]

    def suggest(self, context: PolicyContext, count: int) -> Iterator[Candidate]:
        for policy in self.policies:
            for first in (candidates := iter(policy.suggest(context, count))):
                yield first
                yield from candidates
                return
