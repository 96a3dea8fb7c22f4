"""The one splitter: halves and folds that keep the rows of a unit together."""

from dataclasses import replace
from typing import Any

import numpy as np

from skposs._data.dask_rows import gathered
from skposs._data.rows import Rows
from skposs._data.training import MERGED_ROWS
from skposs._typing import Array

# The held-out half falls short of half by at most this share of the rows, or by one row.
IMBALANCE = 0.01
# Rows in time order are held out in this many runs.
TIME_BLOCKS = 40


def check_groups(groups: Any, n_rows: int) -> Array | None:
    """Return each row's unit as a code from 0, in the order of first appearance."""
    if groups is None:
        return None
    groups = np.asarray(gathered(groups))
    if groups.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"groups has shape {groups.shape}; expected one name a row, ({n_rows},).")
    try:
        names, first, codes = np.unique(groups.ravel(), return_index=True, return_inverse=True)
        complete = all(names == names) and None not in names
    except TypeError:
        complete = False
    if not complete:
        raise ValueError("groups has empty cells or mixes types. Give every row its group's name.")
    return np.argsort(np.argsort(first))[codes]


def time_blocks(n_rows: int, weights: Array | None) -> Array:
    """Return units that are runs of adjacent rows, of equal weight."""
    if weights is None:
        sizes = np.diff(np.arange(TIME_BLOCKS + 1) * n_rows // TIME_BLOCKS)
        return np.repeat(np.arange(TIME_BLOCKS, dtype=np.int8), sizes)
    return ((np.cumsum(weights) - weights / 2) * (TIME_BLOCKS / weights.sum())).astype(np.int8)


def generator_from(rows: Rows) -> np.random.Generator:
    """Return a generator that the rows' values seed, in a way that their units do not change.

    Small tables arrive sorted, so a fixed seed would always hold out the same ranks.
    """
    values = rows.sample(256, np.random.default_rng(0)).block.Z
    return np.random.default_rng(int(1e4 * np.log1p(np.abs(values)).mean()))


def halves(rows: Rows) -> tuple[Rows, Rows]:
    """Deal every unit, or else every copy of every row, into a part to fit and one to hold out."""
    rng = generator_from(rows)
    counts: Array | float = 1.0 if rows.weights is None else rows.weights
    if rows.units is not None and np.ptp(rows.units):
        held = counts * _deal_units(rows, 2, rng).astype(np.float32)
        return _weighted(rows, counts - held), _weighted(rows, held)
    # Relative weights are not copies, so their rows stay whole.
    relative = bool(np.any(counts % 1))
    half, step = rows.total / 2, np.max(counts) if relative else 1
    while True:
        held = rng.integers(2, size=len(rows), dtype=np.uint8).astype(np.float32)
        if rows.weights is not None:
            held = held * counts if relative else rng.binomial(rows.weights.astype(np.int64), 0.5)
        if 0 <= half - held.sum(dtype=float) < max(step, 2 * IMBALANCE * half):
            return _weighted(rows, counts - held), _weighted(rows, 1.0 * held)


def deal_folds(rows: Rows, n_folds: int, rng: np.random.Generator) -> tuple[Rows, Array]:
    """Return rows in memory, with repeats perhaps cut into pieces, and each one's fold.

    Folds are stratified by label. A class that lies in one fold could not be learnt without it,
    so its rows get the fold -1, which is never held out.
    """
    if rows.units is not None and np.ptp(rows.units):
        fold = _deal_units(rows, n_folds, rng)
    else:
        rows, source = _with_copies_apart(rows, n_folds)
        fold = np.empty(len(rows), int)
        order = np.lexsort([rng.random(len(rows))[source], _strata(rows)])
        fold[order] = np.arange(len(rows)) % n_folds
    strata = _strata(rows)
    in_folds = np.bincount(np.unique(strata * n_folds + fold) // n_folds)
    return rows, np.where(in_folds[strata] > 1, fold, -1)


def design_effect(offsets: Array, weights: Array, units: Array) -> float:
    """Return how many rows of a unit are worth one independent row (Kish, 1965).

    It compares the units' totals of the `offsets` (d, n) with those of single rows.
    """
    units = np.unique(units, return_inverse=True)[1]
    totals = np.array([np.square(np.bincount(units, each * weights)).sum() for each in offsets])
    return max(float(np.mean(totals / (np.square(offsets) @ weights + 1e-12))), 1.0)


def _strata(rows: Rows) -> Array:
    return np.zeros(len(rows), int) if rows.labels is None else rows.labels.astype(int) + 1


def _deal_units(rows: Rows, n_folds: int, rng: np.random.Generator) -> Array:
    """Return each row's fold. Units take turns, class by class and in random order within one."""
    assert rows.units is not None
    _, first, units = np.unique(rows.units, return_index=True, return_inverse=True)
    order = np.lexsort([rng.random(len(first)), _strata(rows)[first]])
    return (np.argsort(order) % n_folds)[units]


def _with_copies_apart(rows: Rows, n_folds: int) -> tuple[Rows, Array]:
    """Cut repeated rows into one piece for each fold, if the columns make repeats likely.

    On a table of categories, repeats are separate observations, and holding all of them out would
    hide the category. Elsewhere they are copies, which must not vouch for one another. Also
    returns the row that each piece came from.
    """
    if rows.counts.max() < 2 or np.any(rows.counts % 1):
        return rows, np.arange(len(rows))
    shares = (np.unique(z, return_counts=True)[1] / len(rows) for z in rows.block.Z)
    likely = rows.total * np.prod([share @ share for share in shares]) > 1
    pieces = np.clip(rows.counts, 1, n_folds if likely else 1).astype(int)
    source = np.repeat(np.arange(len(rows)), pieces)
    return replace(rows.take(source), weights=(rows.counts / pieces)[source]), source


def _weighted(rows: Rows, weights: Array) -> Rows:
    rows = replace(rows, weights=weights)
    small = len(rows) <= MERGED_ROWS and weights.any()
    return rows.take(np.flatnonzero(weights)) if small else rows
