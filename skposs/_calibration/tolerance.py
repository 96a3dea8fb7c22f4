"""The tolerance method: tails that are high enough in a given share of training samples."""

from functools import lru_cache

import numpy as np
from scipy.special import ndtri

from skposs._calibration.scale import scale_quantiles, tolerance_scale
from skposs._calibration.tails import chi_curve, log_chi_tail
from skposs._mixture.model import log_sum
from skposs._typing import Array

DRAWS = 512
# The draws resolve confidence up to here. For more, all of them are made more pessimistic.
RESOLVED_CONFIDENCE = 0.97
# The band holds at once at all depths whose typical tail lies between these.
COVERED_TAILS = (1e-9, 0.95)


def gaussian_tolerance(radii: Array, n: float, d: int, confidence: float) -> Array:
    """Return the log-possibility of Mahalanobis radii under a Gaussian estimated from n rows."""
    return log_chi_tail(radii / tolerance_scale(n, d, confidence), d)


def mixture_tolerance(radii: Array, counts: Array, rows: Array, d: int, confidence: float) -> Array:
    """Return an upper confidence band (m,) on the log-probability of lying outside `radii` (k, m).

    Each draw is a truth that could have given the estimate: weights from the `counts` (k,), and
    for each component the widening that an estimate from `rows` (k,) rows might need.
    """
    curves = _drawn_tails(radii, counts, rows, d, 0.0)
    rank = _covering_rank(curves, min(confidence, RESOLVED_CONFIDENCE))
    if confidence > RESOLVED_CONFIDENCE:
        pessimism = ndtri(confidence) - ndtri(RESOLVED_CONFIDENCE)
        curves = _drawn_tails(radii, counts, rows, d, pessimism)
    return np.partition(curves, rank, axis=1)[:, rank]


def _drawn_tails(radii: Array, counts: Array, rows: Array, d: int, pessimism: float) -> Array:
    """Return log tails (m, DRAWS), with every error made `pessimism` standard errors worse."""
    for_weights, for_scales = _normal_scores(len(counts))
    shape = counts + 0.5  # Jeffreys' prior; the cubes are Wilson and Hilferty's gamma variates
    roots = np.maximum(1 - 1 / (9 * shape) + for_weights / (3 * np.sqrt(shape)), 0.01)
    weights = shape * (roots + pessimism / (3 * np.sqrt(shape))) ** 3
    weights /= (shape * roots**3).sum(axis=1, keepdims=True)
    scales = scale_quantiles(rows[:, None], d, for_scales.T + pessimism)
    tails = chi_curve(d)(radii.T[:, :, None] / scales)
    tails += np.log(weights.T)
    return log_sum(tails)


def _covering_rank(curves: Array, confidence: float) -> int:
    """Return the lowest pointwise order statistic that wholly covers enough curves (m, DRAWS)."""
    typical = np.exp(np.median(curves, axis=1))
    order = np.argsort(curves[(COVERED_TAILS[0] < typical) & (typical < COVERED_TAILS[1])], axis=1)
    ranks = np.empty_like(order)
    np.put_along_axis(ranks, order, np.arange(DRAWS), axis=1)
    return int(np.sort(ranks.max(axis=0, initial=0))[int(confidence * DRAWS)])


@lru_cache(maxsize=32)
def _normal_scores(k: int) -> Array:
    """Return (2, DRAWS, k) standard normal draws, stratified along each axis."""
    scores = ndtri((np.arange(DRAWS) + 0.5) / DRAWS)
    return np.random.default_rng(0).permuted(np.tile(scores[:, None], (2, 1, k)), axis=1)
