"""The rows of a large table on which the classifier makes its choices."""

from dataclasses import replace

import numpy as np

from skposs._data.rows import Rows, draw_rows
from skposs._typing import Array

# In the sample of a large table, every class has this many rows if the table has them.
FEWEST_SAMPLED = 100


def label_shares(rows: Rows) -> Array:
    """Return each class's share of the labelled rows."""
    assert rows.labels is not None
    totals = np.bincount(rows.labels + 1, rows.weights)[1:]
    return totals / totals.sum()


def in_memory(rows: Rows) -> Rows:
    """Return a small table with whatever happens to its rows when they are read done once."""
    return rows if rows.fill is None else rows.take(np.arange(len(rows)))


def stratified_sample(rows: Rows, size: int, rng: np.random.Generator) -> Rows:
    """Return about `size` rows in memory, topped up so that no class is left with too few."""
    if len(rows) <= size:
        return rows.sample(size, rng)
    assert rows.labels is not None
    totals = np.bincount(rows.labels + 1, rows.weights)
    # Unlabelled rows say less than labelled ones, so they get at most half the sample.
    shares = totals / totals.sum()
    shares[0] = min(shares[0], 0.5)
    shares[1:] *= (1 - shares[0]) / shares[1:].sum()
    positions, counts = [], []
    for code in np.flatnonzero(totals):
        index = np.flatnonzero(rows.labels == code - 1)
        if rows.weights is not None:
            index = index[rows.weights[index] > 0]
        weights = None if rows.weights is None else rows.weights[index]
        quota = max(round(size * shares[code]), size // (2 * len(totals)), FEWEST_SAMPLED)
        if len(index) > quota:
            drawn, weights = draw_rows(len(index), weights, quota, rng)
            index = index[drawn]
        positions.append(index)
        counts.append(np.ones(len(index)) if weights is None else weights)
    index = np.concatenate(positions)
    order = np.argsort(index)
    return replace(rows.take(index[order]), weights=np.concatenate(counts)[order])
