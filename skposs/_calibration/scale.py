"""How much an estimated Gaussian must be widened to encode the true one.

Given the training rows there is a least factor by which all radii must grow for every cut to
hold its share of new rows. Its distribution depends only on the numbers of rows and features, so
it is tabulated; `benchmarks/scale_table.py` simulates the table.
"""

from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from scipy.interpolate import RectBivariateSpline
from scipy.optimize import brentq
from scipy.special import chdtrc, ndtri

from skposs._typing import Array

TABLE = Path(__file__).with_name("scale.csv")


@lru_cache(maxsize=1024)
def tolerance_scale(n: float, d: int, confidence: float) -> float:
    """Return the factor that is large enough in a share `confidence` of samples of n > d rows."""
    if d > 1:
        return float(scale_quantiles(n, d, ndtri(confidence)))
    # Exact: the factor is exp(Z**2 / 2n) / S, where Z and S are the errors in mean and spread.
    nodes, masses = _normal_quadrature()

    def shortfall(log_scale: float) -> float:
        enough = chdtrc(n - 1, (n - 1) * np.exp(nodes**2 / n - 2 * log_scale))
        return masses @ enough / masses.sum() - confidence

    return float(np.exp(brentq(shortfall, -10, 60)))


def scale_quantiles(n: Array | float, d: int, normal_scores: Array | float) -> Array:
    """Return the factor's quantiles at the levels that have these standard normal quantiles.

    `n` and `normal_scores` broadcast against each other.
    """
    spare = np.maximum(n - d, 1)
    center, slope, bend = (
        spline.ev(np.log(d), np.log(spare)) / np.sqrt(spare) for spline in _splines()
    )
    bent = np.maximum(bend, 0) * np.maximum(normal_scores, 0) ** 2
    return np.exp(center + slope * normal_scores + bent)


@cache
def _splines() -> list[RectBivariateSpline]:
    """Interpolate each coefficient times sqrt(spare rows), which levels off past the table."""
    features, spare, *coefficients = np.loadtxt(TABLE, delimiter=",", unpack=True)
    axes = np.log(np.unique(features)), np.log(np.unique(spare))
    shape = len(axes[0]), len(axes[1])
    return [RectBivariateSpline(*axes, (c * np.sqrt(spare)).reshape(shape)) for c in coefficients]


@cache
def _normal_quadrature() -> tuple[Array, Array]:
    return np.polynomial.hermite_e.hermegauss(64)
