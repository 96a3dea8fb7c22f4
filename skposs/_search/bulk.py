"""Which rows belong to the bulk of the data, before anything is known of its clusters."""

import numpy as np
from scipy.special import chdtri

from skposs._data.weighted import weighted_quantile
from skposs._mixture.linalg import diagonals, whitening
from skposs._typing import Array

# The share of rows assumed to be clean, and the chance that a Gaussian row is rejected.
CORE_SHARE = 0.75
REJECTION_RATE = 1e-3


def whiten(Z: Array, weights: Array) -> Array:
    """Give the weighted rows of Z (d, n) zero mean and unit covariance."""
    shares = weights / weights.sum()
    Z = Z - Z @ shares[:, None]
    covariance = (Z * shares) @ Z.T
    diagonals(covariance)[...] += 1e-9 * diagonals(covariance) + 1e-12
    return whitening(covariance) @ Z


def nested_inliers(Z: Array, weights: Array) -> list[Array]:
    """Return the mask of the bulk's rows, then wider masks that readmit the nearest rejects.

    The wider masks are there because a small or distant cluster looks like outliers from here.
    """
    distances = np.square(Z).sum(axis=0)
    if np.count_nonzero(weights) <= 2 * len(Z):
        # Too few rows for a covariance, so judge by the columns alone.
        bulk = distances <= 3 * weighted_quantile(distances, weights, CORE_SHARE)
    else:
        bulk, distances = _concentrate(Z, weights, distances)
    masks, rejected = [bulk], weights * ~bulk
    for share in (0.5, 1.0) if rejected.any() else ():
        masks.append(bulk | (distances <= weighted_quantile(distances, rejected, share)))
    return [mask & (weights > 0) for mask in masks]


def _concentrate(Z: Array, weights: Array, distances: Array) -> tuple[Array, Array]:
    def measure(trust: Array) -> Array:
        return np.square(whiten(Z, weights * trust)).sum(axis=0)

    for _ in range(6):  # a Cauchy M-estimate
        unit = weighted_quantile(distances, weights, 0.5) / len(Z) + 1e-12
        distances = measure(1 / (distances + unit))
    for _ in range(3):
        core = distances <= weighted_quantile(distances, weights, CORE_SHARE) * (1 + 1e-9)
        distances = measure(core)
    bulk, cutoff = core, chdtri(len(Z), REJECTION_RATE) / chdtri(len(Z), 0.5)
    for _ in range(3):
        bulk = core | (distances <= cutoff * weighted_quantile(distances[bulk], weights[bulk], 0.5))
        distances = measure(bulk)
    return bulk, distances


def evenly_drawn(weights: Array, most: int) -> Array:
    """Return at most `most` positions, each as often as its weight asks for."""
    mass = np.cumsum(weights)
    size = int(min(max(mass[-1], np.count_nonzero(weights)), most))
    return np.searchsorted(mass, (np.arange(size) + 0.5) * (mass[-1] / size))
