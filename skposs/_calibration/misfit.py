"""How strongly the training rows contradict the model, in the ways that raise false alarms."""

import numpy as np
from scipy.special import log_ndtr

from skposs._calibration.estimate import Estimate
from skposs._calibration.ranks import weight_at_least
from skposs._data.rows import Rows
from skposs._mixture.linalg import diagonals
from skposs._typing import Array

# The tests see no more rows than this: with more, they would detect the simulation's own error.
MOST_TESTED_ROWS = 20_000
SKEWNESS_ROWS = 4096


def log_misfit_p_value(estimate: Estimate, rows: Rows, log_tails: Array, weights: Array) -> float:
    """Return the least log p-value of three tests.

    `log_tails` holds the model's falling log p-values of the rows, each left out of the fit in
    turn, with their `weights`. Under the model those p-values are uniform.
    """
    n, shares = min(weights.sum(), MOST_TESTED_ROWS), weights / weights.sum()
    # Heavy tails: the second Laguerre polynomial, which for one Gaussian is its kurtosis.
    heavy = log_ndtr(-np.sqrt(n) * shares @ (log_tails**2 / 2 + 2 * log_tails + 1))
    # Too few rows near the modes: Smirnov's one-sided test.
    hollow = -2 * n * max((weight_at_least(shares) - np.exp(log_tails)).max(), 0) ** 2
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
