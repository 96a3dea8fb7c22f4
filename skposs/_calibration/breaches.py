"""The possibility of a row that breaks a relation which held exactly in every training row."""

import numpy as np
from scipy.special import betaincinv

from skposs._data.block import Block
from skposs._data.columns import Columns
from skposs._data.rows import Rows
from skposs._data.training import PROFILED_ROWS
from skposs._typing import Array

# Taken off the log-possibility of such a row, if the relation is believed.
BREACH_PENALTY = 100.0
# A column that only this many rows keep from being constant might easily have been.
NEAR_MISS = 2


def log_breaches(columns: Columns, block: Block) -> Array:
    """Return the log-possibility (p - d, m) of the columns that the others determine."""
    breaches = columns.breaches(block.X)
    return np.where(breaches > 0, -BREACH_PENALTY - np.log1p(breaches), 0.0)


def log_chance_of_breach(rows: Rows, confidence: float | None) -> float:
    """Return the log of a bound on how often healthy rows break a relation; -inf if believed.

    Where some columns are constant but for a row or two, as with rare flags, others are constant
    by luck. By Good and Turing's argument, the first kind measures the chance of the second.
    """
    if not len(rows.columns.redundant):
        return -np.inf
    sample = rows.sample(PROFILED_ROWS, np.random.default_rng(0))
    off_center = (np.abs(sample.block.Z) > 1e-9) @ sample.counts
    near_misses = np.count_nonzero(off_center <= min(NEAR_MISS, sample.total / 10))
    if not near_misses:
        return -np.inf
    bound = betaincinv(near_misses + 1, max(rows.total - near_misses, 1), confidence or 0.5)
    # Doubled, because these alarms come on top of the model's own.
    return float(np.log(min(2 * bound, 1)))
