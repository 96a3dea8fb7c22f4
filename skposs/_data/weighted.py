"""Order statistics of rows that carry counts."""

import numpy as np

from skposs._typing import Array


def weighted_quantile(values: Array, weights: Array, level: float) -> Array:
    """Return, along the last axis, the least value with `level` of the weight at or below it.

    NaN has no weight.
    """
    if (weights == 1).all():  # a sort is several times as fast as an argsort
        ordered, seen = np.sort(values, axis=-1), (values == values).sum(axis=-1, keepdims=True)
        rank = np.ceil((level - 1e-12) * seen).astype(int).clip(1) - 1
        return np.take_along_axis(ordered, rank, -1)[..., 0]
    order = np.argsort(values, axis=-1)
    ordered = np.take_along_axis(values, order, -1)
    mass = np.cumsum(weights[order] * (ordered == ordered), axis=-1)
    # The slack keeps an exact tie from being decided by the order of a sum.
    rank = (mass < (level - 1e-12) * mass[..., -1:]).sum(axis=-1, keepdims=True)
    return np.take_along_axis(ordered, rank, -1)[..., 0]


def distinct_values(values: Array, weights: Array) -> tuple[Array, Array]:
    """Return the sorted distinct values of a vector and the weight on each."""
    if len(weights) and (weights == 1).all():
        distinct, counts = np.unique(values, return_counts=True)
        return distinct, counts.astype(float)
    distinct, inverse = np.unique(values, return_inverse=True)
    return distinct, np.bincount(inverse, weights)
