"""A few hundred values with counts that stand for each column, however many rows it has."""

from functools import partial

import numpy as np

from skposs._data.block import Block
from skposs._data.rows import Rows, Sums
from skposs._typing import Array

# A summary is made from this many rows, or on a narrow table from this many values.
SUMMARIZED_ROWS, SUMMARIZED_VALUES = 4096, 32_768
# The values that it keeps for each column.
SUMMARY_VALUES = 512
# Values outside the sample's range are rounded up to these distances from it, in spreads.
STEPS_BEYOND = 2 ** np.arange(-3, 20, 0.5)


def summarize_columns(rows: Rows) -> tuple[Array, Array]:
    """Return increasing values (p, m) and their counts (p, m). Empty cells count for nothing."""
    size = max(SUMMARIZED_ROWS, SUMMARIZED_VALUES // rows.X.shape[1])
    sample = rows.sample(size, np.random.default_rng(0))
    values = np.array(sample.X.T, dtype=float, order="C")
    values[:, sample.counts == 0] = np.nan
    order = np.argsort(values, axis=1)  # NaN comes last
    values = np.take_along_axis(values, order, axis=1)
    counts = np.where(np.isnan(values), 0.0, sample.counts[order])
    values = np.fmax.accumulate(values, axis=1)
    if len(sample) > SUMMARY_VALUES:
        values, counts = _binned(values, counts)
    if len(sample) == len(rows):
        return values, counts

    # A far group too rare for the sample must still widen the cuts, so all rows are searched.
    columns, Z = rows.columns, sample.block.Z
    beyond, negative = np.zeros((len(values), 2, len(STEPS_BEYOND))), np.zeros(len(values))
    count = partial(_count_beyond, columns.kept, Z.min(axis=1), Z.max(axis=1))
    beyond[columns.kept], negative[columns.kept] = rows.sum(count)
    beyond *= sample.total / rows.total
    steps = columns.scale[:, None] * STEPS_BEYOND
    below, above = values[:, :1] - steps[:, ::-1], values[:, -1:] + steps
    # Rounding must not make up a negative value.
    below = np.maximum(below, np.where((negative > 0) | (values[:, 0] < 0), -np.inf, 0)[:, None])
    return np.hstack([below, values, above]), np.hstack([beyond[:, 0, ::-1], counts, beyond[:, 1]])


def _binned(values: Array, counts: Array) -> tuple[Array, Array]:
    """Merge runs of each column's sorted values into their middle one; the tails stay fine."""
    spacing = np.sin(np.linspace(0, np.pi / 2, SUMMARY_VALUES + 1)) ** 2
    n_seen = np.count_nonzero(counts, axis=1)[:, None]
    edges = np.round(spacing * n_seen).astype(int)
    middles = np.minimum((edges[:, :-1] + edges[:, 1:]) // 2, values.shape[1] - 1)
    totals = np.take_along_axis(np.pad(counts.cumsum(axis=1), ((0, 0), (1, 0))), edges, axis=1)
    return np.take_along_axis(values, middles, axis=1), np.diff(totals, axis=1)


def _count_beyond(kept: Array, low: Array, high: Array, block: Block) -> Sums:
    """Count values below `low` and above `high` by step (d, 2, steps), and negative ones (d,)."""
    Z, counts = block.Z, np.zeros((len(low), 2, len(STEPS_BEYOND)))
    outside = np.flatnonzero((low[:, None] > Z) | (high[:, None] < Z))
    column, row = np.divmod(outside, Z.shape[1])
    above, below = Z[column, row] - high[column], low[column] - Z[column, row]
    step = np.searchsorted(STEPS_BEYOND[:-1], np.maximum(above, below))
    weights = np.ones(len(row)) if block.weights is None else block.weights[row]
    np.add.at(counts, (column, (above > 0).astype(int), step), weights)
    return counts, np.bincount(column, weights * (block.X[row, kept[column]] < 0), len(low))
