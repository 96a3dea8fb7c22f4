"""The M-step of the noise: components far broader than the data, or far tighter than a cluster."""

import numpy as np

from skposs._mixture.linalg import diagonals, inverse
from skposs._typing import Array

NOISE_DOF = 4.0
NOISE_SHARE = (1e-4, 0.5)
# The background is at least this much broader than the clean rows, in variance, in every
# direction. Any narrower and it takes the tails of real clusters.
BACKGROUND_FLOOR = 2.5
# A clump of identical rows keeps this share of the clusters' variance.
CLUMP_FLOOR = 1e-4


def background_covariance(count: Array, offset: Array, covariance: Array, total: Array) -> Array:
    """Return the scale (..., d, d) of the broad component, which sits at the clean rows' mean.

    Its rows have this `count` and `covariance`, and their mean lies `offset` from there.
    """
    d = offset.shape[-1]
    scatter = covariance + offset[..., :, None] * offset[..., None, :]
    diagonals(scatter)[...] *= 1 + 1e-9  # one gross row makes it singular to working precision
    breadth = _relative_size(scatter, total)
    trust = (count / (count + 2 * d))[..., None, None]
    excess = 1 - BACKGROUND_FLOOR / np.maximum(breadth, BACKGROUND_FLOOR)
    return BACKGROUND_FLOOR * total + excess * (trust * scatter + (1 - trust) * breadth * total)


def clump_covariances(covariances: Array, within: Array) -> Array:
    """Return the clumps' scales (..., c, d, d): the clusters' shape, each at its own size."""
    within = within[..., None, :, :]
    return np.maximum(_relative_size(covariances, within), CLUMP_FLOOR) * within


def _relative_size(covariance: Array, reference: Array) -> Array:
    """Return the mean variance in units of `reference`, shaped (..., 1, 1)."""
    return (inverse(reference) * covariance).sum(axis=(-2, -1), keepdims=True) / reference.shape[-1]
