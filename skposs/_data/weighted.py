"""Order statistics of rows that carry counts."""

import numpy as np

from skposs._typing import Array


def weighted_quantile(values: Array, weights: Array, level: float) -> Array:
    """Return, along the last axis, the least value with `level` of the weight at or below it.

    NaN has no weight.
    """
    order = np.argsort(values, axis=-1)
    ordered = np.take_along_axis(values, order, -1)
    mass = np.cumsum(weights[order] * (ordered == ordered), axis=-1)
    # The slack keeps an exact tie from being decided by the order of a sum.
    rank = (mass < (level - 1e-12) * mass[..., -1:]).sum(axis=-1, keepdims=True)
    return np.take_along_axis(ordered, rank, -1)[..., 0]


def distinct_values(values: Array, weights: Array) -> tuple[Array, Array]:
    """Return the sorted distinct values of a vector and the weight on each."""
    distinct, inverse = np.unique(values, return_inverse=True)
    return distinct, np.bincount(inverse, weights)
