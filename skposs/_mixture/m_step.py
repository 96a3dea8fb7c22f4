"""The M-step: from moments to the mixture of a given structure.

The clusters' covariances go through up to four steps, in this order: tied or made diagonal,
regularised, pooled, projected. Which of them a structure needs is planned once, in `_plan`.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from skposs._mixture.e_step import Moments
from skposs._mixture.linalg import (
    SMALLEST_VARIANCE,
    average,
    diagonals,
    inverse,
    jittered,
    transposed,
    whitening,
)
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
# Added to every count, so that an empty component still has a share and a logarithm.
EMPTY = 1e-12
NO_COUNTS = np.empty(0)


class _Plan(NamedTuple):
    """What a structure means for a given number of clusters and of relevant columns."""

    tied: bool  # one covariance serves all clusters
    diagonal: bool  # in the subspace if `projected`, and else in the columns
    projected: bool  # the subspace constrains the clusters
    size: int  # of the subspace


@cache
def _plan(
    covariance_type: str, n_directions: int | None, uncorrelated: bool, n_clusters: int, d: int
) -> _Plan:
    tied, diagonal = covariance_type == "tied" or n_clusters == 1, covariance_type == "diag"
    size = min(n_directions or d, d)
    # Tied clusters differ in their means alone, which span n_clusters - 1 directions anyway.
    binds = diagonal or uncorrelated or size < (min(d, n_clusters - 1) if tied else d)
    return _Plan(tied, diagonal, n_directions is not None and n_clusters > 1 and binds, size)


class _Clusters(NamedTuple):
    """The clusters' new parameters, and the summaries that the noise is measured against."""

    center: Array  # (..., 1, d): their overall mean
    means: Array  # (..., q, d)
    covariances: Array  # (..., q, d, d), or (..., 1, d, d) if tied
    within: Array  # (..., d, d): a typical cluster's covariance
    total: Array  # (..., d, d): that of all their rows together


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
        counts = moments.counts + EMPTY
        q = counts.shape[-1] - self.n_noise
        clusters = self._clusters(moments, counts[..., :q])
        means, covariances = clusters.means, clusters.covariances
        if self.n_noise:
            # A clump has its own mean; the background sits at the clusters' center.
            means = np.concatenate([means, moments.means[..., q:-1, :], clusters.center], axis=-2)
            covariances = np.concatenate([covariances, *self._noise(moments, clusters)], axis=-3)
        whiteners = whitening(jittered(covariances))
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

    def _clusters(self, moments: Moments, counts: Array) -> _Clusters:
        q, n_features = counts.shape[-1], moments.means.shape[-1]
        d = self.n_relevant(n_features)
        plan = _plan(self.covariance_type, self.n_directions, self.uncorrelated, q, d)
        shares = counts / counts.sum(axis=-1, keepdims=True)
        center = shares[..., None, :] @ moments.means[..., :q, :]
        offsets = moments.means[..., :q, :] - center
        covariances = moments.covariances[..., :q, :, :]

        if plan.tied:
            covariances = average(shares, covariances)[..., None, :, :]
        if self.relevant is not None:
            offsets, covariances = _share_columns(self.relevant, shares, offsets, covariances)
        if plan.diagonal and not plan.projected:
            covariances = covariances * np.eye(n_features)
        covariances = self._regularized(shares, covariances)
        within = covariances[..., 0, :, :] if plan.tied else average(shares, covariances)
        total = within + transposed(offsets * shares[..., None]) @ offsets

        if not plan.tied and (self.pooling or plan.projected):
            # The harmonic mean, unlike the pooled covariance, does not inflate a tight cluster.
            steadied = _blend(covariances, within, counts, (self.pooling or 1) * (d + 2))
            within = inverse(average(shares, inverse(steadied)))
            covariances = _blend(covariances, within, counts, self.pooling * (plan.size + 2))
        if plan.projected:
            offsets, covariances = project(
                offsets, covariances, within, total, plan.size, plan.diagonal, self.uncorrelated
            )
        return _Clusters(center, center + offsets, covariances, within, total)

    def _regularized(self, shares: Array, covariances: Array) -> Array:
        """Return new covariances, shrunk towards the clusters' mean variances and with a ridge."""
        variances = diagonals(covariances)
        pooled = variances if variances.shape[-2] == 1 else shares[..., None, :] @ variances
        # A ridge that shrank with the clusters would pay EM to split them wherever it is all the
        # variance there is. So it follows them only if they are far tighter than the column.
        unit = np.minimum(np.maximum(pooled, 1.0), 100 * pooled) + 1e-3 * variances
        extra = self.ridge * unit + SMALLEST_VARIANCE
        if self.shrinkage:
            # The median's part gives a column that barely varies a sensible variance.
            extra += self.shrinkage * (0.9 * pooled + 0.1 * np.median(pooled, -1, keepdims=True))
        covariances = covariances * (1 - self.shrinkage)
        diagonals(covariances)[...] += extra
        return covariances

    def _noise(self, moments: Moments, clusters: _Clusters) -> list[Array]:
        """Return the scales of the clumps (..., c, d, d), if any, and of the background."""
        offset = moments.means[..., -1:, :] - clusters.center
        scatter = moments.covariances[..., -1, :, :] + transposed(offset) * offset
        total = clusters.total.copy()
        diagonals(total)[...] += self.remoteness + 1e-10 * diagonals(total)
        background = background_covariance(moments.counts[..., -1], scatter, total, self.relevant)
        scales = [background[..., None, :, :]]
        if self.n_noise > 1:
            clumps = slice(-self.n_noise, -1)
            counts, scatters = moments.counts[..., clumps], moments.covariances[..., clumps, :, :]
            scales.insert(0, clump_covariances(counts, scatters, clusters.within))
        return scales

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
    """Return the covariances as if each had also seen `made_up_rows` rows with `target`."""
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
