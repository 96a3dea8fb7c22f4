"""Log-probabilities of a Mahalanobis radius, which stay finite where SciPy's underflow."""

from functools import lru_cache

import numpy as np
from scipy.special import betainc, betaln, chdtrc, gammaln

from skposs._calibration.curve import Curve, knots
from skposs._typing import Array

# Below this the first term of the continued fraction takes over.
SMALLEST_TAIL = 1e-280


def log_chi_tail(radii: Array, d: int) -> Array:
    """Return log P(radius >= radii) for a known Gaussian in d dimensions."""
    tail = chdtrc(d, radii**2)
    out, far = np.log(np.maximum(tail, SMALLEST_TAIL)), tail < SMALLEST_TAIL
    a, x = d / 2, radii[far] ** 2 / 2
    out[far] = a * np.log(x) - x - gammaln(a) - np.log(x + 1 - a)
    return out


@lru_cache(maxsize=64)
def chi_curve(d: int) -> Curve:
    """Return `log_chi_tail` as a table, for the places that need it a million times."""
    unit = np.sqrt(d) + 1
    return Curve(unit, log_chi_tail(knots(unit), d))


def log_hotelling_tail(radii: Array, n: float, d: int) -> Array:
    """Return log P(radius >= radii) for a new row, with mean and covariance from n > d rows."""
    a, b = (n - d) / 2, d / 2
    ratio = radii**2 * (n / (n + 1) / (n - 1))
    tail = betainc(a, b, 1 / (1 + ratio))
    out, far = np.log(np.maximum(tail, SMALLEST_TAIL)), tail < SMALLEST_TAIL
    ratio = ratio[far]
    out[far] = b * np.log(ratio) - (a + b) * np.log1p(ratio) - betaln(a, b) - np.log(a)
    out[far] -= np.log1p(-(a + b) / (a + 1) / (1 + ratio))
    return out
