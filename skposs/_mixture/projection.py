"""The subspace in which clusters differ, and the mixture that differs only there."""

import numpy as np

from skposs._mixture.linalg import average, diagonals, inverse, jittered, transposed, whitening
from skposs._mixture.model import Mixture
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
    offsets: Array,
    covariances: Array,
    within: Array,
    total: Array,
    size: int,
    diagonal: bool,
    uncorrelated: bool,
) -> tuple[Array, Array]:
    """Keep the clusters' differences along the first `size` directions and pool the rest.

    `offsets` (..., k, d) are the means less their average. They and `covariances` (..., k, d, d)
    come back in the full space, so that likelihoods of different sizes compare. If `uncorrelated`,
    the rest is what a diagonal `total` would leave.
    """
    within = within.copy()
    diagonals(within)[...] += 1e-13 * diagonals(total)  # larger ratios would drown the small ones
    directions, ratios = discriminant_basis(within, total)
    forward = directions[..., :size, :]
    # A row is its coordinates times `back`, plus a residual whose covariance is rest' rest.
    if uncorrelated:
        variances = diagonals(total)[..., None, :]
        back = np.linalg.solve(forward * variances @ transposed(forward), forward * variances)
        rest = (np.eye(total.shape[-1]) - transposed(forward) @ back) * transposed(variances) ** 0.5
    else:
        loadings = directions @ within
        back, rest = loadings[..., :size, :], (loadings * ratios[..., None] ** 0.5)[..., size:, :]
    offsets = offsets @ transposed(forward) @ back
    forward, back, rest = (matrix[..., None, :, :] for matrix in (forward, back, rest))
    inside = forward @ covariances @ transposed(forward)
    if diagonal:
        inside = diagonals(inside)[..., None] * np.eye(size)
    return offsets, transposed(back) @ inside @ back + transposed(rest) @ rest


def summarize(mixture: Mixture) -> tuple[Array, Array, Array]:
    """Return the clusters' overall mean, harmonic-mean covariance and total covariance."""
    clusters = mixture.select(np.arange(mixture.n_clusters))
    shares, whiteners = clusters.weights, clusters.whiteners
    center = shares @ clusters.means
    offsets = clusters.means - center
    total = average(shares, clusters.covariances) + (offsets.T * shares) @ offsets
    precision = average(shares, transposed(whiteners) @ whiteners)
    return center, inverse(jittered(precision)), jittered(total)


def separating_directions(mixture: Mixture, size: int) -> tuple[Array, Array]:
    """Return the clusters' overall mean, and the directions (size, d) that part them most."""
    center, within, total = summarize(mixture)
    # Directions that do not separate at all are tied; the nudge puts the widest of them first.
    directions = discriminant_basis(within, total + 1e-6 * within @ within)[0][:size]
    largest = np.abs(directions).round(9).argmax(axis=1)
    return center, directions * np.sign(directions[np.arange(size), largest])[:, None]
