"""Covariances of components with few rows: made-up rows, and the choice of a shrinkage."""

import numpy as np

from skposs._mixture.linalg import average
from skposs._typing import Array

# The shares of a covariance that may go to its diagonal. The least spares a nearly exact relation.
SHRINKAGES = np.geomspace(1, 1e-12, 25)


def pooled_covariance(counts: Array, covariances: Array) -> Array:
    """Return the unbiased covariance (..., d, d) within components that have these moments."""
    spare = np.maximum(counts - 1, 0).sum(axis=-1, keepdims=True)
    return average(counts / np.maximum(spare, 1), covariances)


def topped_up(counts: Array, covariances: Array, pooled: Array, made_up_rows: float) -> Array:
    """Return unbiased covariances (..., k, d, d), as if each had also seen rows like `pooled`."""
    rows = (np.maximum(counts - 1, 0) + made_up_rows)[..., None, None]  # one went into the mean
    out = covariances * (counts[..., None, None] / rows)
    out += pooled[..., None, :, :] * (made_up_rows / rows)
    return out


def best_shrinkage(Z: Array, members: Array, floor: Array) -> float:
    """Return the shrinkage of the pooled covariance that best predicts rows left out in turn.

    `members` (k, n) holds each component's weight on each row of Z (d, n), and `floor` (d,) is
    added to the variances. Leaving a row out is a change of rank one, so one decomposition serves
    every row and every shrinkage (Hoffbeck and Landgrebe, 1996). The loss is that of the
    residuals' directions alone (Tyler, 1987): heavy tails would otherwise ask for too much.
    """
    weights, sizes, own = members.sum(axis=0), members.sum(axis=1), members.argmax(axis=0)
    residuals = (Z - (Z @ members.T / sizes)[:, own]) * np.sqrt(weights)
    residuals /= np.sqrt(np.square(residuals).sum(axis=1) + floor * weights.sum())[:, None]
    _, roots, axes = np.linalg.svd(residuals, full_matrices=False)

    shrinkages, scored = SHRINKAGES[:, None], (weights > 0) & (sizes[own] > weights + 1e-6)
    spreads = (1 - shrinkages) * roots**2 + shrinkages
    growth = sizes[own[scored]] / (sizes[own] - weights)[scored]  # the mean loses the row too
    distances = (roots**2 / spreads) @ np.square(axes[:, scored]) * growth
    rest = np.maximum(1 - (1 - shrinkages) * distances, 1e-14)
    log_determinants = np.log(spreads).sum(axis=1) + (len(Z) - len(roots)) * np.log(SHRINKAGES)
    losses = log_determinants[:, None] + np.log(rest) + len(Z) * np.log(distances / rest + 1e-12)
    return float(SHRINKAGES[(losses @ weights[scored]).round(3).argmin()])
