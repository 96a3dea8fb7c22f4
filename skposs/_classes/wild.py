"""Wild cells: codes such as -999 and slips of units, which are read as empty."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc, xlogy

from skposs._classes.warp import columns_of
from skposs._data.block import Block
from skposs._data.rows import Rows
from skposs._saving.records import saved_as
from skposs._typing import Array

# A value is wild if a gap of this many times their range parts it from the column's others.
GAP = 3.0
# At most this share of a column's distinct values can be wild on each side, or else one value.
WILD_SHARE = 0.05
# Fewer rows do not show a column's range.
FEWEST_ROWS = 20
# Far values whose labels are this unlikely by chance tell the class, and are kept.
LEVEL = 1e-3


@saved_as("fences")
@dataclass(frozen=True, eq=False)
class Fences:
    """The limits of each working coordinate, outside which a cell is wild."""

    low: Array  # (d, 1)
    high: Array  # (d, 1)
    crossed: Array  # (d, 1) bool: the columns in which a training row was wild

    def wild(self, Z: Array) -> Array:
        """Mark the wild cells of Z (d, m). A row that is mostly far out is junk, and has none."""
        outside = (self.low > Z) | (self.high < Z)
        return outside & (2 * outside.sum(axis=0) <= len(Z)) if outside.any() else outside

    def applied(self, block: Block, where: Array | bool = True) -> Block:
        """Return the rows with their wild cells empty, in the columns marked by `where`."""
        wild = self.wild(block.Z) & where
        return block.without(wild) if wild.any() else block


def fenced(rows: Rows, fences: Fences) -> Rows:
    """Return training rows whose wild cells are empty whenever they are read."""

    def emptied(block: Block) -> Array:
        return np.where(columns_of(fences.wild(block.Z), rows.columns), np.nan, block.X)

    return replace(rows, fill=emptied, complete=False) if fences.crossed.any() else rows


def find_fences(rows: Rows) -> Fences:
    """Grow each column's range from its central values, for as long as no gap is in the way.

    A skewed column has no such gap, so all of it is kept. Distinct values count and not rows,
    so a code is found however common it is.
    """
    assert rows.labels is not None
    Z = rows.columns.standardize(rows.X)[1:]
    least, most = np.nanmin(Z, axis=1, keepdims=True), np.nanmax(Z, axis=1, keepdims=True)
    low, high = _central_range(Z)
    whole = (high <= low) | (rows.total < FEWEST_ROWS)
    low, high = np.where(whole, least, low), np.where(whole, most, high)
    while True:
        reach = GAP * (high - low)
        near = (low - reach <= Z) & (high + reach >= Z)
        if not (near & ((low > Z) | (high < Z))).any():
            break
        low = Z.min(axis=1, keepdims=True, where=near, initial=np.inf)
        high = Z.max(axis=1, keepdims=True, where=near, initial=-np.inf)
    far = ~near & ~np.isnan(Z)
    for j in np.flatnonzero(far.any(axis=1)):
        if _tells_class(far[j], rows.labels, rows.counts):
            low[j], high[j] = least[j], most[j]
    reach = np.where(high > low, GAP * (high - low), np.inf)
    fences = Fences(low - reach, high + reach, whole)
    return replace(fences, crossed=fences.wild(Z).sum(axis=1, keepdims=True) > 0)


def _central_range(Z: Array) -> tuple[Array, Array]:
    """Return each column's range without its outermost distinct values; empty if it has few."""
    ordered = np.sort(Z, axis=1)
    ranks = np.cumsum(np.diff(ordered, axis=1, prepend=-np.inf) > 0, axis=1)
    n_values = ranks[:, -1:]
    dropped = np.ceil(WILD_SHARE * n_values)
    first, last = ((ranks < rank).sum(axis=1) for rank in (1 + dropped, n_values - dropped))
    last = np.where(n_values[:, 0] < 5, first, last)  # two values' distance is no range
    ends = np.take_along_axis(ordered, np.c_[first, last].clip(max=Z.shape[1] - 1), axis=1)
    ends = np.nan_to_num(ends)
    return ends[:, :1], ends[:, 1:]


def _tells_class(far: Array, labels: Array, weights: Array) -> bool:
    """Tell whether a class lives where the rows are `far`, or they fail a G-test on its label."""
    totals, seen = (np.bincount(labels + 1, each)[1:] for each in (weights, weights * far))
    if not seen.any():
        return False
    expected = totals * (seen.sum() / totals.sum())
    statistic = 2 * xlogy(seen, seen / expected).sum()
    return bool((seen == totals).any() or chdtrc(len(totals) - 1, statistic) < LEVEL)
