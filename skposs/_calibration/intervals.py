"""The first paper's confidence intervals for a Gaussian's parameters (equations 2 and 3)."""

import numpy as np
from scipy.special import chdtri, ndtri

from skposs._typing import Array

# A component with fewer rows has no variance, so its intervals are those of this many.
FEWEST_ROWS = 2.0


def mean_intervals(means: Array, stds: Array, counts: Array, level: float) -> Array:
    """Return (..., 2): mean -+ z * std / sqrt(count)."""
    half = ndtri((1 + level) / 2) * stds / np.sqrt(np.maximum(counts, FEWEST_ROWS))
    return np.stack([means - half, means + half], axis=-1)


def variance_intervals(variances: Array, counts: Array, level: float) -> Array:
    """Return (..., 2): (count - 1) * variance over the two quantiles of chi-squared."""
    dof = np.maximum(counts, FEWEST_ROWS)[..., None] - 1
    return variances[..., None] * (dof / chdtri(dof, np.array([1 - level, 1 + level]) / 2))
