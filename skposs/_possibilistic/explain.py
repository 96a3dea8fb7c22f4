"""Each value's possibility given the rest of its row."""

import numpy as np
from scipy.special import log_ndtr

from skposs._calibration.estimate import Estimate
from skposs._data.block import Block
from skposs._typing import Array


def conditional_log_possibility(estimate: Estimate, block: Block) -> Array:
    """Return (d, m). Along one feature a mixture is again a mixture, in one variable.

    The result adds up the components' Student tails beyond the points where each, alone, falls to
    the row's density. For one Gaussian it is the t-test of a regression on the other features.
    """
    mixture, d = estimate.mixture, estimate.mixture.n_features
    distances = mixture.distances(block)
    log_joint = mixture.log_joint(distances)
    log_density = np.logaddexp.reduce(log_joint, axis=0)
    total = tails = np.full(block.Z.shape, -np.inf)
    for j, rows in enumerate(estimate.covariance_rows):
        precision = mixture.whiteners[j].T @ mixture.whiteners[j]
        sharpness = np.diag(precision)[:, None]
        squares = (precision @ (block.Z - mixture.means[j, :, None])) ** 2 / sharpness
        others = np.maximum(distances[j] - squares, 0)
        log_weight = mixture.log_peaks[j] - (others + np.log(sharpness)) / 2
        squares += 2 * (log_density - log_joint[j])
        dof, leverage = (rows - 1, 0) if estimate.diagonal else (max(rows - d, 1), others)
        ratio = squares / ((rows - 1) * (1 + 1 / rows) + leverage)
        total = np.logaddexp(total, log_weight)
        tails = np.logaddexp(tails, log_weight + _log_student_tails(ratio, dof))
    return np.minimum(tails - total, 0)


def readable(log_possibility: Array) -> Array:
    """Exponentiate, squeezing what would underflow so that the lowest value stays the lowest."""
    excess = np.maximum(-600 - log_possibility, 0)
    return np.exp(np.maximum(log_possibility, -600) - np.log1p(excess) / 4)


def _log_student_tails(ratio: Array, dof: float) -> Array:
    """Return log P(T**2 / dof >= ratio), by Wallace's normal approximation."""
    z = np.sqrt(dof * np.log1p(ratio)) * ((8 * dof + 1) / (8 * dof + 3))
    z = np.maximum(z, np.sqrt((dof - 0.5) * np.log1p(ratio)))
    return np.log(2) + log_ndtr(-z)
