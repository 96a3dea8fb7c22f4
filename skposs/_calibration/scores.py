"""Scores of strangeness, for new rows and for training rows as if they were new."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from skposs._calibration.estimate import Estimate, widened
from skposs._data.block import Block
from skposs._data.dask_rows import gathered
from skposs._data.rows import Rows, Sums
from skposs._data.training import MERGED_ROWS
from skposs._data.weighted import distinct_values
from skposs._mixture.linalg import diagonals
from skposs._mixture.model import Mixture, normalize
from skposs._saving.records import saved_as
from skposs._typing import Array

# A large table's scores are counted in bins of this width in log(1 + score), up to about 1e7.
BIN_WIDTH = 1e-3
BINS = 16_384
# A row shifts its own squared distance by about d**1.5 / rows of a standard deviation. With this
# many times d**1.5 rows in every component, that is not worth undoing.
MANY_ROWS = 200


@saved_as("depth")
@dataclass(frozen=True, eq=False)
class Depth:
    """sqrt(2 * log(sum of the components' peaks / density)): for one, the Mahalanobis radius."""

    mixture: Mixture

    def __call__(self, block: Block) -> Array:
        return self._from_distances(self.mixture.distances(block))

    def held_out(self, estimate: Estimate, block: Block) -> Array:
        """Score training rows, each taken out of the estimate that this score widens."""
        if estimate.counts.min() > MANY_ROWS * (self.mixture.n_features + 1) ** 1.5:
            return self(block)
        widening = self.mixture.covariances[:, :1, 0] / estimate.mixture.covariances[:, :1, 0]
        distances = estimate.mixture.distances(block)
        counts, rows = estimate.counts[:, None], estimate.covariance_rows[:, None]
        if len(counts) == 1:
            return self._from_distances(_downdated(distances, _one_copy(block), counts, rows))
        removed = normalize(estimate.mixture.log_joint(distances))[0] * _one_copy(block)
        # These responsibilities are not quite EM's, so a row may seem to exceed the scatter.
        distances = _downdated(distances, removed, counts, rows, least_rest=1 / rows) / widening
        distances -= 2 * np.log(np.maximum(1 - removed / counts, 1e-30))
        return self._from_distances(distances)

    def widened(self, extra: Array) -> "Depth":
        """Add `extra` (d, d) to the covariances, so that no score rises."""
        return Depth(widened(self.mixture, extra))

    @cached_property
    def log_peak_shares(self) -> Array:
        """(k, 1): each component's part in the sum of the peaks."""
        peaks = self.mixture.log_peaks
        return (peaks - np.logaddexp.reduce(peaks))[:, None]

    def _from_distances(self, distances: Array) -> Array:
        distances -= 2 * self.log_peak_shares
        squares = distances.min(axis=0)
        if len(distances) > 1:
            # The neighbours add between 0 and log(k), so single precision, which is five times
            # as fast, costs only 1e-7.
            distances -= squares
            terms = distances.clip(0, 150, out=distances).astype(np.float32)
            terms *= -0.5
            squares -= 2 * np.log(np.exp(terms, out=terms).sum(axis=0))
        return np.sqrt(squares.clip(0, np.inf, out=squares), out=squares)


@saved_as("largest_deviation")
@dataclass(frozen=True, eq=False)
class LargestDeviation:
    """The largest of a row's distances from the features' means, in standard deviations."""

    means: Array  # (d, 1)
    stds: Array  # (d, 1)

    @classmethod
    def of(cls, estimate: Estimate) -> "LargestDeviation":
        """Return the score of an estimate with one component."""
        return cls(estimate.mixture.means.T, np.sqrt(diagonals(estimate.mixture.covariances)).T)

    def __call__(self, block: Block) -> Array:
        deviations = np.abs((block.Z - self.means) / self.stds)
        return deviations.max(axis=0, initial=0, where=block.holes is None or ~block.holes)

    def widened(self, extra: Array) -> "LargestDeviation":
        """Add the diagonal of `extra` (d, d) to the variances."""
        return replace(self, stds=np.sqrt(self.stds**2 + diagonals(extra)[:, None]))

    def held_out(self, estimate: Estimate, block: Block) -> Array:
        """Score training rows, each taken out of the estimate."""
        counts, rows = estimate.counts, estimate.covariance_rows
        return np.sqrt(_downdated(self(block) ** 2, _one_copy(block), counts, rows))


Score = Depth | LargestDeviation


def collect_scores(rows: Rows, score: Callable[[Block], Array]) -> tuple[Array, Array]:
    """Return the rows' distinct scores, increasing, and their weights; bounded in number."""
    if len(rows) <= MERGED_ROWS:
        return distinct_values(gathered(rows.map(score)), rows.counts)
    (weights,) = rows.sum(partial(_count_scores, score))
    bins = np.flatnonzero(weights)
    return np.expm1((bins + 1) * BIN_WIDTH), weights[bins]


def _count_scores(score: Callable[[Block], Array], block: Block) -> Sums:
    bins = (np.log1p(score(block)) * (1 / BIN_WIDTH)).clip(0, BINS - 1).astype(np.intp)
    return (np.bincount(bins, block.weights, BINS).astype(float),)


def _one_copy(block: Block) -> Array | float:
    """Return the weight that leaves with each row: one of its copies, or all of a relative one."""
    if block.weights is None:
        return 1.0
    return np.where(block.weights % 1 == 0, np.minimum(block.weights, 1), block.weights)


def _downdated(
    distances: Array,
    removed: Array | float,
    counts: Array,
    rows: Array,
    least_rest: Array | float = 1e-12,
) -> Array:
    """Return squared distances to a Gaussian that has lost the weight `removed` of each row.

    Its mean rests on `counts` rows and its covariance on `rows`; this is Sherman-Morrison.
    """
    counts = np.maximum(counts, 2)
    removed = np.minimum(removed, np.minimum(counts, rows) - 1)
    growth = counts / (counts - removed)
    share = removed / (rows - 1)
    distances = distances * growth
    rest = np.maximum(1 - share * distances, least_rest)
    return distances * growth * (1 - share) / rest
