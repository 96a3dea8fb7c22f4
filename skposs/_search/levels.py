"""Repeated values, such as codes, scores and exact zeros, which must not pass for clusters.

Likelihood rewards any split between a column's repeated values, whatever the other columns say.
A split should count for what it explains of those. In a column of few values, blur can see to
that before EM starts. A pile in a column that is otherwise continuous cannot be blurred enough
without hiding real gaps, so there the criterion takes the reward back.
"""

from dataclasses import replace

import numpy as np
from scipy.special import entr

from skposs._data.rows import Rows
from skposs._data.ties import PILE_ROWS, Ties
from skposs._data.training import PROFILED_ROWS
from skposs._data.weighted import distinct_values
from skposs._mixture.em import Fit
from skposs._mixture.linalg import diagonals
from skposs._search.bulk import COVERAGE
from skposs._typing import Array

# A column has few values if those with LEVEL_SHARE each hold the bulk of its rows, and have the
# entropy of at most this many equal ones.
MOST_LEVELS, LEVEL_SHARE = 6, 0.02
# A cluster sits on a pile if its variance is at most this many times the pile's blur.
ON_A_PILE = 4.0


def with_levels_blurred(rows: Rows) -> Rows:
    """Return the rows with enough blur in each column of few values."""
    ties = rows.columns.ties
    if ties is None or rows.n_features == 1:  # a lone column has no others to explain
        return rows
    sample = rows.sample(PROFILED_ROWS, np.random.default_rng(0))
    block = sample.block
    seen = np.ones(block.Z.shape, bool) if block.holes is None else ~block.holes
    needed = np.array(
        [
            _neutral_blur(z[known], sample.counts[known])
            for z, known in zip(block.Z, seen, strict=True)
        ]
    )
    rounding = np.maximum(ties.rounding, needed)
    piles = np.maximum(ties.pile_variances, needed[ties.pile_columns])
    blurred = Ties(rounding, ties.pile_columns, ties.pile_values, piles)
    return replace(rows, columns=replace(rows.columns, ties=blurred))


def unearned_gain(fit: Fit, ties: Ties | None) -> Array | float:
    """Return the log-likelihood (...) that a fit owes to one column, where it sits on a pile.

    That is what its clusters gain in this column, beyond what they gain in the best other one.
    """
    mixture, q = fit.mixture, fit.mixture.n_clusters
    if ties is None or not len(ties.pile_columns) or q == 1 or mixture.n_features == 1:
        return 0.0
    blur = np.zeros(mixture.n_features)
    np.maximum.at(blur, ties.pile_columns, ties.pile_variances)
    on_a_pile = diagonals(fit.moments.covariances)[..., :q, :].min(axis=-2) < ON_A_PILE * blur
    if not on_a_pile.any():
        return 0.0
    sizes = fit.moments.counts[..., :q, None] + 1e-100
    n = sizes.sum(axis=-2, keepdims=True)
    variances = diagonals(mixture.covariances)[..., :q, :]
    gains = _column_gains(sizes / n, mixture.means[..., :q, :], variances)
    leads = gains - np.sort(gains)[..., -2:-1].clip(0)
    return n[..., 0, 0] * (leads * on_a_pile).max(axis=-1).clip(0)


def _column_gains(shares: Array, means: Array, variances: Array) -> Array:
    """Return (..., d): how much better than one Gaussian the clusters fit a row, in each column.

    They gain by being narrower, and pay for naming the cluster as far as the column tells it.
    That price is bounded from their overlaps (Kolchinsky and Tracey, 2017). Shapes: (..., q, d).
    """
    offsets = means - (shares * means).sum(axis=-2, keepdims=True)
    total = (shares * (variances + offsets**2)).sum(axis=-2, keepdims=True)
    own, other = variances[..., None, :], variances[..., None, :, :]
    gaps = np.square(means[..., None, :] - means[..., None, :, :]) / (own + other)
    overlaps = np.sqrt(2 * np.sqrt(own * other) / (own + other)) * np.exp(-np.minimum(gaps / 4, 50))
    price = -np.log((overlaps * shares[..., None, :, :]).sum(axis=-2))
    return (shares * (np.log(total / variances) / 2 - price)).sum(axis=-2)


def _neutral_blur(column: Array, weights: Array) -> float:
    """Return the least variance b, added to each value, at which no split of the levels pays.

    A split with entropy H leaves a variance W of the column's V. It gains
    log((V + b) / (W + b)) / 2 - H for each row, which is 0 at b = (V - W) / (exp(2H) - 1) - W.
    """
    values, counts = distinct_values(column, weights)
    levels = np.flatnonzero(counts >= max(PILE_ROWS, LEVEL_SHARE * counts.sum()))
    if len(levels) < 2 or counts[levels].sum() < COVERAGE * counts.sum():
        return 0.0
    shares = counts[levels] / counts[levels].sum()
    if entr(shares).sum() > np.log(MOST_LEVELS) + 1e-9:
        return 0.0
    values = values[levels] - shares @ values[levels]
    variance = shares @ values**2
    # Each cut in two, and then the cut between all levels.
    below, sums = np.cumsum(shares)[:-1], np.cumsum(shares * values)[:-1]
    between = np.r_[sums**2 / (below * (1 - below)), variance]
    entropy = np.r_[entr(below) + entr(1 - below), entr(shares).sum()]
    return float((between / np.expm1(2 * entropy) - (variance - between)).max())
