"""Order statistics of rows that carry counts."""

import numpy as np

from skposs._typing import Array


def weighted_quantile(values: Array, weights: Array, level: float) -> Array:
    """Return, along the last axis, the least value with `level` of the weight at or below it.

    NaN has no weight.
    """
    if (copies := _spelled_out(values, weights)) is not None:
        ordered, seen = np.sort(copies, axis=-1), (copies == copies).sum(axis=-1, keepdims=True)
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
    if weights.all() and (copies := _spelled_out(values, weights)) is not None:
        distinct, counts = np.unique(copies, return_counts=True)
        return distinct, counts.astype(float)
    distinct, inverse = np.unique(values, return_inverse=True)
    return distinct, np.bincount(inverse, weights)


def _spelled_out(values: Array, weights: Array) -> Array | None:
    """Repeat values by their counts, if those are few: a sort is much faster than an argsort."""
    if not 0 < weights.sum() <= 2 * len(weights) or (weights != np.rint(weights)).any():
        return None
    return values if (weights == 1).all() else values.repeat(weights.astype(int), axis=-1)
