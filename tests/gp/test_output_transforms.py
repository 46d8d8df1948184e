import numpy as np
import pytest

from asktell_server.gp.config import GPConfig
from asktell_server.gp.output_transforms import OutputTransform, TransformCandidates

RESULTS = -np.exp(np.linspace(-3, 3, 12))


@pytest.mark.parametrize("y", [RESULTS, np.append(RESULTS, [-1e50, -1e300])])
def test_every_transform_is_increasing_and_invertible_with_the_right_slope(y):
    candidates = TransformCandidates(y, GPConfig())
    probes = np.sort(np.append(1.01 * y, [0.5, 7.0]))
    for index, values in enumerate(candidates.values.T):
        transform = candidates[index]
        np.testing.assert_allclose(transform.forward(y), values, atol=1e-12)
        assert (np.diff(transform.forward(probes)) > 0).all()
        np.testing.assert_allclose(transform.inverse(transform.forward(probes)), probes, rtol=1e-8)
        change = transform.forward(probes * (1 + 1e-5)) - transform.forward(probes * (1 - 1e-5))
        np.testing.assert_allclose(transform.compute_slope(probes), change / (2e-5 * probes), rtol=1e-4)


def test_default_transform_is_the_identity():
    np.testing.assert_array_equal(OutputTransform().forward(RESULTS), RESULTS)
    np.testing.assert_array_equal(OutputTransform().inverse(RESULTS), RESULTS)
