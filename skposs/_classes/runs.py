"""Runs of adjacent near copies, which must not vouch for one another in the folds."""

import numpy as np
from scipy.special import bdtrc
from sklearn.utils import gen_batches

from skposs._typing import Array, Table

# The rows of a stretch this long are examined.
EXAMINED_ROWS = 2048
# Two rows are near if only this share of random pairs from one class are as close.
NEAR_SHARE = 0.05
# There are runs if this share of the neighbours are near, which chance gives less often than this.
RUN_SHARE, LEVEL = 1 / 3, 1e-4
# Longer runs are cut, so that each class has at least this many.
FEWEST_RUNS = 10


def find_runs(X: Table, labels: Array) -> Array | None:
    """Return each row's run as a code from 0, or None if neighbours are no nearer than others."""
    first = max(X.shape[0] - EXAMINED_ROWS, 0) // 2
    stretch = slice(first, first + EXAMINED_ROWS)
    found = _near_limit(np.asarray(X[stretch], float), labels[stretch])
    if found is None:
        return None
    scales, axis, limit = found
    starts = np.ones(X.shape[0], bool)
    for batch in gen_batches(X.shape[0] - 1, EXAMINED_ROWS):
        rows = np.asarray(X[batch.start : batch.stop + 1], float)
        starts[1:][batch] = _gaps(np.diff(rows, axis=0), scales, axis) > limit
    positions = np.arange(len(starts))
    longest = np.maximum(np.bincount(labels + 1) // FEWEST_RUNS, 2)[labels + 1]
    since_start = positions - np.maximum.accumulate(positions * starts)
    return np.cumsum(since_start % longest == 0) - 1


def _near_limit(X: Array, labels: Array) -> tuple[Array, Array, float] | None:
    """Return the scales and axis for `_gaps`, and the gap within a run, if these rows have runs."""
    # Exact repeats are counts, and say nothing about order.
    distinct = np.r_[True, (np.abs(np.diff(X, axis=0)) > 0).any(axis=1)]
    X, labels = X[distinct], labels[distinct]
    same = labels[1:] == labels[:-1]
    steps = np.diff(X, axis=0)[same]
    if not len(steps):
        return None
    shuffled = np.lexsort([np.random.default_rng(0).random(len(X)), labels])
    others = np.diff(X[shuffled], axis=0)[np.diff(labels[shuffled]) == 0]
    scales = np.nan_to_num(np.abs(others)).mean(axis=0)
    # Neighbours are near in a column that the table was sorted by, whatever they are.
    sorted_by = (steps < 0).sum(axis=0) * (steps > 0).sum(axis=0) == 0
    scales[sorted_by | (scales == 0)] = np.inf
    # So they are along the main axis, if it was sorted by a size that all columns follow.
    axis = np.linalg.svd(np.nan_to_num(others / scales), full_matrices=False)[2][0]
    # Pairs that share few cells are near by luck, and would pull the limit down.
    empty = np.isnan(others).sum(axis=1)
    others = others[empty <= np.quantile(empty, 0.25)]
    gaps, limit = _gaps(steps, scales, axis), np.quantile(_gaps(others, scales, axis), NEAR_SHARE)
    near = gaps[gaps.round(9) < limit.round(9)]
    if len(near) < RUN_SHARE * len(gaps) or bdtrc(len(near) - 1, len(gaps), NEAR_SHARE) > LEVEL:
        return None
    return scales, axis, max(float(limit), 2 * float(np.median(near)))


def _gaps(steps: Array, scales: Array, axis: Array) -> Array:
    """Return the mean size of each step (n, p) across `axis`, in the cells that both rows have."""
    steps = steps / scales
    sizes = np.abs(steps - np.outer(np.nan_to_num(steps) @ axis, axis))
    return np.nansum(sizes, axis=1) / np.maximum((sizes == sizes).sum(axis=1), 1)
