"""Do neighbouring rows, or the rows of one group, resemble each other?

Arrays here hold rows in their given order, as (n, d).
"""

import numpy as np
from scipy.special import betaincc

from skposs._typing import Array

# Fewer rows cannot show dependence.
FEWEST_ROWS = 24
# The share of shuffled tables that are taken for dependent.
LEVEL = 0.002
# A table that was sorted by class has few steps, each this many standard deviations high.
MOST_STEPS, STEP_HEIGHT = 9, 2.5
ROUGH = 0.5
SHORTEST = 10


def even_edges(n: int, n_blocks: int) -> Array:
    """Return the edges of `n_blocks` runs of adjacent rows, of equal length."""
    return np.arange(n_blocks + 1) * n // n_blocks


def halvings(n: int) -> list[Array]:
    """Return the edges of 2, 4, 8, ... runs, and last those of pairs."""
    edges = [even_edges(n, 2**i) for i in range(1, int(np.log2(n / 2)) + 1)]
    return [*edges[: -1 if 2 * len(edges[-1]) > n else None], np.r_[0 : n - 1 : 2, n]]


def between(centered: Array, edges: Array) -> Array:
    """Return B (runs, d) such that B'B is the part of the covariance that lies between runs."""
    return np.add.reduceat(centered, edges[:-1]) / np.sqrt(np.diff(edges) * len(centered))[:, None]


def principal_parts(X: Array, most: int) -> tuple[Array, Array]:
    """Return up to `most` principal scores (n, k) of unit variance, and their loadings (k, d)."""
    X = X - X.mean(axis=0)
    scales = np.sqrt(np.einsum("ij,ij->j", X, X) / len(X)) + 1e-9
    X /= scales
    if len(X) < X.shape[1]:
        _, roots, axes = np.linalg.svd(X / np.sqrt(len(X)), full_matrices=False)
    else:
        variances, axes = np.linalg.eigh(X.T @ X / len(X))
        roots, axes = np.sqrt(variances[::-1].clip(0)), axes.T[::-1]
    k = min(most, np.count_nonzero(roots > 1e-5))
    return X @ (axes[:k].T / roots[:k]), roots[:k, None] * axes[:k] * scales


def runs_differ(X: Array, partitions: list[Array]) -> bool:
    """Test the share of the variance that lies between runs (Pillai's trace), for each partition."""
    n = len(X)
    white = principal_parts(X, n // 3)[0]
    if not white.size:
        return False
    # No row may count for more than a typical one, so that heavy tails do not pass for runs.
    white /= np.maximum(np.sqrt(np.square(white).mean(axis=1, keepdims=True)), 1)
    white -= white.mean(axis=0)
    norms, scatter = np.square(white).sum(axis=1), white.T @ white
    dimensions = norms.sum() ** 2 / max(np.square(scatter).sum() - norms @ norms, 1e-12)
    shares = np.array([np.square(between(white, edges)).sum() for edges in partitions])
    runs = np.array([len(edges) - 1 for edges in partitions])
    shapes = (runs - 1) * dimensions / 2, (n - runs) * dimensions / 2
    return bool(betaincc(*shapes, np.minimum(shares / norms.mean(), 1)).min() < LEVEL / len(runs))


def without_sorting(X: Array) -> Array:
    """Take out what sorting by a column, or by a few classes, would explain."""
    steps = np.diff(X, axis=0)
    for key in np.flatnonzero((steps >= 0).all(axis=0) ^ (steps <= 0).all(axis=0))[:1]:
        knots = np.unique(np.quantile(X[:, key], [0, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98]))
        design = np.column_stack([np.ones(len(X)), np.maximum(X[:, [key]] - knots, 0)])
        rest = X - design @ np.linalg.lstsq(design, X, rcond=None)[0]
        rest[:, key] = 0
        if not runs_differ(rest, halvings(len(X))):
            return rest
    return _less_run_means(X, _class_edges(X))


def _less_run_means(X: Array, edges: Array) -> Array:
    means = np.add.reduceat(X, edges[:-1]) / np.diff(edges)[:, None]
    return X - np.repeat(means, np.diff(edges), axis=0)


def _class_edges(X: Array) -> Array:
    """Cut where the mean changes most; then undo the cuts that are no clean step, weakest first."""
    n = len(X)
    edges, cuts = np.array([0, n]), np.arange(1, n)
    for _ in range(MOST_STEPS):
        white = principal_parts(_less_run_means(X, edges), n // 3)[0]
        run = np.searchsorted(edges, cuts, "right")
        before, after = cuts - edges[run - 1], edges[run] - cuts
        gains = np.square(np.cumsum(white, axis=0)[:-1]).sum(axis=1)
        gains *= (np.minimum(before, after) >= SHORTEST) * (1 / np.maximum(before, 1) + 1 / after)
        if gains.any():
            edges = np.union1d(edges, cuts[gains.round(6).argmax()])
    white = principal_parts(X, n // 3)[0]
    while len(edges) > 2 and (clean := _cleanness(white, edges)).min() < 1:
        edges = np.delete(edges, 1 + clean.argmin())
    return edges


def _cleanness(white: Array, edges: Array) -> Array:
    """Rate each inner edge: 1 or more if it is a high step between rows that do not wander."""
    (n, d), sizes = white.shape, np.diff(edges)
    rest = _less_run_means(white, edges)
    jumps = np.diff((white - rest)[edges[:-1]], axis=0)
    axes = np.linalg.solve(rest.T @ rest / n + 1e-3 * np.eye(d), jumps.T)
    squares = np.einsum("id,di->i", jumps, axes) - 3 * d * (1 / sizes[:-1] + 1 / sizes[1:])
    heights = np.sqrt(squares.clip(0)) / STEP_HEIGHT
    along = [
        rest[start:stop] @ jump for start, stop, jump in zip(edges, edges[2:], jumps, strict=False)
    ]
    roughness = np.array([np.square(np.diff(x)).sum() / (2 * x @ x + 1e-12) for x in along])
    return np.minimum(heights, roughness / ROUGH)
