"""How strongly the training rows contradict the model, in the ways that raise false alarms."""

import numpy as np
from scipy.special import log_ndtr

from skposs._calibration.curve import Curve
from skposs._calibration.estimate import Estimate
from skposs._calibration.ranks import weight_at_least
from skposs._data.rows import Rows
from skposs._mixture.linalg import diagonals
from skposs._typing import Array

# The model is rejected below this p-value, which about 3% of samples from it reach.
MISFIT_LEVEL = 0.01
# The tests see no more rows than this: with more, they would detect the simulation's own error.
MOST_TESTED_ROWS = 20_000
SKEWNESS_ROWS = 4096
# Left out of a small mixture, no row scores as low as its mode, so higher tails are not tested.
HIGHEST_TESTED = 0.7
# Scores are binned and tails tabulated, so a score may look too high by this share of 1 + score.
# Where the density is flat, that would pass for a misfit of many rows.
SCORE_ERROR = 0.003


def log_misfit_p_value(
    estimate: Estimate, rows: Rows, expected: Curve, scores: Array, weights: Array
) -> float:
    """Return the least log p-value of three tests.

    The rows have these increasing `scores`, each left out of the fit in turn, and `weights`.
    Under the model, `expected` turns them into logarithms of uniform variables.
    """
    log_tails = expected(scores)
    n, shares = min(weights.sum(), MOST_TESTED_ROWS), weights / weights.sum()
    # Heavy tails: the second Laguerre polynomial, which for one Gaussian is its kurtosis.
    heavy = log_ndtr(-np.sqrt(n) * shares @ (log_tails**2 / 2 + 2 * log_tails + 1))
    # Too few rows near the modes: Smirnov's one-sided test. Its exponent is 2 for a known model;
    # a fitted one lies closer to its rows, and about 3 restores the level.
    tails = np.exp(expected(np.maximum(scores - SCORE_ERROR * (1 + scores), 0)))
    excess = (weight_at_least(shares) - tails).max(initial=0, where=tails < HIGHEST_TESTED)
    hollow = -3 * n * excess**2
    return float(min(heavy, hollow, _log_skewness_p_value(estimate, rows)))


def _log_skewness_p_value(estimate: Estimate, rows: Rows) -> float:
    """Test each feature in each component. Skew shows long before the long tail itself does."""
    sample, mixture = rows.sample(SKEWNESS_ROWS, np.random.default_rng(0)), estimate.mixture
    members = mixture.posterior(sample.block)[0] * sample.counts
    stds, largest = np.sqrt(diagonals(mixture.covariances)), 0.0
    for weights, mean, std in zip(members, mixture.means, stds, strict=True):
        own = weights > 1e-9
        z = (sample.block.Z[:, own] - mean[:, None]) / std[:, None]
        skewness = (z * (z * z - 3)) @ weights[own] / np.sqrt(6 * max(weights.sum(), 1))
        largest = max(largest, np.abs(skewness).max())
    return float(np.log(2 * stds.size) + log_ndtr(-largest))
