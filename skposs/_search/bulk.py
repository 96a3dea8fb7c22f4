"""Which rows belong to the bulk of the data, before anything is known of its clusters."""

import numpy as np
from scipy.special import chdtri

from skposs._data.weighted import weighted_quantile
from skposs._mixture.linalg import diagonals, whitening
from skposs._typing import Array

# The share of rows assumed to be clean, and the chance that a Gaussian row is rejected.
COVERAGE = 0.75
REJECTION_RATE = 1e-3
# Refits in each stage; the rows seldom change after as many.
STEPS = 3
# A covariance needs more rows than this for each column.
ROWS_PER_COLUMN = 1.5
# Without one, the bulk reaches this many times as far, squared, as its concentrated rows.
FAR = 3.0


def concentrate(Z: Array, weights: Array, coverage: float) -> tuple[Array, Array]:
    """Mark the most concentrated `coverage` of the rows Z (d, n); return distances from them too.

    These are the concentration steps of Rousseeuw and Van Driessen (1999): fit the rows that lie
    nearest, and measure again. They start from the columns' medians, and with too few rows for a
    covariance they stay there. Distances are squared.
    """
    distances = np.square(Z - weighted_quantile(Z, weights, 0.5)[:, None]).sum(axis=0)
    if not _has_covariance(Z, weights, coverage):
        return _nearest(distances, weights, coverage), distances
    for _ in range(2 * STEPS):
        core = _nearest(distances, weights, coverage)
        distances = _distances(Z, weights * core)
    return core, distances


def find_bulk(Z: Array, weights: Array, coverage: float = COVERAGE) -> tuple[Array, Array]:
    """Mark the concentrated rows of Z (d, n) and all that a Gaussian like them might give.

    Also return every row's squared distance from the marked ones.
    """
    core, distances = concentrate(Z, weights, coverage)
    if not _has_covariance(Z, weights, coverage):
        return distances <= FAR * distances[core].max(), distances
    bulk, cutoff = core, chdtri(len(Z), REJECTION_RATE) / chdtri(len(Z), 0.5)
    for _ in range(STEPS):
        typical = weighted_quantile(distances[bulk], weights[bulk], 0.5)
        bulk = core | (distances <= cutoff * typical)
        distances = _distances(Z, weights * bulk)
    return bulk, distances


def whiten(Z: Array, weights: Array) -> Array:
    """Give the weighted rows of Z (d, n) zero mean and unit covariance."""
    shares = weights / weights.sum()
    Z = Z - Z @ shares[:, None]
    covariance = (Z * shares) @ Z.T
    diagonals(covariance)[...] += 1e-9 * diagonals(covariance) + 1e-12
    return whitening(covariance) @ Z


def _has_covariance(Z: Array, weights: Array, coverage: float) -> bool:
    return bool(coverage * np.count_nonzero(weights) > ROWS_PER_COLUMN * len(Z))


def _distances(Z: Array, weights: Array) -> Array:
    return np.square(whiten(Z, weights)).sum(axis=0)


def _nearest(distances: Array, weights: Array, share: float) -> Array:
    return distances <= weighted_quantile(distances, weights, share) * (1 + 1e-9)
