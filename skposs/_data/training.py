"""Turn a validated table into the rows that a model is fitted on."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from skposs._data.block import Block
from skposs._data.columns import Columns, find_columns
from skposs._data.dask_rows import rows_of
from skposs._data.frames import listed
from skposs._data.rows import Rows, Sums, draw_rows, has_empty_cells
from skposs._data.ties import PILE_ROWS, find_ties
from skposs._typing import Array, Table

# Up to here rows are sorted and merged, so that neither their order nor the choice between a
# weight and a repeat can matter. Past it, sorting would cost more than the fit.
MERGED_ROWS = 20_000
# Enough rows for a median and a spread.
PROFILED_ROWS = 4096


def training_rows(
    X: Table,
    weights: Array | None,
    labels: Array | None = None,
    *,
    units: Array | None = None,
    blur_ties: bool = True,
    n_jobs: int | None = None,
    on_pass: Callable[[], object] | None = None,
    names: Sequence[Any] | None = None,
) -> Rows:
    """Find working coordinates for X and return its rows; small tables are merged first."""
    small = (X.shape[0] if weights is None else np.count_nonzero(weights)) <= MERGED_ROWS
    if small:
        X, weights, (labels, units) = merge_duplicates(X, weights, [labels, units])
    complete = not has_empty_cells(X)
    if small and weights is not None and not complete:
        source, weights = _apart_where_empty(X, weights, labels)
        X, labels, units = (None if each is None else each[source] for each in (X, labels, units))

    n, p = X.shape
    size = max(PROFILED_ROWS, 2 * p)
    index, counts = np.arange(min(n, size)), weights
    if n > size:
        index, counts = draw_rows(n, weights, size, np.random.default_rng(0))
    sample, counts = np.asarray(X[index]), np.ones(len(index)) if counts is None else counts
    if not complete:
        if n > size:
            sample, counts = _with_sparse_columns(X, weights, sample, counts)
        _refuse_empty_columns(sample, range(p) if names is None else names)

    columns = find_columns(sample, counts, varying=np.zeros(p, bool))
    rows = rows_of(X)(X, columns, weights, labels, n_jobs, on_pass, units, complete)
    while len(columns.redundant):
        columns = _keep_broken_relations(rows, sample, counts)
        if columns is rows.columns:
            break
        rows = replace(rows, columns=columns)  # the relations left are fitted anew, so check again
    if not len(columns.kept):
        raise ValueError(
            "All training rows are equal, so X amounts to 1 sample and has no spread to model. "
            "Pass at least two different rows with positive weight."
        )
    if blur_ties:
        columns = replace(columns, ties=find_ties(columns.standardize(sample)[1:], counts))
    return replace(rows, columns=columns)


def merge_duplicates(
    X: Table, weights: Array | None, codes: list[Array | None]
) -> tuple[Array, Array, list[Array | None]]:
    """Sort the rows that have weight, and merge those with equal values and equal `codes`."""
    index = np.arange(X.shape[0]) if weights is None else np.flatnonzero(weights)
    X = np.asarray(X[index])
    order = np.argsort(X[:, 0])
    first = np.diff(X[order, 0].astype(float), prepend=-np.inf) > 0
    if not first.all():
        keys = np.column_stack([X, *(each[index] for each in codes if each is not None)])
        order = np.lexsort(keys.T[::-1])
        keys = np.where(keys == keys, keys, np.inf) if has_empty_cells(keys) else keys
        first[0], first[1:] = True, (keys[order[1:]] != keys[order[:-1]]).any(axis=1)
    counts = np.bincount(np.cumsum(first) - 1, None if weights is None else weights[index][order])
    chosen = order[first]
    codes = [None if each is None else each[index[chosen]] for each in codes]
    return X[chosen], counts.astype(float), codes


def _apart_where_empty(X: Array, weights: Array, labels: Array | None) -> tuple[Array, Array]:
    """Return which merged row each training row is, and its weight.

    Many rows may be equal only because most of their cells are empty. Completed as one, they would
    make a clump, so they are cut back to the usual weight. A row that tells nothing is dropped.
    """
    empty = np.isnan(X)
    copies = weights // max(np.median(weights), weights.sum() / MERGED_ROWS)
    copies = np.where(empty.any(axis=1) & (copies >= PILE_ROWS), copies, 1).astype(int)
    if not empty.all():
        copies[empty.all(axis=1) & (labels is None or labels < 0)] = 0
    source = np.repeat(np.arange(len(X)), copies)
    return source, weights[source] / copies[source]


def _with_sparse_columns(
    X: Table, weights: Array | None, sample: Array, counts: Array
) -> tuple[Array, Array]:
    """Add rows to a sample for each column of which it holds too few cells to give a spread."""
    seen = np.count_nonzero(~np.isnan(sample), axis=0)
    for column in np.flatnonzero(seen < PROFILED_ROWS**0.5):
        found = ~np.isnan(np.asarray(X[:, column]))
        index = np.flatnonzero(found if weights is None else found & (weights > 0))
        index = index[:: 1 + int(len(index) / PROFILED_ROWS**0.5)]
        sample = np.concatenate([sample, np.asarray(X[index])])
        counts = np.r_[counts, np.full(len(index), counts.min())]
    return sample, counts


def _refuse_empty_columns(sample: Array, names: Sequence[Any]) -> None:
    seen = np.count_nonzero(~np.isnan(sample), axis=0)
    empty = seen < min(2, len(sample))
    if empty.any():
        raise ValueError(
            f"All training cells, or all but one, are empty in {listed(names, empty)}, so no "
            "spread can be learnt. Drop such columns, for example with a ColumnTransformer."
        )


def _keep_broken_relations(rows: Rows, sample: Array, counts: Array) -> Columns:
    """Restore the columns that only looked redundant, such as one that is rarely nonzero."""
    columns = rows.columns
    broken, size = rows.sum(partial(_sum_breaches, columns))
    if not broken.any():
        return columns
    restored = columns.redundant[broken > 0]
    varying = np.zeros(len(columns.center), bool)
    varying[np.r_[columns.kept, restored]] = True
    # The sample says nothing of the spread of a column that is constant in it.
    typical = columns.scale[restored] * size[broken > 0] / broken[broken > 0]
    scale = columns.scale.copy()
    flat = np.nanmin(sample[:, restored], axis=0) == np.nanmax(sample[:, restored], axis=0)
    scale[restored[flat]] = typical[flat]
    return replace(find_columns(sample, counts, varying), scale=scale)


def _sum_breaches(columns: Columns, block: Block) -> Sums:
    breaches = columns.breaches(block.X)
    if block.weights is not None:
        breaches = breaches[:, block.weights > 0]
    return np.count_nonzero(breaches, axis=1), breaches.sum(axis=1)
