"""The level sets of a Gaussian mixture in one variable."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_ndtr

from skposs._data.columns import FARTHEST
from skposs._mixture.model import log_sum, normalize
from skposs._typing import Array

# Where, in each component's own spreads, the slope is examined for a change of sign.
PROBES = np.linspace(-8, 8, 320)
# Newton's method needs about six steps; bisection, its fallback, needs this many.
MOST_STEPS = 100


@dataclass(frozen=True, eq=False)
class UnivariateMixture:
    """Density levels are named by their depth, as in `scores.Depth`: for one Gaussian, |z|."""

    weights: Array
    means: Array
    stds: Array

    def depth(self, x: Array) -> Array:
        """Return sqrt(2 * log(sum of the components' peaks / density)) for a vector."""
        return np.sqrt(np.maximum(-2 * log_sum(self._log_joint(self._standardized(x))), 0))

    @cached_property
    def turning_points(self) -> Array:
        """The modes and, between them, the antimodes."""
        grid = np.unique(self.means[:, None] + self.stds[:, None] * PROBES)
        rising = self._level_and_slope(grid)[1] > 0

        def slope(x: float) -> float:
            return self._level_and_slope(np.array([x]))[1][0]

        changes = np.flatnonzero(rising[1:] != rising[:-1])
        precision = 1e-13 * self.stds.min()
        return np.array([brentq(slope, *grid[i : i + 2], xtol=precision) for i in changes])

    @cached_property
    def least_depth(self) -> float:
        """The depth of the highest mode."""
        return float(self.depth(self.turning_points).min())

    def region(self, depth: float) -> list[float]:
        """Return the ends of the intervals that lie no deeper than `depth`."""
        inside = np.r_[False, self.depth(self.turning_points) <= depth, False]
        return list(self._crossings(np.array([depth]))[inside[1:] != inside[:-1], 0])

    def log_mass_below(self, depths: Array) -> Array:
        """Return the log-probability of lying deeper than each of `depths`."""
        far = np.full((1, len(depths)), np.inf)
        ends = np.concatenate([-far, self._crossings(depths), far])
        total = np.full(len(depths), -np.inf)
        for left, right in zip(ends[::2], ends[1::2], strict=True):  # the valleys
            low, high = ((end - self.means[:, None]) / self.stds[:, None] for end in (left, right))
            # Mirrored into the left tail, where the distribution function keeps its digits.
            outer, inner = log_ndtr(np.minimum(low, -high)), log_ndtr(np.minimum(high, -low))
            with np.errstate(divide="ignore"):
                masses = inner + np.log(-np.expm1(np.minimum(outer - inner, 0)))
            masses += np.log(self.weights)[:, None]
            total = np.logaddexp(total, np.logaddexp.reduce(masses))
        return np.where(depths > self.least_depth + 1e-12, np.minimum(total, 0), 0.0)

    def _crossings(self, depths: Array) -> Array:
        """Return (pieces, m): where each monotone piece has each depth, or else its nearer end."""
        turns = self.turning_points
        reach = self.stds[:, None] * (depths + 1)
        first, last = (self.means[:, None] - reach).min(0), (self.means[:, None] + reach).max(0)
        edges = np.vstack([first, np.repeat(turns[:, None], len(depths), axis=1), last])
        edge_depths = np.r_[np.inf, self.depth(turns), np.inf][:, None]
        pieces = np.arange(len(turns) + 1)
        tops, bottoms = pieces | 1, (pieces + 1) & ~1  # modes are the odd edges
        out = np.where(depths <= edge_depths[tops], edges[tops], edges[bottoms])
        crossed = (depths > edge_depths[tops]) & (depths < edge_depths[bottoms])
        levels = np.broadcast_to(-(depths**2) / 2, out.shape)
        out[crossed] = self._solve(levels[crossed], edges[tops][crossed], edges[bottoms][crossed])
        return out

    def _solve(self, levels: Array, above: Array, below: Array) -> Array:
        """Find each level between a point above it and one below, by bracketed Newton steps."""
        x = (above + below) / 2
        for _ in range(MOST_STEPS):
            level, slope = self._level_and_slope(x)
            above, below = np.where(level > levels, x, above), np.where(level > levels, below, x)
            with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
                newton = x + (levels - level) / slope
                bracketed = (newton - above) * (newton - below) <= 0
            x, previous = np.where(bracketed, newton, (above + below) / 2), x
            if (np.abs(x - previous) <= 1e-12 * self.stds.min() + 1e-15 * np.abs(x)).all():
                break
        return x

    def _level_and_slope(self, x: Array) -> tuple[Array, Array]:
        z = self._standardized(x)
        responsibilities, level = normalize(self._log_joint(z))
        return level, -(responsibilities * z / self.stds[:, None]).sum(axis=0)

    def _standardized(self, x: Array) -> Array:
        with np.errstate(over="ignore"):
            return ((x - self.means[:, None]) / self.stds[:, None]).clip(-FARTHEST, FARTHEST)

    def _log_joint(self, z: Array) -> Array:
        return self._log_peak_shares - z**2 / 2

    @cached_property
    def _log_peak_shares(self) -> Array:
        peaks = self.weights / self.stds
        return np.log(peaks / peaks.sum())[:, None]
