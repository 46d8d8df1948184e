"""Which part of the space the results cover."""

import numpy as np

from asktell_server.gp.linalg import Array, Mask
from asktell_server.optimizer.space.encoding import Encoding

_MARGIN = 0.1  # beyond the observed range of a parameter, in widths of that range


def find_extrapolations(encoding: Encoding, observed_x: Array, x: Array) -> Mask:
    """Return which entries of `x` lie outside their column's observed range, or are untried labels."""
    low, high = observed_x.min(axis=0, initial=np.inf), observed_x.max(axis=0, initial=-np.inf)
    margin = _MARGIN * np.maximum(high - low, 0)
    is_outside: Mask = (x < low - margin) | (x > high + margin)
    for column in encoding.metric.categorical_columns:
        is_outside[:, column] = ~np.isin(x[:, column], observed_x[:, column])
    return is_outside & encoding.is_active(x)


def list_constant_parameters(encoding: Encoding, observed_x: Array) -> list[str]:
    """Return the parameters that can vary, but have one value in all results."""
    is_constant = (observed_x == observed_x[:1]).all(axis=0) & (encoding.sizes > 1)
    return [name for name, column in encoding.columns.items() if is_constant[column]]


def list_unexplored_parameters(encoding: Encoding, observed_x: Array) -> list[str]:
    """Return the ordered parameters that vary over less than half of their range."""
    widths = np.ptp(observed_x.clip(0, 1), axis=0) * encoding.metric.is_ordered
    return [name for name, column in encoding.columns.items() if 0 < widths[column] < 0.5]
