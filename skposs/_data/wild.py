"""Wild values: codes such as -999 and slips of units, which a wide gap parts from their column."""

import numpy as np

from skposs._typing import Array

# A value is wild if a gap of this many times their range parts it from the column's others.
GAP = 3.0
# Three or four values show no range, so among those the gap must be this wide: 0, 1 and -999.
CODE_GAP = 100.0
# At most this share of a column's distinct values can be wild on each side, or else one value.
WILD_SHARE = 0.05
# Fewer rows do not show a column's range.
FEWEST_ROWS = 20


def tame_range(Z: Array, n_rows: float) -> tuple[Array, Array]:
    """Return the least and the greatest value (d, 1) that is not wild in each column of Z (d, n).

    Each range grows from the central values for as long as no gap is in the way. A skewed column
    has no such gap, so all of it is kept. Distinct values count and not rows, so a code is found
    however common it is. NaN is ignored.
    """
    ordered = np.sort(Z, axis=1)
    least, most = np.nan_to_num([ordered[:, :1], np.fmax.reduce(ordered, axis=1, keepdims=True)])
    low, high, n_values = _central_range(ordered)
    low = np.where((n_values < 5) & ((low - least) / CODE_GAP <= most - low), least, low)
    high = np.where((n_values < 5) & ((most - high) / CODE_GAP <= high - least), most, high)
    whole = (high <= low) | (n_values < 3) | (n_rows < FEWEST_ROWS)
    low, high = np.where(whole, least, low), np.where(whole, most, high)
    while True:
        reach = GAP * (high - low)
        if ((low - reach <= least) & (high + reach >= most)).all():
            return least, most
        near = (low - reach <= Z) & (high + reach >= Z)
        if not (near & ((low > Z) | (high < Z))).any():
            return low, high
        low = np.where(near, Z, low).min(axis=1, keepdims=True)
        high = np.where(near, Z, high).max(axis=1, keepdims=True)


def wild_rows(Z: Array, weights: Array) -> Array:
    """Mark the rows of Z (d, n) that hold a wild value, unless those are most of the table."""
    low, high = tame_range(Z, weights.sum())
    wild = ((low > Z) | (high < Z)).any(axis=0)
    return wild & (weights @ wild < weights.sum() / 2)


def _central_range(ordered: Array) -> tuple[Array, Array, Array]:
    """Return each sorted column's range less its outermost distinct values, and their number."""
    ranks = np.cumsum(np.diff(ordered, axis=1, prepend=-np.inf) > 0, axis=1)
    n_values = ranks[:, -1:]
    dropped = np.ceil(WILD_SHARE * n_values)
    first, last = ((ranks < rank).sum(axis=1) for rank in (1 + dropped, n_values - dropped))
    ends = np.take_along_axis(ordered, np.c_[first, last].clip(max=ordered.shape[1] - 1), axis=1)
    ends = np.nan_to_num(ends)
    return ends[:, :1], ends[:, 1:], n_values
