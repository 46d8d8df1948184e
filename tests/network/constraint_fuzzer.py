"""Fuzz the constraint parser under limits on memory and CPU time: `python -m <this module> COUNT`."""

import random
import resource
import sys
from collections.abc import Iterator

from asktell import limits
from tests.network.generators import generate_constraint, is_valid_constraint

FRAGMENTS = [
    *("(", "[", "-", ")", "]", "'", '"', "`", "1", "a,", "a.", "a b ", "(a,", "a(", "kind.", "kind=="),
    *("a+", "a*", "a**", "a<=", "a!=b!=", "(a<b)+", "0<(", "a in [", "not ", "not(", "a and ", "a or "),
    *("abs(", "max(a,", "count_nonzero(a,", "is_active("),
]


def generate_texts(count: int) -> Iterator[str]:
    """Yield each fragment repeated to several depths, then `count` texts of each random kind."""
    for fragment in FRAGMENTS:
        closing = ")" * fragment.count("(") + "]" * fragment.count("[")
        for depth in (20, 190, limits.TEXT // len(fragment + closing) - 5):
            yield f"{fragment * depth}a{closing * depth} <= 1"
            yield f"{fragment * depth}a a{closing * depth}"
    rng = random.Random(0)
    for _ in range(count):
        yield generate_constraint(rng)
        yield "".join(rng.choices([*FRAGMENTS, "a", "b"], k=rng.randint(1, 12)))


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
    print(sum(map(is_valid_constraint, generate_texts(int(sys.argv[1])))))
