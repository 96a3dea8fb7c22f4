"""The subspace in which clusters differ, and the mixture that differs only there."""

import numpy as np

from skposs._mixture.linalg import diagonals, transposed, whitening
from skposs._typing import Array


def discriminant_basis(within: Array, total: Array) -> tuple[Array, Array]:
    """Return directions (..., d, d) as rows, most separating first, and their variance ratios.

    The directions whiten `within` and diagonalise `total`. When `within` is the harmonic mean of
    the clusters' covariances, a ratio is 1 exactly where the clusters have the same mean and
    spread; with equal covariances these are Fisher's directions.
    """
    whitener = whitening(within)
    ratios, rotation = np.linalg.eigh(whitener @ total @ transposed(whitener))
    return transposed(rotation[..., ::-1]) @ whitener, np.maximum(ratios[..., ::-1], 1.0)


def project(
    offsets: Array, covariances: Array, within: Array, total: Array, size: int, diagonal: bool
) -> tuple[Array, Array]:
    """Keep the clusters' differences along the first `size` directions and pool the rest.

    `offsets` (..., k, d) are the means less their average. They and `covariances` (..., k, d, d)
    come back in the full space, so that likelihoods of different sizes compare.
    """
    directions, ratios = discriminant_basis(within, total)
    loadings = directions @ within  # the dual basis: a row is its coordinates times these
    forward, back = directions[..., None, :size, :], loadings[..., None, :size, :]
    inside = forward @ covariances @ transposed(forward)
    if diagonal:
        inside = diagonals(inside)[..., None] * np.eye(size)
    rest = loadings[..., size:, :]
    shared = transposed(rest * ratios[..., size:, None]) @ rest
    offsets = offsets @ transposed(directions[..., :size, :]) @ loadings[..., :size, :]
    return offsets, transposed(back) @ inside @ back + shared[..., None, :, :]
