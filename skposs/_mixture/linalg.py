"""Small operations on stacks of matrices."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from skposs._typing import Array

# NumPy's batched routines ignore the triangle, and beat a loop over LAPACK's only on many
# matrices up to this size.
TINY = 8
# Added to a diagonal, in proportion, so that rounding cannot break a factorisation.
JITTER = 1e-12
# Keeps an empty component, or one on identical rows, positive definite.
SMALLEST_VARIANCE = 1e-24


def transposed(matrices: Array) -> Array:
    """Transpose each matrix."""
    return matrices.swapaxes(-1, -2)


def diagonals(matrices: Array) -> Array:
    """Return a writable view of each matrix's diagonal."""
    return np.einsum("...ii->...i", matrices)


def average(shares: Array, matrices: Array) -> Array:
    """Average matrices (..., k, d, d) with shares (..., k)."""
    return np.einsum("...k,...kij->...ij", shares, matrices)


def jittered(covariances: Array) -> Array:
    """Raise each diagonal, in place, by just enough to be factored in spite of rounding."""
    variances = diagonals(covariances)
    variances *= 1 + JITTER
    variances += SMALLEST_VARIANCE
    return covariances


def whitening(covariances: Array) -> Array:
    """Return the lower-triangular W with W @ covariance @ W.T = I, for each covariance."""
    d = covariances.shape[-1]
    if d <= TINY and covariances.size >= 2 * TINY * d * d:
        return np.linalg.inv(np.linalg.cholesky(covariances))
    whiteners = np.array(covariances, dtype=float, order="C")
    for matrix in whiteners.reshape(-1, d, d):
        factor, failed = dpotrf(matrix.T, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("A covariance is not positive definite.")
        dtrtri(factor, overwrite_c=True)
    return whiteners


def inverse(covariances: Array) -> Array:
    """Invert each positive-definite matrix."""
    whiteners = whitening(covariances)
    return transposed(whiteners) @ whiteners


def log_determinant(whiteners: Array) -> Array:
    """Return the log-determinants of the covariances that `whiteners` whiten."""
    return -2 * np.log(diagonals(whiteners)).sum(axis=-1)
