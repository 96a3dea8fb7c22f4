"""The sharp score: a density of many small Gaussians, for rows that reject the small mixture.

Each k-means cell is a component whose covariance leans on the cells' pooled one. Nothing is
assumed of this density: its possibilities come from the ranks of cross-fitted scores.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from skposs._calibration.scores import Depth, collect_scores
from skposs._data.columns import Columns
from skposs._data.rows import Rows
from skposs._data.splits import deal_folds, generator_from, halves
from skposs._data.ties import find_ties
from skposs._data.validation import most_components
from skposs._data.weighted import distinct_values
from skposs._data.wild import wild_rows
from skposs._mixture.e_step import moments_of
from skposs._mixture.linalg import diagonals
from skposs._mixture.model import Mixture
from skposs._mixture.shrinkage import best_shrinkage, pooled_covariance, topped_up
from skposs._search.kmeans import kmeans
from skposs._typing import Array

# There are sqrt(rows) cells, up to this many: prediction costs a distance for each.
MOST_CELLS = 64
# Each cell also sees this many rows for each column that have the cells' pooled covariance.
MADE_UP_ROWS = 0.5
FOLDS = 10
# Cells are fitted to at most this many rows. A larger table can spare half of its own for ranks.
FITTED_ROWS = 8192
# A column that leaves its usual value more seldom than this has the variance of one that does not.
SPARSE_SHARE = 0.1
# The variance along a rare flag: so large that raising the flag costs nothing.
FLAT = 1e6
# A rare flag moves another column only if that shows by this many standard errors.
CLEAR_EFFECT = 3.0


def cross_fit_cells(
    rows: Rows, rare: Array, small: Mixture, many: bool
) -> tuple[Depth, tuple[Array, Array]]:
    """Return the cells' score, and the rows' held-out scores, increasing, with their weights.

    `rare` (d,) marks the rare flags. Unless there are to be `many`, the cells are the `small`
    mixture's components.
    """
    if len(rows) > FITTED_ROWS:
        fitted, held = halves(rows)
        score = fit_cells(fitted, rare, small, many)
        return score, collect_scores(held, score)
    rng = generator_from(rows)
    rows, fold = deal_folds(rows.sample(FITTED_ROWS, rng), FOLDS, rng)
    plan = CellPlan.of(rows, rare, small, many)
    log_density = np.empty(len(rows))

    def hold_out(each: int) -> None:
        index = np.flatnonzero(fold == each)
        weights = rows.counts * ((fold != each) | (fold < 0))
        log_density[index] = plan.fit(weights).log_density(rows.block.select(index))

    rows.each(hold_out, np.unique(fold).tolist())
    cells = plan.fit(rows.counts)
    # Every fold's density is measured from the same height, that of the score itself.
    depths = np.sqrt(2 * np.maximum(np.logaddexp.reduce(cells.log_peaks) - log_density, 0))
    return Depth(cells), distinct_values(depths.round(7), rows.counts)


def fit_cells(rows: Rows, rare: Array, small: Mixture, many: bool) -> Depth:
    """Return the score of cells that were fitted to the rows, or to a sample of them."""
    sample = rows.sample(FITTED_ROWS, np.random.default_rng(0))
    return Depth(CellPlan.of(sample, rare, small, many).fit(sample.counts))


@dataclass(frozen=True, eq=False)
class CellPlan:
    """What all folds share, found once from rows in memory."""

    rows: Rows  # unweighted, in working coordinates
    stds: Array  # (d, 1): without the wild rows
    floor: Array  # (d,): the variance that rounding hides
    wild: Array  # (n,) bool: these rows share one more cell, so that they blind no other
    rare: Array  # (d,) bool
    sparse: Array  # (d,) bool: other columns that are nearly always at their median, which is 0
    members: Array | None  # (cells, n), or None for k-means
    seeds: Array  # (n,): the order in which rows become k-means' first centers
    n_cells: int
    shrinkage: float = 0.0

    @classmethod
    def of(cls, rows: Rows, rare: Array, small: Mixture, many: bool) -> CellPlan:
        """Examine the columns, and choose the shrinkage."""
        Z, counts = rows.block.Z, rows.counts
        wild = wild_rows(Z, counts)
        shares = counts * ~wild / (counts @ ~wild)
        stds = np.sqrt(np.square(Z - Z @ shares[:, None]) @ shares)
        stds[stds < 1e-10] = 1
        ties = find_ties(Z[:, ~wild], counts[~wild])
        sparse = ((Z != 0) @ counts < SPARSE_SHARE * rows.total) & ~rare
        floor = 1e-14 * stds**2 + (0 if ties is None else ties.rounding * ~(rare | sparse))
        members = None if many else small.posterior(rows.block)[0]
        # Measured by the spread within the small mixture's groups, the gaps between them stay wide.
        within = np.sqrt(small.weights @ diagonals(small.covariances))
        stds = np.minimum(stds, np.maximum(within, np.sqrt(floor)))
        # The folds share most of their seeds with the whole, so their cells are like its own.
        seeds = np.argsort(generator_from(rows).exponential(size=len(rows)) / counts)
        n_cells = min(int(np.sqrt(min(len(rows), rows.total))), MOST_CELLS, most_components(len(Z)))
        plan = cls(_as_rows(Z), stds[:, None], floor, wild, rare, sparse, members, seeds, n_cells)
        Z = _without_flags(Z, shares * rows.total, rare)[0]
        members = plan._memberships(Z, counts * ~wild)
        return replace(plan, shrinkage=best_shrinkage(Z[~rare], members, floor[~rare]))

    def fit(self, weights: Array) -> Mixture:
        """Return the cells of the rows under these `weights` (n,)."""
        tame = weights * ~self.wild if weights @ ~self.wild else weights
        Z, effects = _without_flags(self.rows.block.Z, tame, self.rare)
        members = self._memberships(Z, tame)
        k = len(members)
        if (weights - tame).any():
            members = np.vstack([members, weights - tame])
        moments = moments_of((_as_rows(Z) if effects.size else self.rows).block, members)
        counts, means, covariances = moments.counts, moments.means, moments.covariances
        del moments  # on a wide table, each stack of covariances is much of the memory

        pooled = pooled_covariance(counts[:k], covariances[:k])
        covariances = topped_up(counts, covariances, pooled, MADE_UP_ROWS * len(Z))
        covariances *= 1 - self.shrinkage
        diagonals(covariances)[...] += self.shrinkage * diagonals(pooled) + self._floor(weights)
        if effects.size:
            covariances += FLAT * effects @ effects.T
        diagonals(covariances)[...] *= 1 + 1e-13
        return Mixture.gaussian(counts / weights.sum(), means, covariances)

    def _floor(self, weights: Array) -> Array:
        """Add to `floor` a share of the variance of each sparse column's other values."""
        floor, Z = self.floor.copy(), self.rows.block.Z[self.sparse]
        seen = (Z != 0) * weights
        seen *= ~self.wild | (seen @ ~self.wild == 0)[:, None]
        floor[self.sparse] += SPARSE_SHARE * (seen * Z**2).sum(axis=1) / seen.sum(axis=1).clip(1e-9)
        return floor

    def _memberships(self, Z: Array, weights: Array) -> Array:
        """Return each cell's weight on each row, (cells, n); empty cells drop out."""
        members = self.members
        if members is None:
            # Single precision is faster, and too coarse for the columns' units to decide a tie.
            view = (Z / self.stds).clip(-FLAT, FLAT).astype(np.float32)[None]
            first = self.seeds[weights[self.seeds] > 0][: self.n_cells]
            start = view[0].T[first][None, None]
            rng = np.random.default_rng(0)
            members = kmeans(view, weights, len(first), rng, tries=1, steps=4, centers=start)[0]
        members = members * weights
        return members[members.sum(axis=1) > 1e-9 * weights.sum()]


def _as_rows(Z: Array) -> Rows:
    return Rows(Z.T, Columns.all_kept(np.zeros(len(Z)), np.ones(len(Z))))


def _without_flags(Z: Array, weights: Array, rare: Array) -> tuple[Array, Array]:
    """Return the rows as if no rare flag were raised, and the effect (d, flags) of raising each."""
    if not rare.any():
        return Z, np.empty((len(Z), 0))
    flags, roots = Z[rare], np.sqrt(weights)
    design = np.vstack([flags, np.ones(len(weights))]) * roots
    effects = np.linalg.lstsq(design.T, (Z * roots).T, rcond=1e-9)[0][:-1].T
    effects *= np.square(effects) * (np.square(flags) @ weights) > CLEAR_EFFECT**2
    effects[rare] = np.eye(len(flags))
    return Z - effects @ flags, effects
