"""The M-step of the noise: components far broader than the data, or far tighter than a cluster."""

import numpy as np

from skposs._mixture.linalg import diagonals, transposed, whitening
from skposs._typing import Array

NOISE_DOF = 4.0
NOISE_SHARE = (1e-4, 0.5)
# The background is at least this much broader than the clean rows, in variance, in every
# direction. Any narrower and it takes the tails of real clusters.
BACKGROUND_FLOOR = 4.0
# A clump of identical rows keeps this share of the clusters' variance.
CLUMP_FLOOR = 1e-4
# With fewer rows than this for each feature, a component has a size but no shape of its own.
SHAPELESS = 0.2


def background_covariance(
    count: Array, scatter: Array, total: Array, relevant: Array | None
) -> Array:
    """Return the scale (..., d, d) of the broad component, which sits at the clean rows' mean.

    Its `count` rows have this `scatter` about there, and the clean rows have `total`.
    """
    if relevant is None:
        return _shaped_like(total, scatter, count, BACKGROUND_FLOOR)
    # An outlier need not be far out in a column that has nothing to do with the clusters.
    out, (i, j) = total.copy(), np.ix_(relevant, relevant)
    ratios = (diagonals(scatter) / diagonals(total))[..., ~relevant]
    diagonals(out)[..., ~relevant] *= _steadied(ratios, count, floor=1.0)
    out[..., i, j] = _shaped_like(total[..., i, j], scatter[..., i, j], count, BACKGROUND_FLOOR)
    return out


def clump_covariances(counts: Array, covariances: Array, within: Array) -> Array:
    """Return the scales (..., c, d, d) of clumps, given a typical cluster's covariance."""
    return _shaped_like(within[..., None, :, :], covariances, counts, CLUMP_FLOOR)


def shape_parameters(counts: Array, d: int) -> Array:
    """Return the effective number of parameters in the shapes of noise with `counts` (..., c)."""
    # The cube, because a shape that rests on few rows is mostly borrowed and costs next to nothing.
    return (_trust(counts, d) ** 3).sum(axis=-1) * (d * (d + 1) / 2 - 1)


def _trust(count: Array, d: int) -> Array:
    return np.maximum(count - SHAPELESS * d, 0) / (count + 2 * d)


def _shaped_like(reference: Array, scatter: Array, count: Array, floor: float) -> Array:
    """Pull `scatter` towards the shape of `reference`, and keep it above `floor` times that."""
    whitener, d = whitening(reference), reference.shape[-1]
    half = whitener @ scatter
    if count.max() < SHAPELESS * d:
        size = np.einsum("...ij,...ij->...", half, whitener) / d
        return np.maximum(size, floor)[..., None, None] * reference
    ratios, rotation = np.linalg.eigh(half @ transposed(whitener))
    axes = reference @ transposed(whitener) @ rotation
    return (axes * _steadied(ratios, count, floor)[..., None, :]) @ transposed(axes)


def _steadied(ratios: Array, count: Array, floor: float) -> Array:
    """Pull variance ratios (..., d) towards their mean, the more the fewer rows they rest on."""
    trust = _trust(count, ratios.shape[-1])[..., None]
    return np.maximum(trust * ratios + (1 - trust) * ratios.mean(axis=-1, keepdims=True), floor)
