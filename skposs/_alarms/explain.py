"""The possibility of each single value, which names the cause of an alarm."""

import numpy as np

from skposs._alarms.alarm import Alarm
from skposs._alarms.featurewise import log_observed
from skposs._calibration.estimate import Estimate
from skposs._calibration.tails import chi_curve
from skposs._data.block import Block
from skposs._data.columns import Columns
from skposs._mixture.model import log_sum
from skposs._typing import Array
from skposs.distributions import Distribution


def explain_given_others(alarm: Alarm, columns: Columns, block: Block) -> Array:
    """Return (m, p): each value's possibility given the rest of its row."""
    out = np.empty(block.X.shape[::-1])
    out[columns.kept] = _conditional_log_possibility(alarm.explained or alarm.estimate, block)
    alarm.rarity.overwrite_cells(columns, block, out)
    return _readable(np.where(np.isnan(block.X), np.nan, out.T))


def explain_alone(marginals: list[Distribution], block: Block) -> Array:
    """Return (m, p): each value's possibility under its own column's distribution."""
    pairs = zip(marginals, block.X.T, strict=True)
    return _readable(np.transpose([log_observed(marginal, x) for marginal, x in pairs]))


def _conditional_log_possibility(estimate: Estimate, block: Block) -> Array:
    """Return (d, m). Along one feature a mixture is again a mixture, in one variable.

    The result adds up the components' Student tails beyond the points where each, alone, falls to
    the row's density. For one Gaussian it is the t-test of a regression on the other features.
    """
    mixture = estimate.mixture
    distances, log_joint = mixture.evaluate(block)
    squares, sharpness = (each.swapaxes(0, 1) for each in mixture.given_others(block))  # (d, k, m)
    # Each component's part in the conditional density, and how far the others outdo it here.
    log_weights = log_joint + (squares - np.log(sharpness)) / 2
    log_weights -= log_sum(log_weights.copy())[:, None]  # first, or a huge one drowns the tails
    outdone = 2 * (log_sum(log_joint.copy()) - log_joint)
    rows = estimate.covariance_rows[:, None]
    dof, spread = rows - 1, rows - 1 / rows
    if not estimate.diagonal:  # the regression's own coefficients are uncertain
        dof = np.maximum(rows - block.n_observed, 1)
        spread = spread + np.maximum(distances - squares, 0)
    tails = _log_student_tails(np.maximum(squares + outdone, 0) / spread, dof)
    return np.minimum(log_sum(tails + log_weights), 0)


def _readable(log_possibility: Array) -> Array:
    """Exponentiate, squeezing what would underflow so that the lowest value stays the lowest."""
    excess = np.maximum(-600 - log_possibility, 0)
    return np.exp(np.maximum(log_possibility, -600) - np.log1p(excess) / 4)


def _log_student_tails(ratio: Array, dof: Array) -> Array:
    """Return log P(T**2 / dof >= ratio), by Wallace's normal approximation."""
    return chi_curve(1)(np.sqrt((dof - 0.5) * np.log(1 + ratio)))
