"""Partitions of a sample that EM starts from."""

import numpy as np
from scipy.spatial.distance import cdist

from skposs._data.block import lifted_size
from skposs._data.rows import Rows
from skposs._data.weighted import weighted_quantile
from skposs._search.kmeans import kmeans
from skposs._typing import Array

# Multiplications in a sweep that takes about a millisecond.
CHEAP_SWEEP = 2**21
# Single columns that k-means is tried on: noise in the others can hide a plain gap.
COLUMN_VIEWS = 2
# Each concentric shell holds this share of the rows outside the previous one.
SHELL_SHARE = 0.7
# A partition along a column of few values has no variance left; that must not look infinitely good.
LEAST_WITHIN_SHARE = 1e-4


def is_cheap(rows: Rows, n_components: int) -> bool:
    """Tell whether a sweep of so many components costs little more than Python's calls."""
    return len(rows) * n_components * lifted_size(rows.n_features) <= CHEAP_SWEEP


def starting_memberships(
    rows: Rows, counts: Array, k: int, rng: np.random.Generator, whitener: Array | None = None
) -> Array:
    """Return memberships (starts, k, n) of the rows, weighted by `counts`.

    `whitener` makes the components of an earlier fit round, which is how k-means wants them.
    """
    if k == 1:
        return np.ones((1, 1, len(counts)))
    Z = rows.block.Z - rows.block.Z @ counts[:, None] / counts.sum()
    starts = [
        _merged_kmeans(Z if whitener is None else whitener @ Z, counts, k, rng),
        kmeans(_lumpiest_columns(Z, counts)[:, None], counts, k, rng, tries=1),
    ]
    if is_cheap(rows, k):
        return np.concatenate(
            [*starts, kmeans(Z[None], counts, k, rng, tries=2), _shells(Z, counts, k)]
        )
    members = np.concatenate(starts)
    return members[None, _partition_likelihood(Z, members * counts).round(6).argmax()]


def _merged_kmeans(Z: Array, counts: Array, k: int, rng: np.random.Generator) -> Array:
    """Make twice the clusters and merge them, so that no two groups share one. Gives two starts."""
    members = kmeans(Z[None], counts, 2 * k + 1, rng, tries=1, steps=6)[0] * counts
    sizes = members.sum(axis=1) + 1e-100
    centers = members @ Z.T / sizes[:, None]
    # Ward's rule suits groups of like size; plain distance spares a small group far away.
    merged = np.array([[_merged(centers, sizes, k, ward)] for ward in (True, False)])
    return kmeans(
        np.broadcast_to(Z, (2, *Z.shape)), counts, k, rng, tries=1, steps=4, centers=merged
    )


def _merged(centers: Array, sizes: Array, k: int, ward: bool) -> Array:
    centers, sizes = centers.copy(), sizes.copy()
    while len(sizes) > k:
        costs = cdist(centers, centers, "sqeuclidean")
        if ward or sizes.min() < 1e-50:  # an empty cluster then goes first
            costs /= 1 / sizes + 1 / sizes[:, None]
        costs[np.tri(len(sizes), dtype=bool)] = np.inf
        # On a grid, equal costs differ by rounding alone, which must not choose between them.
        kept, gone = np.argwhere(costs <= costs.min() * (1 + 1e-9) + 1e-50)[0]
        sizes[kept] += sizes[gone]
        centers[kept] += (centers[gone] - centers[kept]) * (sizes[gone] / sizes[kept])
        sizes, centers = np.delete(sizes, gone), np.delete(centers, gone, axis=0)
    return centers


def _partition_likelihood(Z: Array, members: Array) -> Array:
    """Return each partition's mean log-likelihood, less a constant, if clusters share variances."""
    sizes = members.sum(axis=2) + 1e-100
    shares = sizes / sizes.sum(axis=1, keepdims=True)
    totals = np.square(Z) @ members[0].sum(axis=0) + 1e-100
    between = (np.square(members @ Z.T) / sizes[..., None]).sum(axis=1)
    within = np.maximum(1 - between / totals, LEAST_WITHIN_SHARE)
    return (shares * np.log(shares)).sum(axis=1) - np.log(within).sum(axis=1) / 2


def _shells(Z: Array, counts: Array, k: int) -> Array:
    """Split the rows by their distance from the center, for components that differ in width."""
    radii = np.square(Z).sum(axis=0).round(9)
    edges = [weighted_quantile(radii, counts, 1 - (1 - SHELL_SHARE) ** j) for j in range(1, k)]
    return (np.searchsorted(edges, radii) == np.arange(k)[:, None])[None]


def _lumpiest_columns(Z: Array, counts: Array) -> Array:
    """Return the centred columns nearest to having two values, by Pearson's inequality."""
    shares = counts / counts.sum()
    Z = Z / np.sqrt(Z**2 @ shares + 1e-100)[:, None]
    squares = Z * Z
    slack = (squares * squares) @ shares - ((squares * Z) @ shares) ** 2
    return Z[np.argsort(slack.round(6), kind="stable")[:COLUMN_VIEWS]]
