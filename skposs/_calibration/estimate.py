"""A fitted mixture together with the number of rows behind each of its parts."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from skposs._mixture.e_step import Moments
from skposs._mixture.linalg import average, diagonals, inverse
from skposs._mixture.m_step import SMALLEST_VARIANCE
from skposs._mixture.model import Mixture
from skposs._saving.records import saved_as
from skposs._typing import Array

# With fewer rows than this for each feature, a full covariance needs so much widening that
# judging each feature on its own gives the sharper answer.
ROWS_PER_FEATURE = 1.5


@saved_as("estimate")
@dataclass(frozen=True, eq=False)
class Estimate:
    """Gaussian components with unbiased covariances."""

    mixture: Mixture
    counts: Array  # (k,): rows in each component
    purity: Array  # (k,): the mean responsibility of a component for its own rows
    diagonal: bool = False  # there were too few rows for correlations
    may_lack_a_group: bool = False  # nothing says that every group has rows here

    @property
    def total(self) -> float:
        """The number of rows."""
        return float(self.counts.sum())

    @property
    def covariance_rows(self) -> Array:
        """(k,): rows behind each covariance, made-up ones included."""
        return np.maximum(self.counts, _fewest_rows(self.mixture.means.shape, self.diagonal))

    @property
    def effective_rows(self) -> Array:
        """(k,): labelled rows that would pin each component down as well as these rows do."""
        fewest = _fewest_rows(self.mixture.means.shape, self.diagonal)
        return np.maximum(self.counts * self.purity, fewest)

    def ordered(self) -> Estimate:
        """Return the components in the order of their means, first column first."""
        order = np.lexsort(self.mixture.means.T[::-1].round(9))
        parts = {name: getattr(self, name)[order] for name in ("mixture", "counts", "purity")}
        return replace(self, **parts)

    def widened(self, extra: Array) -> Estimate:
        """Return this with `extra` (d, d) added to every covariance."""
        return replace(self, mixture=widened(self.mixture, extra))

    def merged(self) -> Estimate:
        """Return the one Gaussian with the mean and the variances of a diagonal mixture."""
        weights, means = self.mixture.weights, self.mixture.means
        mean = weights @ means
        variances = weights @ (diagonals(self.mixture.covariances) + (means - mean) ** 2)
        mixture = Mixture.gaussian(np.ones(1), mean[None], np.diag(variances)[None])
        return replace(self, mixture=mixture, counts=np.array([self.total]), purity=np.ones(1))


def widened(mixture: Mixture, extra: Array) -> Mixture:
    """Add `extra` (d, d) to every covariance, and keep the ratios of the peaks' heights."""
    wider = Mixture.gaussian(mixture.weights, mixture.means, mixture.covariances + extra)
    weights = softmax(np.log(mixture.weights) + mixture.log_peaks - wider.log_peaks)
    return replace(wider, weights=np.maximum(weights, 1e-300))


def too_few_rows(n_distinct: float, n_features: int, n_components: int = 1) -> bool:
    """Tell whether correlations must be left out."""
    return n_features > 1 and n_distinct - n_components <= ROWS_PER_FEATURE * n_features


def estimate_from(
    moments: Moments, purity: Array, *, diagonal: bool, observed: float = 1.0
) -> Estimate:
    """Make covariances unbiased, and top up small components with made-up rows.

    Where cells are empty, only the share `observed` of the rows counts as evidence.
    """
    counts, (k, d) = observed * moments.counts + 1e-12, moments.means.shape
    covariances = moments.covariances * np.eye(d) if diagonal else moments.covariances.copy()
    diagonals(covariances)[...] *= 1 + 1e-12
    diagonals(covariances)[...] += SMALLEST_VARIANCE
    scatters = covariances * counts[:, None, None]
    rows = np.maximum(counts, _fewest_rows((k, d), diagonal))
    if k > 1:
        pooled = average(counts, covariances) / max(counts.sum() - k, 1)
        own = np.maximum(counts - 1, 0)
        # The made-up rows have the pooled shape, but never make a wide component narrower.
        sizes = (inverse(pooled) * scatters).sum(axis=(1, 2)) / (d * np.maximum(own, 1))
        made_up = (rows - 1 - own + 1e-6) * np.maximum(sizes, 1)
        scatters += made_up[:, None, None] * pooled
    covariances = scatters / (rows - 1)[:, None, None]
    mixture = Mixture.gaussian(counts / counts.sum(), moments.means, covariances)
    return Estimate(mixture, counts, purity, diagonal)


def _fewest_rows(shape: tuple[int, ...], diagonal: bool) -> float:
    """Return the rows that a covariance is topped up to: below 2d + 2 its inverse is erratic."""
    k, d = shape
    return 2.0 if k == 1 else 4.0 if diagonal else 2.0 * d + 2
