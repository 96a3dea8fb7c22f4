"""The subspace in which clusters differ, and the mixture that differs only there."""

import numpy as np
from scipy.linalg import eigh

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


def pooled(weights: Array, means: Array, covariances: Array) -> tuple[Array, Array]:
    """Return the mean and the covariance of the union of components."""
    shares = weights / weights.sum()
    offsets = means - shares @ means
    return shares @ means, average(shares, covariances) + (offsets.T * shares) @ offsets


def grouped(mixture: Mixture, owners: Array) -> tuple[Array, Array, Array]:
    """Return the shares, means and covariances of the groups that own a mixture's clusters."""
    q = mixture.n_clusters
    weights, means, covariances = mixture.weights[:q], mixture.means[:q], mixture.covariances[:q]
    members = owners == np.unique(owners)[:, None]
    unions = [pooled(weights[own], means[own], covariances[own]) for own in members]
    means, covariances = map(np.array, zip(*unions, strict=True))
    return members @ weights / weights.sum(), means, covariances


def separating_directions(mixture: Mixture, size: int) -> tuple[Array, Array]:
    """Return the clusters' overall mean, and the directions (size, d) that part them most."""
    q = mixture.n_clusters
    center, total = pooled(mixture.weights[:q], mixture.means[:q], mixture.covariances[:q])
    within = mixture.covariances[0]
    if any((each != within).any() for each in mixture.covariances[1:q]):
        within = _harmonic_mean(mixture.weights[:q], mixture.whiteners[:q])
    # Directions that do not separate at all are tied; the nudge puts the widest of them first.
    nudged, d = jittered(total) + 1e-6 * within @ within.T, len(total)
    some = (d - size, d - 1) if size < d else None  # all of them come faster unasked
    directions = eigh(nudged, within, subset_by_index=some)[1].T[::-1]
    largest = np.abs(directions).round(9).argmax(axis=1)
    return center, directions * np.sign(directions[np.arange(size), largest])[:, None]


def column_shares(mixture: Mixture, owners: Array) -> Array:
    """Return each working coordinate's share (d,) in what parts the groups; zeros for one group.

    A discriminant direction is worth the logarithm of its variance ratio. Its columns share that
    by their squared coefficients, each in units of the column's spread within a group.
    """
    shares, means, covariances = grouped(mixture, owners)
    if len(shares) == 1:
        return np.zeros(mixture.n_features)
    within = _harmonic_mean(shares, whitening(jittered(covariances)))
    directions, ratios = discriminant_basis(within, pooled(shares, means, covariances)[1])
    squares = np.square(directions) * diagonals(within)
    worth = np.log(ratios).round(9) @ (squares / squares.sum(axis=1, keepdims=True))
    return worth / (worth.sum() or 1)


def _harmonic_mean(weights: Array, whiteners: Array) -> Array:
    """Return the weighted harmonic mean of the covariances that `whiteners` (k, d, d) whiten."""
    precision = np.zeros(whiteners.shape[1:])
    for share, whitener in zip(weights / weights.sum(), whiteners, strict=True):
        precision += share * (whitener.T @ whitener)
    return inverse(jittered(precision))
