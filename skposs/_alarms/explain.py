"""The possibility of each single value, which names the cause of an alarm."""

import sys

import numpy as np

from skposs._alarms.alarm import Alarm
from skposs._calibration.estimate import Estimate
from skposs._calibration.tails import chi_curve
from skposs._data.block import Block
from skposs._data.columns import Columns
from skposs._mixture.model import log_sum
from skposs._typing import Array, Table
from skposs.distributions import Distribution


def explain_given_others(alarm: Alarm, columns: Columns, block: Block) -> Array:
    """Return (m, p): each value's possibility given the rest of its row."""
    out = np.empty(block.X.shape[::-1])
    out[columns.kept] = _conditional_log_possibility(alarm.explained or alarm.estimate, block)
    alarm.rarity.overwrite_cells(columns, block, out)
    return _readable(out.T)


def explain_alone(marginals: list[Distribution], block: Block) -> Array:
    """Return (m, p): each value's possibility under its own column's distribution."""
    pairs = zip(marginals, block.X.T, strict=True)
    return _readable(np.transpose([marginal.log_possibility(x) for marginal, x in pairs]))


def framed_like(X: Table, values: Array) -> Table:
    """Give `values` the labels of X, if that is a pandas or polars frame."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and isinstance(X, pandas.DataFrame):
        return pandas.DataFrame(values, index=X.index, columns=X.columns)
    if polars and isinstance(X, polars.DataFrame):
        return polars.DataFrame(values, schema=X.columns, orient="row")
    return values


def _conditional_log_possibility(estimate: Estimate, block: Block) -> Array:
    """Return (d, m). Along one feature a mixture is again a mixture, in one variable.

    The result adds up the components' Student tails beyond the points where each, alone, falls to
    the row's density. For one Gaussian it is the t-test of a regression on the other features.
    """
    mixture, d = estimate.mixture, estimate.mixture.n_features
    distances = mixture.distances(block)
    log_joint = mixture.log_joint(distances)
    outdone = 2 * (log_sum(log_joint.copy()) - log_joint)
    rows = estimate.covariance_rows[:, None]
    dof = rows - 1 if estimate.diagonal else np.maximum(rows - d, 1)
    out = np.empty(block.Z.shape)
    for j in range(d):
        precision = np.einsum("ki,kij->kj", mixture.whiteners[:, :, j], mixture.whiteners)
        sharpness = precision[:, j, None]
        residuals = precision @ block.Z - (precision * mixture.means).sum(axis=1, keepdims=True)
        squares = residuals**2 / sharpness
        others = np.maximum(distances - squares, 0)
        log_weights = mixture.log_peaks[:, None] - (others + np.log(sharpness)) / 2
        spread = rows - 1 / rows + (0 if estimate.diagonal else others)
        tails = _log_student_tails(np.maximum(squares + outdone, 0) / spread, dof)
        out[j] = log_sum(tails + log_weights) - log_sum(log_weights)
    return np.minimum(out, 0)


def _readable(log_possibility: Array) -> Array:
    """Exponentiate, squeezing what would underflow so that the lowest value stays the lowest."""
    excess = np.maximum(-600 - log_possibility, 0)
    return np.exp(np.maximum(log_possibility, -600) - np.log1p(excess) / 4)


def _log_student_tails(ratio: Array, dof: Array) -> Array:
    """Return log P(T**2 / dof >= ratio), by Wallace's normal approximation."""
    return chi_curve(1)(np.sqrt((dof - 0.5) * np.log(1 + ratio)))
