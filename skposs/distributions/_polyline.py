"""Linear interpolation that finds most values' knots by arithmetic, and not by a search."""

from dataclasses import dataclass

import numpy as np

from skposs._typing import Array

# So many that few cells hold a knot, and so few that they stay in the cache.
CELLS = 16_384


@dataclass(frozen=True, eq=False)
class Polyline:
    """`np.interp` over increasing knots, four times as fast within an expected range."""

    knots: Array
    heights: Array
    start: float
    width: float  # of a cell
    segments: Array  # (CELLS,): the knot before each cell; -1 where a search is needed
    slopes: Array  # after each knot, then NaN

    @classmethod
    def over(cls, knots: Array, heights: Array, low: float, high: float) -> "Polyline":
        """Cut the range from `low` to `high`, which are knots, into equal cells."""
        width = max((high - low) / (CELLS - 1), np.finfo(float).tiny)
        held = np.bincount(_cells(knots, low, width), minlength=CELLS)
        segments = np.where(held, -1, np.cumsum(held) - 1)
        segments[-1] = -1  # it takes all that lies above the range
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            slopes = np.append(np.diff(heights) / np.diff(knots), np.nan)
        return cls(knots, heights, low, width, segments, slopes)

    def __call__(self, x: Array) -> Array:
        segment = self.segments.take(_cells(x, self.start, self.width))
        with np.errstate(invalid="ignore", over="ignore"):
            out = x - self.knots.take(segment)
            out *= self.slopes.take(segment)
        out += self.heights.take(segment)
        rest = np.flatnonzero(np.isnan(out))
        out[rest] = np.interp(x[rest], self.knots, self.heights)
        return out


def _cells(x: Array, start: float, width: float) -> Array:
    with np.errstate(over="ignore"):
        position = x - start
        position *= 1 / width
    return position.clip(0, CELLS - 1, out=position).astype(np.intp)
