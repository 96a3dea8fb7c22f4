"""The default centre: a ridge regression on a smooth curve in each column and on products."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.utils import gen_batches

from skposs._alarms.limits import is_positive
from skposs._data.weighted import distinct_values, weighted_quantile
from skposs._data.wild import GAP, wild_rows
from skposs._saving.records import saved_as
from skposs._typing import Array

# Each column gets up to this many waves, and waves or products are left out past so many terms.
MOST_WAVES, MOST_TERMS = 8, 400
# A wave's size falls as the square of its frequency, as in a cubic smoothing spline. This is the
# size of the first one, and of a product, beside that of a straight line.
CURVATURE = 0.5
# The curves span this central part of a column, and go on straight outside it.
SPANNED = (0.01, 0.99)
# Penalties to choose from, as shares of the terms' largest sum of squares.
PENALTIES = np.geomspace(1e-12, 10, 53)
# The values across its column that are tried in an empty cell.
TRIED_VALUES = 5
BATCH_ROWS = 1500


@saved_as("smoother")
@dataclass(frozen=True, eq=False)
class Smoother:
    """A fitted curve. An empty cell counts as its column's median."""

    lows: Array  # (p,)
    medians: Array  # (p,)
    spans: Array  # (p,)
    coefficients: Array  # (terms,)
    intercept: float
    logarithmic: bool  # the curve is that of log y

    def predict(self, X: Array) -> Array:
        """Return the curve at these rows (n, p)."""
        return np.exp(self.curve(X).clip(-700, 700)) if self.logarithmic else self.curve(X)

    def curve(self, X: Array) -> Array:
        """Return the same on the scale on which it was fitted."""
        # Summed row by row: a matrix product would round equal rows differently.
        batches = map(self.terms, np.array_split(X, 1 + len(X) // BATCH_ROWS))
        sums = [np.multiply(terms.T, self.coefficients, order="C").sum(axis=1) for terms in batches]
        return self.intercept + np.concatenate(sums)

    def leeway(self, X: Array) -> Array:
        """Return (2, n): how far down and up the empty cells of each row could move the curve."""
        out, empty = np.zeros((2, len(X))), np.isnan(X)
        for j in np.flatnonzero(empty.any(axis=0) & np.isfinite(self.spans)):
            rows = X[empty[:, j]].astype(float)
            shifts = [self.curve(rows)]
            for place in np.linspace(0, 1, TRIED_VALUES):
                rows[:, j] = self.lows[j] + place * self.spans[j]
                shifts.append(self.curve(rows))
            out[:, empty[:, j]] += np.sort(shifts, axis=0)[[0, -1]] - shifts[0]
        return out

    def terms(self, X: Array) -> Array:
        """Return the lines, waves and products (terms, n) that the curve is a sum of."""
        lines = ((np.where(np.isnan(X), self.medians, X) - self.lows) / self.spans).T.copy()
        inside, p = lines.clip(0, 1), len(lines)
        waves, twice_cosine = [np.zeros(()), np.sin(np.pi * inside)], 2 * np.cos(np.pi * inside)
        while len(waves) <= (count := min(MOST_WAVES, MOST_TERMS // p)):
            waves.append(twice_cosine * waves[-1] - waves[-2])  # sin(k x), at a tenth of the cost
        curves = [waves[k] * (CURVATURE / k**2) for k in range(1, count + 1)]
        if p * (p - 1) // 2 <= MOST_TERMS:
            inside -= 0.5
            curves += [CURVATURE * inside[j] * inside[j + 1 :] for j in range(p - 1)]
        return np.concatenate([lines, *curves])


def fit_smoother(X: Array, y: Array, counts: Array, logarithmic: bool) -> tuple[Smoother, float]:
    """Return the curve and its loss, which compares a fit of y with one of log y.

    Rows with a wild value are left out, unless that is a y which the columns explain.
    """
    X, y, counts = X[counts > 0].astype(float), y[counts > 0], counts[counts > 0]
    medians = np.nan_to_num(weighted_quantile(X.T, counts, 0.5))
    X, target = np.where(np.isnan(X), medians, X), np.log(y) if logarithmic else y
    sound, wild = ~wild_rows(X.T, counts), wild_rows(target[None], counts)
    found = _ridge(X[sound], target[sound], counts[sound], medians, logarithmic)
    if not wild.any():
        return found
    errors, distances = target - found[0].curve(X), target - weighted_quantile(target, counts, 0.5)
    kept = sound & ~(wild & (GAP * np.abs(errors) > np.abs(distances)))
    if (kept == sound).all() or not kept.any():
        return found
    return _ridge(X[kept], target[kept], counts[kept], medians, logarithmic)


def _ridge(
    X: Array, target: Array, counts: Array, medians: Array, logarithmic: bool
) -> tuple[Smoother, float]:
    """Fit with the penalty of the greatest marginal likelihood.

    That treats a count and a repeat alike, as leaving one out would not.
    """
    lows, highs = (weighted_quantile(X.T, counts, level) for level in SPANNED)
    spans = np.where(highs > lows, highs - lows, np.ptp(X, axis=0))
    # An infinite span makes a constant column count for nothing.
    blank = Smoother(lows, medians, np.where(spans > 0, spans, np.inf), np.empty(0), 0, logarithmic)

    n, center = counts.sum(), np.average(target, weights=counts)
    scale = np.abs(target - center).max() or 1.0
    means, scatter = _moments(blank, X, (target - center) / scale, counts)
    sizes, axes = np.linalg.eigh(scatter[:-1, :-1])
    sizes, along = sizes.clip(0), axes.T @ scatter[:-1, -1]
    penalties = PENALTIES[:, None] * (sizes[-1] or 1.0)
    unexplained = np.maximum(scatter[-1, -1] - (along**2 / (sizes + penalties)).sum(axis=1), 1e-12)
    losses = max(n - 1, 1) * np.log(unexplained) + np.log1p(sizes / penalties).sum(axis=1)
    best = losses.argmin()
    coefficients = scale * axes @ (along / (sizes + penalties[best]))
    fitted = replace(blank, coefficients=coefficients, intercept=center - means[:-1] @ coefficients)
    return fitted, losses[best] / n + 2 * np.log(scale) + 2 * center * logarithmic


def suits_logarithm(X: Array, y: Array, counts: Array) -> bool:
    """Tell whether y is a positive quantity whose errors grow in proportion to it."""
    values, weights = distinct_values(y[counts > 0], counts[counts > 0])
    if values[0] <= 0 or not is_positive(values, weights):
        return False
    return fit_smoother(X, y, counts, True)[1] < fit_smoother(X, y, counts, False)[1]


def _moments(blank: Smoother, X: Array, target: Array, counts: Array) -> tuple[Array, Array]:
    """Return the means and the scatter matrix of the terms, with the target as the last one."""
    sums, products = np.zeros(1), np.zeros(1)
    for part in gen_batches(len(X), BATCH_ROWS):
        roots = np.sqrt(counts[part])
        terms = np.vstack([blank.terms(X[part]), target[part]]) * roots
        sums, products = sums + terms @ roots, products + terms @ terms.T
    means = sums / counts.sum()
    return means, products - np.outer(sums, means)
