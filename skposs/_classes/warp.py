"""Columns read as ranks, which suits those that are skewed or mostly zero."""

from dataclasses import dataclass, replace

import numpy as np

from skposs._data.block import Block
from skposs._data.columns import Columns
from skposs._data.rows import Rows
from skposs._saving.records import saved_as
from skposs._typing import Array

# The map is linear between this many quantiles of each column.
KNOTS = 17


@saved_as("warp")
@dataclass(frozen=True, eq=False)
class Warp:
    """An increasing map of each working coordinate to its standardised mid-rank."""

    knots: Array  # (d, KNOTS)
    ranks: Array  # (d, KNOTS)

    def applied(self, block: Block) -> Block:
        """Return the rows in the mapped coordinates; holes stay holes."""
        mapped = self._mapped(block.Z)
        if block.holes is not None:
            mapped[block.holes] = np.nan
        columns = Columns.all_kept(np.zeros(len(mapped)), np.ones(len(mapped)))
        return Block(mapped.T, columns, block.weights, block.labels)

    def rows(self, rows: Rows) -> Rows:
        """Return training rows that are mapped whenever they are read."""
        columns, earlier = rows.columns.exact, rows.fill

        def mapped(block: Block) -> Array:
            block = block if earlier is None else Block(earlier(block), columns, None, None)
            X = columns.user_points(self._mapped(block.Z).T)
            if block.holes is not None:
                X[columns_of(block.holes, columns)] = np.nan
            return X

        return replace(rows, columns=columns, fill=mapped)

    def _mapped(self, Z: Array) -> Array:
        inside = np.array(
            [np.interp(*each) for each in zip(Z, self.knots, self.ranks, strict=True)]
        )
        # Past the training rows the map goes on at its mean slope, so that far rows stay far.
        low, high = self.knots[:, :1], self.knots[:, -1:]
        slopes = (self.ranks[:, -1:] - self.ranks[:, :1]) / np.maximum(high - low, 1e-9)
        return inside + np.where(high > low, slopes, 1.0) * (Z - Z.clip(low, high))


def fit_warp(Z: Array, weights: Array) -> Warp:
    """Return the map for complete rows Z (d, n) with these weights."""
    Z, shares = Z[:, weights > 0], weights[weights > 0] / weights.sum()
    levels = np.linspace(0, 1, KNOTS) - 1e-9  # an exact tie must not depend on rounding
    knots, ranks = np.empty((2, len(Z), KNOTS))
    for z, own_knots, own_ranks in zip(Z, knots, ranks, strict=True):
        order = np.argsort(z)
        z, below = z[order], np.r_[0, np.cumsum(shares[order])]
        own_knots[:] = z[np.searchsorted(below[1:], levels)]
        own_ranks[:] = sum(below[np.searchsorted(z, own_knots, side)] for side in ("left", "right"))
    mapped = Warp(knots, ranks)._mapped(Z)
    spreads = np.sqrt(np.square(mapped - mapped @ shares[:, None]) @ shares[:, None])
    return Warp(knots, (ranks - 1) / np.where(spreads > 1e-9, spreads, 1.0))


def columns_of(cells: Array, columns: Columns) -> Array:
    """Turn a mask (d, m) into one (m, p). A total would bring a cell back, so it is marked too."""
    out = np.empty((len(columns.center), cells.shape[1]), bool)
    out[columns.kept], out[columns.redundant] = cells, cells.any(axis=0)
    return out.T
