"""The M-step: from moments to the mixture of a given structure."""

from dataclasses import dataclass

import numpy as np

from skposs._mixture.e_step import Moments
from skposs._mixture.linalg import average, diagonals, inverse, transposed, whitening
from skposs._mixture.model import Mixture
from skposs._mixture.noise import (
    NOISE_DOF,
    NOISE_SHARE,
    background_covariance,
    clump_covariances,
    shape_parameters,
)
from skposs._mixture.projection import project
from skposs._typing import Array

# Stands for a Gaussian cluster beside Student noise.
GAUSSIAN_DOF = 1e6
# Keeps an empty component, or one on identical rows, positive definite.
SMALLEST_VARIANCE = 1e-24
NO_COUNTS = np.empty(0)


@dataclass(frozen=True, eq=False)
class Structure:
    """A family of mixtures; calling it is the M-step. The defaults are a plain Gaussian mixture.

    Components come in the order clusters, clumps, background.
    """

    covariance_type: str = "full"  # or "tied", "diag"
    n_directions: int | None = None  # the clusters differ in a subspace of this size
    relevant: Array | None = None  # (d,) bool; other columns are independent and shared
    uncorrelated: bool = False  # over all clusters, columns have no correlation; needs a subspace
    pooling: float = 0.0  # pulls covariances together by pooling * (size + 2) made-up rows
    shrinkage: float = 0.0  # the share of each covariance given to a common diagonal
    ridge: float = 1e-6  # of each column's variance, so that it has no units
    student: bool = False
    n_noise: int = 0  # the background, and n_noise - 1 clumps
    remoteness: float = 0.0  # makes the background broad in each column, not only relative to them
    label_probs: Array | None = None  # (clusters, classes): P(label | cluster)
    rough: bool = False  # sweep in single precision

    def __call__(self, moments: Moments) -> Mixture:
        counts = moments.counts + 1e-12
        q = counts.shape[-1] - self.n_noise
        center, offsets, covariances, within, total = self._clusters(moments, q)
        means = center + offsets
        if self.n_noise:
            noise_means, noise = self._noise(moments, q, center, within, total)
            means = np.concatenate([means, noise_means], axis=-2)
            covariances = np.concatenate([covariances, noise], axis=-3)
        # Rounding must not break the factorisation.
        diagonals(covariances)[...] += 1e-12 * diagonals(covariances) + SMALLEST_VARIANCE
        whiteners = whitening(covariances)
        if covariances.shape[-3] < counts.shape[-1]:  # the tied covariance was factored once
            copies = np.maximum(np.arange(counts.shape[-1]) - q + 1, 0)
            covariances, whiteners = covariances.take(copies, -3), whiteners.take(copies, -3)
        return Mixture(
            self._weights(counts),
            means,
            covariances,
            whiteners,
            self._dof(moments, q),
            self.n_noise,
            self._label_probs(moments, q),
            self.rough,
        )

    def n_parameters(
        self, n_clusters: int, n_features: int, noise_counts: Array = NO_COUNTS
    ) -> Array:
        """Count the free parameters; those of the noise's shapes grow with its counts (..., c)."""
        d = self.n_relevant(n_features)
        size, others = min(self.n_directions or d, d), n_clusters - 1
        count = 2.0 * n_features + others  # the columns' means and variances, and the weights
        if not self.uncorrelated:
            count += d * (d - 1) / 2
        if self.covariance_type == "tied":
            size = min(size, others)
        elif self.covariance_type == "full":
            count += others * size * (size + 1) / 2
        else:
            count += others * size - (size * (size - 1) / 2 if self.n_directions is None else 0)
        if others:
            count += others * size + size * (d - size)  # the means, and the subspace itself
        # The background has a weight and a breadth; a clump has a mean as well.
        count += self.student + 2 * self.n_noise + max(self.n_noise - 1, 0) * n_features
        return count + shape_parameters(noise_counts, d)

    def n_relevant(self, n_features: int) -> int:
        """Count the columns in which clusters may differ."""
        return n_features if self.relevant is None else int(self.relevant.sum())

    def _clusters(self, moments: Moments, q: int) -> tuple[Array, Array, Array, Array, Array]:
        """Return the center, the clusters' offsets and covariances, and two summaries of them."""
        counts = moments.counts[..., :q] + 1e-12
        shares = counts / counts.sum(axis=-1, keepdims=True)
        center = shares[..., None, :] @ moments.means[..., :q, :]
        offsets = moments.means[..., :q, :] - center
        covariances = moments.covariances[..., :q, :, :]
        tied = self.covariance_type == "tied" or q == 1
        if tied:
            covariances = average(shares, covariances)[..., None, :, :]
        own_shares = np.ones_like(shares[..., :1]) if tied else shares
        if self.relevant is not None:
            offsets, covariances = _share_columns(self.relevant, shares, offsets, covariances)
        d = self.n_relevant(offsets.shape[-1])
        size = min(self.n_directions or d, d)
        diagonal = self.covariance_type == "diag"
        projected = self.n_directions is not None and q > 1
        projected &= diagonal or self.uncorrelated or size < (min(d, q - 1) if tied else d)
        if diagonal and not projected:
            covariances = diagonals(covariances)[..., None] * np.eye(offsets.shape[-1])
        covariances = self._regularize(own_shares, covariances)
        within = average(own_shares, covariances)
        total = within + transposed(offsets * shares[..., None]) @ offsets
        if not tied and (self.pooling or projected):
            # The harmonic mean, unlike the pooled covariance, does not inflate a tight cluster.
            steadied = _blend(covariances, within, counts, (self.pooling or 1) * (d + 2))
            within = inverse(average(shares, inverse(steadied)))
            covariances = _blend(covariances, within, counts, self.pooling * (size + 2))
        if projected:
            offsets, covariances = project(
                offsets,
                covariances,
                within,
                total,
                size,
                diagonal=diagonal,
                uncorrelated=self.uncorrelated,
            )
        return center, offsets, covariances, within, total

    def _regularize(self, shares: Array, covariances: Array) -> Array:
        pooled = shares[..., None, :] @ diagonals(covariances)
        # A ridge that shrank with the clusters would pay EM to split them wherever it is all the
        # variance there is. So it follows them only if they are far tighter than the column.
        unit = np.clip(1.0, pooled, 100 * pooled) + 1e-3 * diagonals(covariances)
        extra = self.ridge * unit + SMALLEST_VARIANCE
        if self.shrinkage:
            # The median's part gives a column that barely varies a sensible variance.
            extra += self.shrinkage * (0.9 * pooled + 0.1 * np.median(pooled, -1, keepdims=True))
        covariances = covariances * (1 - self.shrinkage)
        diagonals(covariances)[...] += extra
        return covariances

    def _noise(
        self, moments: Moments, q: int, center: Array, within: Array, total: Array
    ) -> tuple[Array, Array]:
        offset = moments.means[..., -1:, :] - center
        scatter = moments.covariances[..., -1, :, :] + transposed(offset) * offset
        total = total.copy()
        diagonals(total)[...] += self.remoteness + 1e-10 * diagonals(total)
        covariances = background_covariance(moments.counts[..., -1], scatter, total, self.relevant)
        covariances = covariances[..., None, :, :]
        if self.n_noise > 1:
            scatters = moments.covariances[..., q:-1, :, :]
            clumps = clump_covariances(moments.counts[..., q:-1], scatters, within)
            covariances = np.concatenate([clumps, covariances], axis=-3)
        return np.concatenate([moments.means[..., q:-1, :], center], axis=-2), covariances

    def _weights(self, counts: Array) -> Array:
        weights = counts / counts.sum(axis=-1, keepdims=True)
        if self.n_noise:
            background = weights[..., -1:].clip(*NOISE_SHARE)
            weights *= (1 - background) / weights[..., :-1].sum(axis=-1, keepdims=True)
            weights[..., -1:] = background
        return weights

    def _dof(self, moments: Moments, q: int) -> Array | None:
        if not (self.student or self.n_noise):
            return None
        dof = np.full(moments.counts.shape, NOISE_DOF)
        # With few rows for each feature, new rows lie farther out than the training rows did.
        # Heavy tails keep them from all being taken for noise.
        rows_per_feature = moments.counts.sum(axis=-1) / moments.means.shape[-1]
        most = NOISE_DOF * np.maximum(rows_per_feature, 1) ** 2
        dof[..., :q] = np.minimum(moments.dof, most)[..., None] if self.student else GAUSSIAN_DOF
        return dof

    def _label_probs(self, moments: Moments, q: int) -> Array | None:
        if self.label_probs is None:
            return None
        # Noise has classes too, in the add-one shares of the labels that it holds.
        probs = np.ones((*moments.counts.shape, self.label_probs.shape[1]))
        if moments.label_counts is not None:
            probs += moments.label_counts[..., None, :]
        probs /= probs.sum(axis=-1, keepdims=True)
        probs[..., :q, :] = self.label_probs
        return probs


def _blend(covariances: Array, target: Array, counts: Array, made_up_rows: float) -> Array:
    own = (counts / (counts + made_up_rows))[..., None, None]
    return own * covariances + (1 - own) * target[..., None, :, :]


def _share_columns(
    relevant: Array, shares: Array, offsets: Array, covariances: Array
) -> tuple[Array, Array]:
    """Give every cluster the same independent Gaussian in each column that is not relevant."""
    variances = shares[..., None, :] @ (diagonals(covariances) + offsets**2)
    covariances = covariances * np.outer(relevant, relevant)
    diagonals(covariances)[...] += variances * ~relevant
    return offsets * relevant, covariances
