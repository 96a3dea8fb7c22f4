"""Values so far out that they would blind a covariance. They stay in the ranks."""

import numpy as np

from skposs._data.weighted import weighted_quantile
from skposs._typing import Array

# A value is gross if it lies this many times the range of a column's central 95% beyond it.
GROSS_REACH = 3.0


def gross_rows(Z: Array, weights: Array) -> Array:
    """Mark the rows that hold a gross value. A column that hardly ever varies has none."""
    share = min(max(0.025, 1.5 / weights.sum()), 0.25)
    low, high = (sign * weighted_quantile(sign * Z, weights, share)[:, None] for sign in (1, -1))
    reach = np.where(high > low, GROSS_REACH * (high - low), np.inf)
    gross = ((low - reach > Z) | (high + reach < Z)).any(axis=0)
    return gross if weights @ gross < weights.sum() / 2 else np.zeros(len(gross), bool)
