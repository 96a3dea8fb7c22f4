"""How much wider new rows may spread than dependent training rows did, direction by direction.

A direction is slow if much of its variance lies between long runs of rows. Its variance must grow
for three reasons: half of the rows failed to foresee the other half, the mean rests on few
independent runs, and what drifts has not finished drifting.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from skposs._alarms.order import (
    between,
    even_edges,
    every_scale,
    principal_parts,
    run_means,
    runs_differ,
    without_sorting,
)
from skposs._calibration.scale import tolerance_scale
from skposs._data.columns import Columns
from skposs._data.rows import Rows
from skposs._data.wild import wild_rows
from skposs._mixture.completion import completed
from skposs._typing import Array

# Fewer rows cannot show that their order matters.
FEWEST_ROWS = 24
# A larger table is examined in this many pairs of neighbours.
EXAMINED_PAIRS = 2048
# A held-out excess of variance this large counts double: the larger it is, the less it is known.
UNSURE_EXCESS = 10.0
# The growth of a variance that is all drift. A straight line needs 27 to cover as many rows again.
DRIFT = 40.0
# The share of that growth which a sensor gets for drifting apart from the others.
LONE_SHARE = 0.4


@dataclass(frozen=True, eq=False)
class Dependence:
    """What dependent rows leave unknown, in working coordinates."""

    extra: Array  # (d, d): to be added to every covariance
    growth: Array  # (d,): the share by which a column's variance grows when it is judged alone
    examined_all: bool = True  # there were enough rows for every direction
    evidence: float = 1.0  # the share of the rows that they are worth in a test

    def widening(self, columns: Columns) -> Array:
        """Return the factor (p,) on each of the user's columns' spread; a total gets the most."""
        growth = np.full(len(columns.center), self.growth.max())
        growth[columns.kept] = self.growth
        return np.sqrt(1 + growth)


def find_dependence(rows: Rows, *, by_order: bool) -> Dependence | None:
    """Examine rows by their units, if they have any, and in their order. None if independent.

    Units that follow one another in time, or are too few for the columns, are treated as a log.
    """
    if not by_order and rows.units is None:
        return None
    X, holes, unit_edges = _sequence(rows)
    if 2 < len(unit_edges) <= len(X) and len(X) >= FEWEST_ROWS / 3 and runs_differ(X, [unit_edges]):
        means = run_means(X, unit_edges)
        in_order = by_order and len(means) >= FEWEST_ROWS / 3 and _wanders(means)
        if len(means) > 2 * X.shape[1] and not in_order:
            return _between_units(X, unit_edges)
    elif by_order and len(X) >= FEWEST_ROWS and _wanders(X):
        X = without_sorting(X, holes)
        if not _wanders(X):
            return None
    else:
        return None
    return _in_slow_directions(X, rows.total)


def _wanders(X: Array) -> bool:
    return runs_differ(X, every_scale(len(X)))


def _between_units(X: Array, edges: Array) -> Dependence:
    """Widen what lies between independent units as a Gaussian of that few rows would be widened."""
    X, d = X - X.mean(axis=0), X.shape[1]
    offsets, n_units = between(X, edges), len(X) ** 2 / np.square(np.diff(edges)).sum()
    n_units = max(n_units, d + 2)
    jointly, alone = (
        tolerance_scale(n_units, each, 0.95) ** 2 * n_units / (n_units - 1) - 1 for each in (d, 1)
    )
    shares = np.square(offsets).sum(axis=0) / (X.var(axis=0) + 1e-18)
    evidence = min((n_units - 1) / len(X) / shares.mean(), 1)
    return Dependence(jointly * offsets.T @ offsets, alone * shares, evidence=evidence)


def _in_slow_directions(X: Array, n_rows: float) -> Dependence:
    """Widen rows (n, d) in order, which stand for `n_rows`."""
    white, loadings = principal_parts(X)
    directions = _slow_directions(white)
    growth = _growth(white @ directions, _held_out_variances(white), n_rows)
    patterns = np.linalg.solve(directions, loadings)
    extra = (patterns.T * growth) @ patterns
    examined_all = len(loadings) == X.shape[1]
    if examined_all:
        # Sensors that drifted together may part, so each drifts in what the others do not tell.
        alone = np.linalg.inv(loadings).T
        precisions = np.square(alone).sum(axis=0)
        extra += np.diag(LONE_SHARE * _drift(white @ alone / np.sqrt(precisions)) / precisions)
    else:
        extra += np.diag(_unforeseen(X))
    return Dependence(extra, _column_growth(X, n_rows), examined_all)


def _unforeseen(X: Array) -> Array:
    """Return (d,): the variance that a half's principal parts leave in the other, less its own."""
    stds = X.std(axis=0)
    halves, excess = np.split(X / (stds + 1e-9), [len(X) // 2]), np.zeros(X.shape[1])
    for own, other in (halves, halves[::-1]):
        axes, center = np.linalg.qr(principal_parts(own)[1].T)[0], own.mean(axis=0)
        for sign, rows in ((1, other - center), (-1, own - center)):
            excess += sign * np.square(rows - rows @ axes @ axes.T).mean(axis=0) / 2
    return excess.clip(0) * stds**2


def _sequence(rows: Rows) -> tuple[Array, Array, Array]:
    """Return completed rows to examine (n, d), their holes, and the edges of their units.

    They come unit by unit, and otherwise in order.
    """
    index = None if rows.weights is None else np.flatnonzero(rows.weights)
    if rows.units is not None:
        index = np.arange(len(rows)) if index is None else index
        index = index[np.argsort(rows.units[index], kind="stable")]
    n = len(rows) if index is None else len(index)
    chosen = np.arange(min(n, 2 * EXAMINED_PAIRS))
    if n > len(chosen):
        # One pair from anywhere in each run, so that no cycle can keep in step with the sample.
        edges = even_edges(n, EXAMINED_PAIRS)
        firsts = np.random.default_rng(0).integers(edges[:-1], edges[1:] - 1)
        chosen = np.repeat(firsts, 2) + chosen % 2
    chosen = chosen if index is None else index[chosen]
    sample, order = rows.take(np.sort(chosen)), np.argsort(np.argsort(chosen))
    # A row that repeats its predecessor is a count, as its weight would be.
    given = sample.block.Z[:, order]
    order = order[np.r_[True, (given[:, 1:] != given[:, :-1]).any(axis=0)]]
    Z = completed(sample).block.Z[:, order]
    tame = ~wild_rows(Z, np.ones(len(order)))
    units = np.zeros(1) if sample.units is None else sample.units[order][tame]
    holes = np.isnan(rows.columns.standardize(sample.X)[1:, order])
    return Z.T[tame], holes.T[tame], np.r_[0, np.flatnonzero(np.diff(units)) + 1, tame.sum()]


def _slow_directions(centered: Array) -> Array:
    """Return directions (d, d) of unit variance, as columns, the slowest last."""
    n, d = centered.shape
    slow = np.vstack([between(centered, edges) / len(edges) ** 0.25 for edges in every_scale(n)])
    return eigh(slow.T @ slow, centered.T @ centered / n + 1e-3 * np.eye(d))[1]


def _held_out_variances(white: Array) -> Array:
    """Return (d,): each half's mean square along the other's directions; 1 if independent.

    Directions that look fast in the rows they were found on may be slow ones that cancelled there.
    """
    (n, d), halves = white.shape, np.split(white, [len(white) // 2])
    squares = [
        np.square((other - own.mean(axis=0)) @ _slow_directions(own - own.mean(axis=0))).mean(0)
        for own, other in (halves, halves[::-1])
    ]
    return np.mean(squares, axis=0) * max(n / 2 - d - 2, 1) / (n / 2 + 1)


def _column_growth(X: Array, n_rows: float) -> Array:
    """Return the growth (d,) of each column's variance, with no regard to the other columns."""
    X = (X - X.mean(axis=0)) / (X.std(axis=0) + 1e-9)
    held_out = np.concatenate([_held_out_variances(column[:, None]) for column in X.T])
    return _growth(X, held_out, n_rows)


def _growth(series: Array, held_out: Array, n_rows: float) -> Array:
    """Return the share by which each column of unit variance must grow."""
    excess = np.maximum(held_out - 1, 0)
    return excess * (1 + excess / UNSURE_EXCESS) + _error_of_mean(series, n_rows) + _drift(series)


def _error_of_mean(series: Array, n_rows: float) -> Array:
    """Return the standard error by batch means, less that of as many independent rows."""
    _, fine, n_runs = _slow_shares(series)
    return np.maximum(np.sqrt(fine / (n_runs - 1)) - n_rows**-0.5, 0)


def _drift(series: Array) -> Array:
    """Return the growth for drift: for variance between long runs that short ones do not add to.

    A series that has settled has a quarter as much between the long runs as between the short.
    """
    coarse, fine, n_runs = _slow_shares(series)
    by_chance = (n_runs / 4 - 1) / len(series)
    return DRIFT * (coarse - by_chance).clip(0) * np.minimum(coarse / (fine + 1e-12), 1) ** 4


def _slow_shares(series: Array) -> tuple[Array, Array, int]:
    """Return the variance between 8 runs and between 32, or fewer of few rows; and that number."""
    n = len(series)
    n_runs = 4 * int(np.clip(n // 8, 2, 8))
    coarse, fine = (between(series, even_edges(n, k)) for k in (n_runs // 4, n_runs))
    return np.square(coarse).sum(axis=0), np.square(fine).sum(axis=0), n_runs
