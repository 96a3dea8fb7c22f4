"""The predictive method: tails that are right on average over training samples."""

import numpy as np

from skposs._calibration.tails import log_hotelling_tail
from skposs._mixture.model import log_sum
from skposs._typing import Array


def mixture_predictive(radii: Array, counts: Array, rows: Array, d: int) -> Array:
    """Return the mean log-probability (m,) of lying outside `radii` (k, m).

    The weights rest on `counts` (k,), and each component on `rows` (k,) rows.
    """
    weights = (counts + 0.5) / (counts + 0.5).sum()
    tails = np.array([log_hotelling_tail(r, n, d) for r, n in zip(radii, rows, strict=True)])
    return log_sum(tails + np.log(weights)[:, None])
