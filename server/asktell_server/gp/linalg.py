"""Array types, and LAPACK calls without SciPy's input checks, which dominate on small matrices."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, lapack

type Array = NDArray[np.float64]
type Mask = NDArray[np.bool_]
type Indices = NDArray[np.intp]
type Pullback = Callable[[Array], Array]

_JITTERS = (0.0, 1e-12, 1e-10, 1e-8, 1e-6, 1e-4)


def compute_inverse_cholesky(covariance: Array, scale: float = 1.0) -> Array:
    """Return L⁻¹, where L Lᵀ = `covariance`, adding the smallest multiple of `scale` that makes it exist."""
    for jitter in _JITTERS:
        matrix = covariance + jitter * scale * np.eye(len(covariance)) if jitter else covariance
        factor, error_code = lapack.dpotrf(matrix.T, lower=True)
        if not error_code:
            return np.asarray(lapack.dtrtri(factor, lower=True, overwrite_c=True)[0])
    raise np.linalg.LinAlgError("the covariance matrix is not positive definite")


def multiply_lower(rows: Array, lower: Array, *, transposed: bool = False) -> Array:
    """Return `rows @ lower`, or `rows @ lower.T`, for a lower triangular matrix."""
    if not rows.size:
        return rows
    return np.asarray(blas.dtrmm(1.0, lower, rows.T, lower=True, trans_a=not transposed).T)


def sum_by_column(values: Array, columns: Indices, dimension: int) -> Array:
    """Sum the last axis of `values` into `dimension` bins by `columns`, dropping those that are −1."""
    return np.asarray(values @ (columns[:, None] == np.arange(dimension)))
