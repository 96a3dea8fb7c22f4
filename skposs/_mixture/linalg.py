"""Small operations on stacks of matrices."""

import numpy as np
from scipy.linalg.lapack import dtrtri

from skposs._typing import Array

# Past this size a Python loop over LAPACK's triangular inverse beats NumPy's batched general one.
LOOPED_INVERSE = 8
# Past this size halving wins: matrix products run several times faster than either.
HALVED_INVERSE = 40


def transposed(matrices: Array) -> Array:
    """Transpose each matrix."""
    return matrices.swapaxes(-1, -2)


def diagonals(matrices: Array) -> Array:
    """Return a writable view of each matrix's diagonal."""
    return np.einsum("...ii->...i", matrices)


def average(shares: Array, matrices: Array) -> Array:
    """Average matrices (..., k, d, d) with shares (..., k)."""
    return np.einsum("...k,...kij->...ij", shares, matrices)


def whitening(covariances: Array) -> Array:
    """Return the lower-triangular W with W @ covariance @ W.T = I, for each covariance."""
    d = covariances.shape[-1]
    if d > HALVED_INVERSE:
        out, top, rest = np.zeros(covariances.shape), slice(d // 2), slice(d // 2, d)
        out[..., top, top] = first = whitening(covariances[..., top, top])
        link = covariances[..., rest, top] @ transposed(first)
        out[..., rest, rest] = second = whitening(
            covariances[..., rest, rest] - link @ transposed(link)
        )
        out[..., rest, top] = -(second @ link) @ first
        return out
    factors = np.linalg.cholesky(covariances)
    if d <= LOOPED_INVERSE:
        return np.linalg.inv(factors)
    factors = np.ascontiguousarray(factors)
    for factor in factors.reshape(-1, d, d):
        factor[...] = dtrtri(factor.T, overwrite_c=True)[0].T
    return factors


def inverse(covariances: Array) -> Array:
    """Invert each positive-definite matrix."""
    whiteners = whitening(covariances)
    return transposed(whiteners) @ whiteners


def log_determinant(whiteners: Array) -> Array:
    """Return the log-determinants of the covariances that `whiteners` whiten."""
    return -2 * np.log(diagonals(whiteners)).sum(axis=-1)
