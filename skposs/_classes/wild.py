"""Wild cells: codes such as -999 and slips of units, which are read as empty."""

from dataclasses import dataclass, replace

import numpy as np

from skposs._classes.relevance import chance_of_independence
from skposs._classes.warp import columns_of
from skposs._data.block import Block
from skposs._data.rows import Rows
from skposs._data.wild import GAP, tame_range
from skposs._saving.records import saved_as
from skposs._typing import Array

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
    """Put each column's fences beyond its tame values, unless the far ones tell the class."""
    assert rows.labels is not None
    Z = rows.columns.standardize(rows.X)[1:]
    low, high = tame_range(Z, rows.total)
    far = (low > Z) | (high < Z)
    for j in np.flatnonzero(far.any(axis=1)):
        if _tells_class(far[j], rows.labels, rows.counts):
            low[j], high[j] = np.nanmin(Z[j]), np.nanmax(Z[j])
    reach = np.where(high > low, GAP * (high - low), np.inf)
    fences = Fences(low - reach, high + reach, np.zeros(low.shape, bool))
    return replace(fences, crossed=fences.wild(Z).sum(axis=1, keepdims=True) > 0)


def _tells_class(far: Array, labels: Array, weights: Array) -> bool:
    """Tell whether a class lives where the rows are `far`, or they fail a G-test on its label."""
    totals, seen = (np.bincount(labels + 1, each)[1:] for each in (weights, weights * far))
    if not seen.any():
        return False
    by_chance = chance_of_independence(np.array([seen, (totals - seen).clip(0)]))
    return bool((seen == totals).any() or by_chance < LEVEL)
