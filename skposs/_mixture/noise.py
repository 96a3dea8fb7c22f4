"""The M-step of the noise: components far broader than the data, or far tighter than a cluster."""

import numpy as np

from skposs._mixture.linalg import diagonals, inverse, transposed, whitening
from skposs._typing import Array

NOISE_DOF = 4.0
NOISE_SHARE = (1e-4, 0.5)
# The background is at least this much broader than the clean rows, in variance, in every
# direction. Any narrower and it takes the tails of real clusters.
BACKGROUND_FLOOR = 4.0
# A clump of identical rows keeps this share of the clusters' variance.
CLUMP_FLOOR = 1e-4


def background_covariance(
    count: Array, scatter: Array, total: Array, relevant: Array | None
) -> Array:
    """Return the scale (..., d, d) of the broad component, which sits at the clean rows' mean.

    Its `count` rows have this `scatter` about there, and the clean rows have `total`.
    """
    if relevant is not None:
        # An outlier need not be far out in a column that has nothing to do with the clusters.
        ratios = (diagonals(scatter) / diagonals(total))[..., ~relevant]
        out = total.copy()
        diagonals(out)[..., ~relevant] *= _steadied(ratios, count, floor=1.0)
        block = (..., *np.ix_(relevant, relevant))
        out[block] = background_covariance(count, scatter[block], total[block], None)
        return out
    whitener = whitening(total)
    ratios, rotation = np.linalg.eigh(whitener @ scatter @ transposed(whitener))
    axes = total @ transposed(whitener) @ rotation
    return (axes * _steadied(ratios, count, BACKGROUND_FLOOR)[..., None, :]) @ transposed(axes)


def _steadied(ratios: Array, count: Array, floor: float) -> Array:
    """Pull variance ratios (..., d) towards their mean, the more the fewer rows they rest on."""
    trust = (count / (count + 2 * ratios.shape[-1]))[..., None]
    return np.maximum(trust * ratios + (1 - trust) * ratios.mean(axis=-1, keepdims=True), floor)


def clump_covariances(covariances: Array, within: Array) -> Array:
    """Return the clumps' scales (..., c, d, d): the clusters' shape, each at its own size."""
    within = within[..., None, :, :]
    return np.maximum(_relative_size(covariances, within), CLUMP_FLOOR) * within


def _relative_size(covariance: Array, reference: Array) -> Array:
    """Return the mean variance in units of `reference`, shaped (..., 1, 1)."""
    return (inverse(reference) * covariance).sum(axis=(-2, -1), keepdims=True) / reference.shape[-1]
