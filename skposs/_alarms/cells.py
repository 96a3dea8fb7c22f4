"""The sharp score: a density of many small Gaussians, for rows that reject the small mixture.

Each k-means cell is a component whose covariance leans on the cells' pooled one. Nothing is
assumed of this density: its possibilities come from the ranks of cross-fitted scores.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from skposs._alarms.gross_values import gross_rows
from skposs._calibration.scores import Depth, collect_scores
from skposs._data.rows import Rows
from skposs._data.splits import deal_folds, generator_from, halves
from skposs._data.validation import most_components
from skposs._data.weighted import distinct_values
from skposs._mixture.linalg import diagonals
from skposs._mixture.model import Mixture
from skposs._search.kmeans import kmeans
from skposs._typing import Array

MOST_CELLS = 64
FOLDS = 10
# Cells are fitted to at most this many rows. A larger table can spare half of its own for ranks.
FITTED_ROWS = 8192
# The shares of the pooled covariance that may go to its diagonal.
SHRINKAGES = np.geomspace(1e-6, 0.1, 11)
# The variance along a rare flag: so large that raising the flag costs nothing.
FLAT = 1e6
LEAST_VARIANCE = 1e-6
SMOOTH = 8
TIES = 1
MADE_UP = 0.5


@dataclass(frozen=True, eq=False)
class CellPlan:
    """What all folds share, found once from rows in memory. Arrays are in working coordinates."""

    Z: Array  # (d, n)
    scales: Array  # (d, 1): the columns' standard deviations, without the gross rows
    floor: Array  # (d,): the variance that rounding hides
    gross: Array  # (n,) bool
    rare: Array  # (d,) bool: the rare flags
    order: Array  # (n,): the order in which rows become the first centers
    n_cells: int
    members: Array | None  # (n_cells, n): given memberships, in place of k-means
    shrinkage: float = 0.0

    @classmethod
    def of(cls, rows: Rows, rare: Array, components: Mixture | None) -> CellPlan:
        """Plan as many cells as `components` has, or as the rows can afford if it is None."""
        Z, counts, d = rows.block.Z, rows.counts, rows.n_features
        gross = gross_rows(Z, counts)
        kept = counts * ~gross
        variances = np.square(Z - Z @ kept[:, None] / kept.sum()) @ kept / kept.sum()
        variances[variances < 1e-20] = 1
        steps = [np.median(np.diff(u)) if len(u := np.unique(z[~gross])) > 1 else 1.0 for z in Z]
        floor = np.square(steps) / 12 + LEAST_VARIANCE * variances
        if components is None:
            n_cells = min(int(np.sqrt(min(len(rows), rows.total))), MOST_CELLS, most_components(d))
            members = None
        else:
            n_cells, members = components.n_clusters, components.posterior(rows.block)[0]
        order = np.argsort(generator_from(rows).exponential(size=len(rows)) / counts)
        plan = cls(Z, np.sqrt(variances)[:, None], floor, gross, rare, order, n_cells, members)
        return replace(plan, shrinkage=plan._best_shrinkage(counts))

    def fit(self, weights: Array) -> Mixture:
        """Return the cells of the rows under these `weights` (n,)."""
        Z, effects = _without_flags(self.Z, weights * ~self.gross, self.rare)
        members = self._memberships(Z, weights)
        sizes, d = members.sum(axis=1), len(Z)
        means = members @ Z.T / sizes[:, None]
        scatters = np.empty((len(sizes), d, d))
        for out, mean, own in zip(scatters, means, members, strict=True):
            index = np.flatnonzero(own > 1e-12)
            residuals = (Z[:, index] - mean[:, None]) * np.sqrt(own[index])
            np.matmul(residuals, residuals.T, out=out)
        plain = len(sizes) - bool(weights[self.gross].any() and len(sizes) > 1)
        spare = np.maximum(sizes - 1, 0)
        pooled = scatters[:plain].sum(axis=0) / max(spare[:plain].sum(), 1)
        made_up = MADE_UP * d
        covariances = (scatters + made_up * pooled) / (spare + made_up)[:, None, None]
        covariances *= 1 - self.shrinkage
        diagonals(covariances)[...] += self.shrinkage * diagonals(pooled)
        if self.members is None and self.n_cells > 2:
            covariances *= 1 + SMOOTH / (d - self.rare.sum()) ** 2
        diagonals(covariances)[...] += self.floor + 1e-12 * diagonals(covariances)
        if self.rare.any():
            covariances += FLAT * effects @ effects.T
        return Mixture.gaussian(sizes / sizes.sum(), means, covariances)

    def _memberships(self, Z: Array, weights: Array) -> Array:
        """Return each cell's weight on each row. The gross rows, if any, are the last cell."""
        kept, members = weights * ~self.gross, self.members
        if members is None:
            # Rounded, so that the columns' units cannot decide a tie.
            view = (Z / self.scales).round(6)
            first = self.order[kept[self.order] > 0][: self.n_cells]
            centers = view.T[first][None, None]
            members = kmeans(view[None], kept, len(first), None, tries=1, steps=4, centers=centers)[
                0
            ]
        members = np.vstack([members * kept, weights * self.gross])
        return members[members.sum(axis=1) > 1e-9]

    def _best_shrinkage(self, weights: Array) -> float:
        """Return the shrinkage under which rows, each left out in turn, are likeliest.

        Leaving a row out is a rank-one change, so one eigendecomposition serves every row and
        every shrinkage (Hoffbeck and Landgrebe, 1996).
        """
        weights = weights * ~self.gross
        Z = _without_flags(self.Z, weights, self.rare)[0][~self.rare]
        members = self._memberships_for_shrinkage(weights)
        sizes = members.sum(axis=1)
        cell = members.argmax(axis=0)
        residuals = (Z - (Z @ members.T / sizes)[:, cell]) * np.sqrt(weights)
        spare = max(weights.sum() - len(sizes) - 1, 1)
        variances = np.square(residuals).sum(axis=1) / spare + self.floor[~self.rare]
        residuals /= np.sqrt(variances * spare)[:, None]
        _, roots, axes = np.linalg.svd(residuals, full_matrices=False)
        growth = sizes[cell] / np.maximum(sizes[cell] - weights, 1e-9)
        scored = (weights > 0) & (sizes[cell] > weights + 1e-6)
        shrinkages = SHRINKAGES[:, None]
        spreads = (1 - shrinkages) * roots**2 + shrinkages
        distances = (roots**2 / spreads) @ np.square(axes[:, scored]) * growth[scored]
        rest = np.maximum(1 - (1 - shrinkages) * distances, 1e-12)
        log_determinants = np.log(spreads).sum(axis=1) + (len(Z) - len(roots)) * np.log(SHRINKAGES)
        misfit = (
            np.log(rest) + spare * (growth / np.maximum(weights, 1e-9))[scored] * distances / rest
        )
        loss = misfit @ weights[scored] + log_determinants * weights[scored].sum()
        return float(SHRINKAGES[::-1][loss.round(6)[::-1].argmin()])

    def _memberships_for_shrinkage(self, weights: Array) -> Array:
        return self._memberships(_without_flags(self.Z, weights, self.rare)[0], weights)


def fit_cells(rows: Rows, rare: Array, components: Mixture | None) -> Depth:
    """Return the score of cells that were fitted to the rows, or to a sample of them."""
    sample = rows.sample(FITTED_ROWS, np.random.default_rng(0))
    return Depth(CellPlan.of(sample, rare, components).fit(sample.counts))


def cross_fit_cells(
    rows: Rows, rare: Array, components: Mixture | None
) -> tuple[Depth, tuple[Array, Array]]:
    """Return the cells' score, and the rows' held-out scores, increasing, with their weights."""
    if len(rows) > FITTED_ROWS:
        fitted, held = halves(rows)
        score = fit_cells(fitted, rare, components)
        return score, collect_scores(held, score)
    rows = rows.sample(FITTED_ROWS, np.random.default_rng(0))
    rows, fold = deal_folds(rows, FOLDS, generator_from(rows))
    plan = CellPlan.of(rows, rare, components)
    cells, log_density = plan.fit(rows.counts), np.empty(len(rows))
    for each in np.unique(fold):
        held = np.flatnonzero(fold == each)
        log_density[held] = plan.fit(rows.counts * (fold != each)).log_density(
            rows.take(held).block
        )
    # All folds' densities are measured from the same height, that of the whole score.
    depths = np.sqrt(2 * np.maximum(np.logaddexp.reduce(cells.log_peaks) - log_density, 0))
    return Depth(cells), distinct_values(depths.round(7), rows.counts)


def _without_flags(Z: Array, weights: Array, rare: Array) -> tuple[Array, Array]:
    """Return the rows as if no rare flag were raised, and the effect (d, flags) of raising each.

    Effects are those of a linear regression, where they pass three standard errors.
    """
    if not rare.any():
        return Z, np.empty((len(Z), 0))
    flags, roots = Z[rare], np.sqrt(weights)
    design = np.vstack([flags, np.ones(len(weights))]) * roots
    effects = np.linalg.lstsq(design.T, (Z * roots).T, rcond=1e-9)[0][:-1].T
    effects *= np.square(effects) * (np.square(flags) @ weights) > 3**2
    effects[rare] = np.eye(len(flags))
    return Z - effects @ flags, effects
