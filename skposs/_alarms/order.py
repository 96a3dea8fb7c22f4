"""Do neighbouring rows resemble each other, and if so, is the table merely sorted?

Arrays here hold rows in their given order, as (n, d). A run is a stretch of adjacent rows.
"""

import numpy as np
from scipy.special import betainc

from skposs._typing import Array

# The share of shuffled tables that are taken for dependent.
LEVEL = 0.002
# A table that was sorted by class has few steps, each at least this many standard deviations high.
MOST_STEPS, STEP_HEIGHT = 9, 2.5
# Between such steps, successive rows correlate less than this.
MOST_MEMORY = 0.4
# The quantiles of a sorted column at which the others' dependence on it may bend.
KNOTS = (0, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98)


def even_edges(n: int, n_runs: int) -> Array:
    """Return the edges of `n_runs` runs of equal length."""
    return np.arange(n_runs + 1) * n // n_runs


def every_scale(n: int) -> list[Array]:
    """Return the edges of 2, 4, 8, ... runs, and last those of pairs."""
    halvings = [even_edges(n, 2**i) for i in range(1, int(np.log2(n / 3)) + 1)]
    return [*halvings, np.r_[0 : n - 1 : 2, n]]


def run_means(X: Array, edges: Array) -> Array:
    """Return the mean (runs, d) of each run."""
    return np.add.reduceat(X, edges[:-1]) / np.diff(edges)[:, None]


def between(centered: Array, edges: Array) -> Array:
    """Return B (runs, d) such that B'B is the part of the covariance that lies between runs."""
    return run_means(centered, edges) * np.sqrt(np.diff(edges) / len(centered))[:, None]


def principal_parts(X: Array) -> tuple[Array, Array]:
    """Return principal scores (n, k) of unit variance, and their loadings (k, d).

    There are under a quarter as many as rows, so that each half of the rows can tell them apart.
    """
    X = X - X.mean(axis=0)
    stds = np.sqrt(np.einsum("ij,ij->j", X, X) / len(X)) + 1e-9
    X /= stds
    if len(X) < X.shape[1]:
        _, roots, axes = np.linalg.svd(X / np.sqrt(len(X)), full_matrices=False)
    else:
        variances, axes = np.linalg.eigh(X.T @ X / len(X))
        roots, axes = np.sqrt(variances[::-1].clip(0)), axes.T[::-1]
    k = min(max(len(X) // 4 - 1, 1), np.count_nonzero(roots > 1e-6))
    return X @ (axes[:k].T / roots[:k]), roots[:k, None] * axes[:k] * stds


def runs_differ(X: Array, partitions: list[Array]) -> bool:
    """Test whether the runs of any of these partitions differ more than chance would make them.

    The statistic is Pillai's trace: the share of the whitened variance that lies between runs.
    """
    n, white = len(X), principal_parts(X)[0]
    if not white.size:
        return False
    # No row may count for more than a typical one, so that heavy tails do not pass for runs.
    white /= np.maximum(np.sqrt(np.square(white).mean(axis=1, keepdims=True)), 1)
    white -= white.mean(axis=0)
    norms, scatter = np.square(white).sum(axis=1), white.T @ white
    dimensions = norms.sum() ** 2 / max(np.square(scatter).sum() - norms @ norms, 1e-12)
    shares = np.array([np.square(between(white, edges)).sum() for edges in partitions])
    runs = np.array([len(edges) - 1 for edges in partitions])
    shapes = (n - runs) * dimensions / 2, (runs - 1) * dimensions / 2  # of the share within runs
    return bool(
        betainc(*shapes, np.maximum(1 - shares / norms.mean(), 0)).min() < LEVEL / len(runs)
    )


def without_sorting(X: Array, holes: Array) -> Array:
    """Take out of the rows what sorting by columns, or by a few classes, would explain.

    `holes` (n, d) marks the values that were filled in.
    """
    if keys := sort_keys(np.where(holes, np.nan, X)):
        rest = X[~holes[:, keys].any(axis=1)]
        hinges = [
            np.maximum(x[:, None] - np.unique(np.quantile(x, KNOTS)), 0) for x in rest.T[keys]
        ]
        design = np.column_stack([np.ones(len(rest)), *hinges])
        rest -= design @ np.linalg.lstsq(design, rest, rcond=None)[0]
        rest[:, keys] = 0
        if not runs_differ(rest, every_scale(len(rest))):
            return rest
    return _without_classes(X)


def sort_keys(X: Array) -> list[int]:
    """Return the columns that the rows are sorted by, each among the ties of those before it."""
    keys, steps = [], np.diff(X, axis=0)
    while 2 * len(steps) > len(X):
        one_way = (steps > 0).any(axis=0) != (steps < 0).any(axis=0)
        one_way &= 2 * np.isnan(steps).sum(axis=0) < len(steps)
        if not one_way.any():
            break
        keys.append(int(one_way.argmax()))
        steps = steps[steps[:, keys[-1]] == 0]
    return keys


def _without_classes(X: Array) -> Array:
    """Subtract the means of the runs between high steps, if what is left does not wander."""
    white, edges = principal_parts(X)[0], _likeliest_steps(X)
    while len(edges) > 2:
        heights, axes = _measure_steps(white, edges)
        if heights.min() >= STEP_HEIGHT:
            rest = _less_run_means(X, edges)
            series = np.column_stack([rest, _less_run_means(white, edges) @ axes])
            memory = (series[1:] * series[:-1]).sum(axis=0) / (np.square(series).sum(0) + 1e-12)
            return rest if memory.max() < MOST_MEMORY else X
        edges = np.delete(edges, 1 + heights.argmin())
    return X


def _likeliest_steps(X: Array) -> Array:
    """Return the edges that binary segmentation finds: each cut is where the mean changes most."""
    edges, cuts = np.array([0, len(X)]), np.arange(1, len(X))
    for _ in range(MOST_STEPS):
        white = principal_parts(_less_run_means(X, edges))[0]
        run = np.searchsorted(edges, cuts, "right")
        before, after = cuts - edges[run - 1], edges[run] - cuts
        gains = np.square(np.cumsum(white, axis=0)[:-1]).sum(axis=1)
        gains *= (np.minimum(before, after) > MOST_STEPS) * (1 / np.maximum(before, 1) + 1 / after)
        if gains.any():
            edges = np.union1d(edges, cuts[gains.round(6).argmax()])
    return edges


def _measure_steps(white: Array, edges: Array) -> tuple[Array, Array]:
    """Return each step's Mahalanobis height, less what luck gives, and its direction (d, steps)."""
    (n, d), sizes = white.shape, np.diff(edges)
    rest = _less_run_means(white, edges)
    jumps = np.diff(run_means(white, edges), axis=0)
    axes = np.linalg.solve(rest.T @ rest / n + 1e-3 * np.eye(d), jumps.T)
    squares = np.einsum("id,di->i", jumps, axes) + 1e-12
    luck = 3 * d * (1 / sizes[:-1] + 1 / sizes[1:])
    # Only the part that is made close to the edge counts, or a ramp would pass for a staircase.
    sums, inner, reach = np.cumsum(white, axis=0), edges[1:-1] - 1, sizes // 4
    after = (sums[inner + reach[1:]] - sums[inner]) / reach[1:, None]
    before = (sums[inner] - sums[inner - reach[:-1]]) / reach[:-1, None]
    sudden = np.minimum(np.einsum("id,di->i", after - before, axes) / squares, 1)
    return sudden * np.sqrt(np.maximum(squares - luck, 0)), axes


def _less_run_means(X: Array, edges: Array) -> Array:
    return X - np.repeat(run_means(X, edges), np.diff(edges), axis=0)
