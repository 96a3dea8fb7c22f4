"""How much a recorded value hides: rounding, and values that many rows share exactly.

A Gaussian can gain unbounded likelihood by collapsing on tied values. So a tied value stands for
an interval, and EM uses the expected square over it: the value's own plus width**2 / 12.
"""

from dataclasses import dataclass

import numpy as np

from skposs._data.weighted import distinct_values
from skposs._saving.records import saved_as
from skposs._typing import Array

# A value with this share of the rows, and this many of them, is a pile: a floor, a cap, a zero.
PILE_SHARE = 0.05
PILE_ROWS = 5
# On a grid, it also outweighs its two neighbours this many times; less is a mode, coarsely rounded.
TOWERING = 4


@saved_as("ties")
@dataclass(frozen=True, eq=False)
class Ties:
    """Variances, in standardised units, that stand in for what the recording lost."""

    rounding: Array  # (d,)
    pile_columns: Array  # (piles,)
    pile_values: Array
    pile_variances: Array

    @classmethod
    def of_rounding(cls, rounding: Array) -> "Ties":
        """Return ties with no piles."""
        return cls(rounding, np.empty(0, int), np.empty(0), np.empty(0))

    def blur(self, Z: Array) -> Array:
        """Return the variance of each value of Z (d, m), broadcastable to its shape."""
        if not len(self.pile_columns):
            return self.rounding[:, None]
        blur = np.repeat(self.rounding[:, None], Z.shape[1], axis=1)
        pile, row = np.nonzero(np.abs(Z[self.pile_columns] - self.pile_values[:, None]) < 1e-6)
        blur[self.pile_columns[pile], row] = self.pile_variances[pile]
        return blur


def find_ties(Z: Array, weights: Array) -> Ties | None:
    """Describe the ties in the standardised columns Z (d, n); None if there are none."""
    rounding, piles = np.zeros(len(Z)), []
    ordered = np.sort(Z, axis=1)
    repeats = (ordered[:, 1:] == ordered[:, :-1]).any(axis=1) | (weights.max() >= 2)
    for column in np.flatnonzero(repeats).tolist():
        z = Z[column]
        seen = ~np.isnan(z)
        values, counts = distinct_values(z[seen], weights[seen])
        total = counts.sum()
        if len(values) < 2:
            continue
        step = _median_gap(values) if counts[counts >= 2].sum() > total / 2 else 0.0
        rounding[column] = step**2 / 12
        for pile in np.flatnonzero(counts >= max(PILE_SHARE * total, PILE_ROWS)):
            neighbours = counts[max(pile - 1, 0) : pile + 2].sum() - counts[pile]
            if step and counts[pile] <= TOWERING * neighbours:
                continue
            width = _pile_width(values, counts, int(pile))
            if width > 2.5 * step:  # on a plain grid the neighbours span two steps
                piles.append((column, values[pile], width**2 / 12))
    if not piles and not rounding.any():
        return None
    columns, values, variances = np.reshape(piles, (-1, 3)).T
    return Ties(rounding, columns.astype(int), values, variances)


def _median_gap(values: Array) -> float:
    gaps = np.sort(values[1:] - values[:-1])  # np.median takes ten times as long on so few
    return float(gaps[len(gaps) // 2] + gaps[(len(gaps) - 1) // 2]) / 2


def _pile_width(values: Array, counts: Array, pile: int) -> float:
    """Return the span of the nearest other rows that weigh half as much as the pile."""
    nearest = np.argsort(np.abs(values - values[pile]).round(9), kind="stable")[1:]
    mass = np.cumsum(counts[nearest])
    enough = np.searchsorted(mass, min(counts[pile], mass[-1]) / 2)
    return float(np.ptp(values[nearest[: enough + 1]]))
