"""What a model need not pay for: irrelevant columns, and correlations that are not there."""

import numpy as np
from scipy.special import chdtri, ndtr
from scipy.stats import rankdata

from skposs._mixture.e_step import Moments
from skposs._mixture.linalg import average
from skposs._typing import Array

# About the 0.5% point of the Cramér-von Mises statistic for a Gaussian with fitted parameters.
NOT_GAUSSIAN = 0.2
# The chance that an irrelevant column is kept for its correlations.
CORRELATION_LEVEL = 0.005
# Cutting one Gaussian into slices does not put their means this many spreads apart.
PLAINLY_APART = 6.0


def promising_columns(clean: Array) -> Array:
    """Mark the columns of `clean` (d, n) that are not Gaussian or that correlate with another."""
    d, n = clean.shape
    uniform = ndtr(np.sort(_standardized(clean), axis=1))
    promising = np.square(uniform - (np.arange(n) + 0.5) / n).sum(axis=1) > NOT_GAUSSIAN
    ranks = _standardized(rankdata(clean, axis=1))
    statistic = np.square(ranks @ ranks.T) / n
    np.fill_diagonal(statistic, 0)
    return promising | (statistic.max(axis=1) > chdtri(1, CORRELATION_LEVEL / d))


def separating_columns(moments: Moments, n_clusters: int) -> Array:
    """Mark the columns in which some cluster lies plainly apart from the others."""
    counts, means = moments.counts[:n_clusters], moments.means[:n_clusters]
    within = counts @ moments.covariances[:n_clusters].diagonal(0, 1, 2) / counts.sum()
    return np.ptp(means, axis=0) > PLAINLY_APART * np.sqrt(within)


def looks_uncorrelated(moments: Moments, n_clusters: int, relevant: Array | None) -> bool:
    """Tell whether BIC prefers no correlations among the clustered rows, as after whitening."""
    counts, means = moments.counts[:n_clusters], moments.means[:n_clusters]
    n = counts.sum()
    offsets = means - counts @ means / n
    total = average(
        counts / n, moments.covariances[:n_clusters] + offsets[:, None] * offsets[..., None]
    )
    if relevant is not None:
        total = total[np.ix_(relevant, relevant)]
    d = len(total)
    if n < 2 * d or total.diagonal().min() <= 0:
        return False
    loss = np.log(total.diagonal()).sum() - np.linalg.slogdet(total)[1]
    return bool(n * loss < d * (d - 1) / 2 * np.log(n))


def _standardized(Z: Array) -> Array:
    return (Z - Z.mean(axis=1, keepdims=True)) / (Z.std(axis=1, keepdims=True) + 1e-12)
