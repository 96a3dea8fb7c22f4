"""How much an estimated Gaussian must be widened to encode the true one.

Given the training rows there is a least factor s by which all radii must grow for every cut to
hold its share of new rows. Its distribution depends only on the numbers of rows and features.
"""

from functools import lru_cache

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal
from scipy.optimize import brentq
from scipy.special import chdtrc, ndtri

from skposs._typing import Array

# With several features the factor covers rates down to this one, and is near its limit there.
LOWEST_RATE = 1e-6
# Simulated eigenvalues, and the bounds on the samples that they make. With more features the
# factor varies less, so fewer samples do.
SIMULATED_VALUES = 20_000
SAMPLES = (64, 4000)
# Spare rows are rounded down to powers of this, so that simulations can be shared.
GRID_RATIO = 1.04


@lru_cache(maxsize=1024)
def tolerance_scale(n: float, d: int, confidence: float) -> float:
    """Return the factor that is large enough in a share `confidence` of samples of n > d rows."""
    if d > 1:
        return float(scale_quantiles(n, d, ndtri(confidence)))
    # Exact: the factor is exp(Z**2 / 2n) / S, where Z and S are the errors in mean and spread.
    nodes, masses = np.polynomial.hermite_e.hermegauss(64)

    def shortfall(log_scale: float) -> float:
        enough = chdtrc(n - 1, (n - 1) * np.exp(nodes**2 / n - 2 * log_scale))
        return masses @ enough / masses.sum() - confidence

    return float(np.exp(brentq(shortfall, -10, 60)))


def scale_quantiles(n: float, d: int, normal_scores: Array | float) -> Array:
    """Return the factor's quantiles at the levels that have these standard normal quantiles."""
    spare = GRID_RATIO ** np.floor(np.log(n - d + 1e-3) / np.log(GRID_RATIO))
    # Small whole numbers of rows are common, and rounding them would cost the most.
    spare = max(spare, min(np.floor(n - d + 1e-3), 50))
    center, slope, bend, margin = _log_scale_shape(d + float(spare), d)
    z = normal_scores + margin
    return np.exp(center + slope * z + bend * np.maximum(z, 0) ** 2)


@lru_cache(maxsize=4096)
def _log_scale_shape(n: float, d: int) -> tuple[float, float, float, float]:
    """Fit the simulated log factor's quantiles; also return the simulation's standard error."""
    size = int(np.clip(SIMULATED_VALUES // d, *SAMPLES))
    rng = np.random.default_rng(0)
    precisions = (n - 1) / _wishart_eigenvalues(n - 1, d, size, rng)
    errors = rng.standard_normal((size, d)) ** 2 / n
    # The need is greatest at one end: in the smallest cuts or in the largest.
    innermost = (np.log(precisions) + errors).mean(axis=1) / 2
    known = _squared_radius(np.ones((1, d)), np.zeros((1, d)))
    outermost = np.log(_squared_radius(precisions, errors) / known) / 2
    needed = np.sort(np.maximum(innermost, outermost))

    z = ndtri((np.arange(size) + 0.5) / size)
    terms = np.column_stack([np.ones(size), z, np.maximum(z, 0) ** 2])
    center, slope, bend = np.linalg.lstsq(terms[z > -1], needed[z > -1], rcond=None)[0]
    return center, slope, max(bend, 0.0), 2 / np.sqrt(size)


def _wishart_eigenvalues(dof: float, d: int, size: int, rng: np.random.Generator) -> Array:
    """Draw (size, d) eigenvalues from the tridiagonal model of Dumitriu and Edelman."""
    main = rng.chisquare(dof - np.arange(d), (size, d))
    below = rng.chisquare(np.arange(d - 1, 0, -1), (size, d - 1))
    off = np.sqrt(main[:, :-1] * below)
    main[:, 1:] += below
    if d > 32:  # a loop over tridiagonal solves now beats one batched dense solve
        values = np.array(list(map(eigvalsh_tridiagonal, main, off)))
    else:
        matrices, i = np.zeros((size, d, d)), np.arange(d)
        matrices[:, i, i], matrices[:, i[1:], i[:-1]] = main, off
        values = np.linalg.eigvalsh(matrices)
    return np.maximum(values, 1e-100)


def _squared_radius(precisions: Array, errors: Array) -> Array:
    """Return the upper `LOWEST_RATE` quantile of sum(precisions * (Z - sqrt(errors))**2).

    It uses Barndorff-Nielsen's saddlepoint approximation, whose error cancels in a ratio.
    """
    largest = precisions.max(axis=1)
    shares, errors = (precisions / largest[:, None]).T.copy(), errors.T.copy()

    def at(stretch: Array) -> Array:
        """Return the stretch of the widest axis, the quantile and its normal score's excess."""
        tilt = -np.expm1(-stretch) / 2
        variances = 1 / (1 - 2 * tilt * shares)
        tilted, shifts = shares * variances, errors * variances
        cumulant = (np.log(variances) / 2 + tilt * shares * shifts).sum(axis=0)
        quantile = (tilted * (1 + shifts)).sum(axis=0)
        curvature = 2 * (tilted**2 * (1 + 2 * shifts)).sum(axis=0)
        root = np.sqrt(2 * (tilt * quantile - cumulant))
        score = root + np.log(tilt * np.sqrt(curvature) / root) / root
        return np.array([stretch, quantile, score + ndtri(LOWEST_RATE)])

    low, high = at(np.full(len(largest), 0.01)), at(np.full(len(largest), 5.0))
    for _ in range(10):
        middle = at(np.sqrt(low[0] * high[0]))
        low, high = np.where(middle[2] < 0, middle, low), np.where(middle[2] < 0, high, middle)
    return largest * (low[1] * high[2] - high[1] * low[2]) / (high[2] - low[2])
