"""Which columns say anything of the label on their own."""

import numpy as np
from scipy.special import chdtrc, xlogy

from skposs._data.weighted import weighted_quantile
from skposs._typing import Array

# Each column is cut at these quantiles.
CUTS = (0.2, 0.4, 0.6, 0.8)
# The chance that any column which says nothing is taken to tell the class.
LEVEL = 0.05


def telling_columns(Z: Array, labels: Array, weights: Array) -> Array:
    """Mark the columns of labelled rows Z (d, n) in which the classes differ beyond chance."""
    bins = sum(weighted_quantile(Z, weights, level)[:, None] < Z for level in CUTS)
    members = (labels[:, None] == np.unique(labels)) * weights[:, None]
    counts = np.stack([(bins == i) @ members for i in range(len(CUTS) + 1)], axis=1)
    return chance_of_independence(counts) < LEVEL / len(Z)


def chance_of_independence(counts: Array) -> Array:
    """Return the p-value of the G-test on each table of counts (..., values, classes)."""
    by_value, by_class = counts.sum(axis=-1, keepdims=True), counts.sum(axis=-2, keepdims=True)
    expected = by_value * by_class / by_class.sum(axis=-1, keepdims=True)
    statistic = 2 * xlogy(counts, counts / expected.clip(1e-100)).sum(axis=(-2, -1))
    dof = ((by_value > 0).sum(axis=(-2, -1)) - 1) * (counts.shape[-1] - 1)
    return chdtrc(np.maximum(dof, 1), statistic.clip(0))
