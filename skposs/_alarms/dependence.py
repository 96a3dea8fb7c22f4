"""How much wider new rows may spread than dependent training rows did, direction by direction."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from skposs._alarms.gross_values import gross_rows
from skposs._alarms.order import (
    FEWEST_ROWS,
    between,
    even_edges,
    halvings,
    principal_parts,
    runs_differ,
    without_sorting,
)
from skposs._data.rows import Rows
from skposs._typing import Array

# A larger table is examined in this many pairs of neighbours, evenly spaced.
EXAMINED_PAIRS = 2048
# Directions are found on each half of the rows, which needs this many rows for each.
ROWS_PER_DIRECTION = 4
ERROR = 2.0
DRIFT = 20.0
POWER = 1.3
LONE = 1.0
CUBE = 3


@dataclass(frozen=True, eq=False)
class Dependence:
    """What dependent rows leave unknown, in working coordinates."""

    extra: Array  # (d, d): to be added to every covariance
    growth: Array  # (d,): the share by which each column's own variance must grow
    complete: bool  # there were enough rows to examine every direction


def find_dependence(rows: Rows, by_order: bool) -> Dependence | None:
    """Examine rows in their given order, and their units if they have any. None if independent."""
    X, units = _sequence(rows)
    n = len(X)
    grouped = False
    if units is not None:
        edges = np.r_[0, np.flatnonzero(np.diff(units)) + 1, n]
        grouped = 2 < len(edges) <= n and n >= 8 and runs_differ(X, [edges])
    if not grouped:
        if not by_order or n < FEWEST_ROWS or not runs_differ(X, halvings(n)):
            return None
        X = without_sorting(X)
        if not runs_differ(X, halvings(n)):
            return None
    white, loadings = principal_parts(X, max(n // ROWS_PER_DIRECTION - 1, 1))
    directions = _slow_directions(white)
    growth = np.maximum(_held_out_variances(white), 1) ** POWER - 1
    growth += sum(_charges(white @ directions, rows.total))
    patterns = np.linalg.solve(directions, loadings)
    extra = (patterns.T * growth) @ patterns
    # A sensor may also drift alone, in what the other columns do not tell of it.
    alone = np.linalg.pinv(loadings).T
    precisions = np.square(alone).sum(axis=0) + 1e-12
    complete = len(loadings) < n // ROWS_PER_DIRECTION - 1 or len(loadings) == X.shape[1]
    if complete:
        extra += LONE * np.diag(_charges(white @ alone / np.sqrt(precisions), n)[1] / precisions)
    variances = rows_variance = np.square(loadings).sum(axis=0) + 1e-18
    return Dependence(extra, np.diag(extra) / variances, complete)


def _sequence(rows: Rows) -> tuple[Array, Array | None]:
    """Return the rows to examine (n, d), unit by unit and otherwise in order, and their units."""
    index = None if rows.weights is None else np.flatnonzero(rows.weights)
    if rows.units is not None:
        index = np.arange(len(rows)) if index is None else index
        index = index[np.argsort(rows.units[index], kind="stable")]
    n = len(rows) if index is None else len(index)
    chosen = np.arange(min(n, 2 * EXAMINED_PAIRS))
    if n > len(chosen):
        # Uneven gaps, so that no cycle can keep in step with them.
        edges = even_edges(n, EXAMINED_PAIRS)
        firsts = np.random.default_rng(0).integers(edges[:-1], edges[1:] - 1)
        chosen = np.repeat(firsts, 2) + chosen % 2
    chosen = chosen if index is None else index[chosen]
    sample, order = rows.take(np.sort(chosen)), np.argsort(np.argsort(chosen))
    Z = sample.block.Z[:, order]
    # A row that repeats its predecessor is a count, as its weight would be.
    kept = np.r_[True, (Z[:, 1:] != Z[:, :-1]).any(axis=0)]
    kept[kept] = ~gross_rows(Z[:, kept], np.ones(kept.sum()))
    return Z.T[kept], None if sample.units is None else sample.units[order][kept]


def _slow_directions(centered: Array) -> Array:
    """Return directions (d, d) of unit variance, as columns, the slowest last."""
    n, d = centered.shape
    parts = [between(centered, edges) / len(edges) ** 0.25 for edges in halvings(n)]
    slow = np.vstack(parts)
    return eigh(slow.T @ slow, centered.T @ centered / n + 1e-3 * np.eye(d))[1]


def _held_out_variances(white: Array) -> Array:
    """Return (d,): the variance in each half along the other's directions, which is 1 at best."""
    (n, d), variances = white.shape, 0
    for own, other in (np.split(white, [n // 2]), np.split(white, [n // 2])[::-1]):
        center = own.mean(axis=0)
        variances += np.square((other - center) @ _slow_directions(own - center)).mean(axis=0) / 2
    return variances * max(n / 2 - d - 2, 1) / (n / 2 + 1)


def _charges(series: Array, n_rows: float) -> tuple[Array, Array]:
    """Return what each column of unit variance owes for its sampling error, and for drift."""
    n = len(series)
    few = int(np.clip(n // 8, 2, 8))
    many = min(4 * few, n)
    coarse, fine = (np.square(between(series, even_edges(n, k))).sum(axis=0) for k in (few, many))
    error = np.sqrt(fine / (many - 1)) - n_rows**-0.5
    drift = (coarse - (few - 1) / n) * np.minimum(coarse / (fine + 1e-12), 1) ** CUBE
    return ERROR * error.clip(0), DRIFT * drift.clip(0)
