"""Compute the number of evaluations that bounds P(f(x) > 1) at every point x of [0, 1]ⁿ.

Take a squared exponential kernel with amplitude 1, lengthscale 0.1 and no noise, and let every result be 0.
P(f(x) > 1) ≤ 2.3% needs σ(x) ≤ 1/2. One result at distance r leaves σ² = 1 − exp(−r²/ℓ²), so it is enough
that every point lies within r = ℓ √ln(4/3) of one, which a grid of ⌈√n / 2r⌉ⁿ cell centers achieves.
"""

import itertools
import math
import tempfile
from statistics import NormalDist

import asktell

LENGTHSCALE = 0.1
COVERING_RADIUS = LENGTHSCALE * math.sqrt(math.log(4 / 3))
MODEL = asktell.GP(kernel="squared_exponential", mean=0, amplitude=1, lengthscale=LENGTHSCALE, noise=0)


def count_cells_per_axis(dimension):
    """Return the grid resolution at which every point is within `COVERING_RADIUS` of a cell center."""
    return math.ceil(math.sqrt(dimension) / (2 * COVERING_RADIUS))


def evaluate_grid_design(client, dimension, cells_per_axis):
    """Add zeros on a grid, and return the maximum σ, P(f > 1) at that point, and P(f > 1 anywhere)."""
    space = {f"x{axis}": asktell.Float(0, 1) for axis in range(dimension)}

    def build_grid(ticks):
        return [dict(zip(space, point, strict=True)) for point in itertools.product(ticks, repeat=dimension)]

    study = client.study(f"{cells_per_axis}^{dimension}", space=space, maximize="y", model=MODEL, seed=0)
    centers = build_grid([(cell + 0.5) / cells_per_axis for cell in range(cells_per_axis)])
    study.add_many((point, 0.0) for point in centers)
    test_points = build_grid([tick / (4 * cells_per_axis) for tick in range(4 * cells_per_axis + 1)])
    sd = max(prediction.sd for prediction in study.predict(test_points))
    return sd, NormalDist(0, sd).cdf(-1), study.chance_to_beat(1)


def main():
    print("dimension  evaluations that suffice")
    for dimension in (1, 2, 3, 4, 5, 10):
        print(f"{dimension:9}  {count_cells_per_axis(dimension) ** dimension:,}")
    print("\ndimension  results  largest σ  P(f > 1) there  P(f > 1 anywhere)")
    with tempfile.TemporaryDirectory() as directory, asktell.connect(f"{directory}/certainty.db") as client:
        for dimension, cells_per_axis in (
            (1, count_cells_per_axis(1)),
            (2, count_cells_per_axis(2)),
            (2, 10),
        ):
            sd, pointwise_probability, joint_probability = evaluate_grid_design(
                client, dimension, cells_per_axis
            )
            print(
                f"{dimension:9}  {cells_per_axis**dimension:7}  {sd:9.3f}  "
                f"{pointwise_probability:14.2%}  {joint_probability:17.1%}"
            )
    print("\nAdjacent results also reduce σ, so a coarser grid meets the bound too. The bound is pointwise:")
    print("P(f > 1 anywhere) is much higher, so a stopping criterion needs posterior sample paths.")


if __name__ == "__main__":
    main()
