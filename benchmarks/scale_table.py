"""Simulate the table behind `skposs/_calibration/scale.py`, and write it beside that file.

Given n training rows of d features, some least factor makes every cut of the estimated Gaussian
hold its share of new rows. Each line of the table describes the upper quantiles of its logarithm.
"""

from itertools import product

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal
from scipy.special import ndtri

from skposs._calibration.scale import TABLE

FEATURES = [1, 2, 3, 4, 6, 9, 14, 22, 36, 60, 100, 180, 330, 600, 1100, 2000]
SPARE_ROWS = np.unique(np.geomspace(1, 1e6, 31).round())
# With several features the factor covers rates down to this one, and is near its limit there.
LOWEST_RATE = 1e-6


def log_scale_shape(n, d):
    """Fit the quantile at normal score z as center + slope * z + bend * max(z, 0)**2."""
    size = max(100_000 // d, 64)  # with more features the factor varies less
    rng = np.random.default_rng([int(n), d])
    precisions = (n - 1) / wishart_eigenvalues(n - 1, d, size, rng)
    errors = rng.standard_normal((size, d)) ** 2 / n
    # The need is greatest at one end: in the smallest cuts or in the largest.
    innermost = (np.log(precisions) + errors).mean(axis=1) / 2
    known = squared_radius(np.ones((1, d)), np.zeros((1, d)))
    outermost = np.log(squared_radius(precisions, errors) / known) / 2
    needed = np.sort(np.maximum(innermost, outermost))

    z = ndtri((np.arange(size) + 0.5) / size)
    terms = np.column_stack([np.ones(size), z, np.maximum(z, 0) ** 2])
    center, slope, bend = np.linalg.lstsq(terms[z > -1], needed[z > -1], rcond=None)[0]
    return center + slope * 2 / np.sqrt(size), slope, max(bend, 0.0)  # two standard errors up


def wishart_eigenvalues(dof, d, size, rng):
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


def squared_radius(precisions, errors):
    """Return the upper `LOWEST_RATE` quantile of sum(precisions * (Z - sqrt(errors))**2).

    It uses Barndorff-Nielsen's saddlepoint approximation, whose error cancels in a ratio.
    """
    largest = precisions.max(axis=1)
    shares, errors = (precisions / largest[:, None]).T.copy(), errors.T.copy()

    def at(stretch):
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


if __name__ == "__main__":
    cells = product(FEATURES, SPARE_ROWS)
    table = [(d, spare, *log_scale_shape(d + spare, d)) for d, spare in cells]
    header = "features,spare rows,center,slope,bend"
    np.savetxt(TABLE, table, ["%d", "%d", "%.4g", "%.4g", "%.3g"], ",", header=header)
