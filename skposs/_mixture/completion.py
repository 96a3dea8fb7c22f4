"""Tables with holes: their one component, their completion, and the evidence that they hold."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from zlib import crc32

import numpy as np
from sklearn.utils.extmath import randomized_svd

from skposs._data.block import Block
from skposs._data.rows import Rows, Sums
from skposs._data.training import MERGED_ROWS, PROFILED_ROWS
from skposs._mixture.conditional import Conditional
from skposs._mixture.e_step import Moments, expect
from skposs._mixture.em import Fit, continue_em, run_em
from skposs._mixture.m_step import Structure
from skposs._mixture.model import Mixture, normalize
from skposs._typing import Array

# One component's EM has no rival optimum to find, so no estimator's settings bear on it.
MAX_ITER = 100
TOL = 1e-3
# A completion only starts a search, and its draws vary by more than this.
COMPLETION_TOL = 1e-2
# The most principal components that fill a wide table, and the refits after each enters.
MOST_RANK, LOW_RANK_STEPS = 20, 10


def one_component(rows: Rows, *, diagonal: bool = False) -> Moments:
    """Return the moments of the one Gaussian that fits the rows: in one pass, if no holes.

    If `diagonal`, there are too few rows for one column to tell of another's holes.
    """
    if not rows.has_holes:
        return _first_moments(rows)
    fit = _fit_sample(rows, Structure("diag" if diagonal else "full"), TOL)
    if len(rows) > PROFILED_ROWS:
        fit = continue_em(rows, fit, max_iter=MAX_ITER, tol=TOL)
    return fit.moments


def completed(rows: Rows, mixture: Mixture | None = None, seed: int = 0) -> Rows:
    """Return the rows with each hole drawn from `mixture`, given the rest of its row.

    The default is one Student component, which a few gross values cannot spoil. A large table
    is not copied: its blocks are completed as they are read.
    """
    if not rows.has_holes:
        return rows
    if mixture is None:
        # With fewer rows than columns, unshrunken correlations would fit any hole exactly.
        shrinkage = max(1 - len(rows) / rows.n_features, 0) / 2
        structure = Structure(student=True, shrinkage=shrinkage)
        mixture = _fit_sample(rows, structure, COMPLETION_TOL).mixture
    rows = replace(rows, fill=partial(_drawn_rows, mixture, seed, rows.fill), complete=True)
    return rows.take(np.arange(len(rows))) if len(rows) <= MERGED_ROWS else rows


def completed_at_low_rank(rows: Rows) -> Rows:
    """Return a wide table with each hole drawn around the principal components that beat noise.

    EM would fit such holes exactly, and so never move them. This is iterative PCA (Josse and
    Husson, 2012). Components enter one by one, or the first guesses' errors would become some.
    """
    rows = rows.take(np.arange(len(rows)))
    if (holes := rows.block.holes) is None:
        return rows
    Z, (d, n), n_seen = rows.block.Z, holes.shape, (~holes).sum(axis=1, keepdims=True)
    fitted, axes = Z.sum(axis=1, keepdims=True) / n_seen.clip(1), np.empty((d, 0))
    for _ in range(min(MOST_RANK, d // 4, n // 4)):
        residuals = (Z - fitted) * ~holes
        axis, (root,), _ = randomized_svd(residuals, 1, n_iter=3, random_state=0)
        if root <= residuals.std() * (np.sqrt(d) + np.sqrt(n)):  # the most that noise reaches
            break
        axes = np.hstack([axes, axis])
        for _ in range(LOW_RANK_STEPS):
            Z = np.where(holes, fitted, Z)
            centered = Z - (mean := Z.mean(axis=1, keepdims=True))
            axes = np.linalg.qr(centered @ (centered.T @ axes))[0]
            fitted = mean + axes @ (axes.T @ centered)
    squares = np.square((Z - fitted) * ~holes).sum(axis=1, keepdims=True)
    # A hole's error exceeds a fitted cell's, the more the fewer cells each parameter rests on.
    leverage = axes.shape[1] * (1 / n + 1 / d) / np.mean(~holes) ** 2
    stds = np.sqrt(squares / np.maximum(n_seen - 2, 1)) * np.exp(leverage)
    drawn = fitted + stds * np.random.default_rng(0).standard_normal(Z.shape)
    return replace(rows, X=rows.columns.filled(rows.X, np.where(holes, drawn, Z)), complete=True)


def pair_shares(rows: Rows) -> Array:
    """Return (d, d): the share of the weight in which both of two columns are observed."""
    if not rows.has_holes:
        return np.ones((rows.n_features, rows.n_features))
    return rows.sum(_count_pairs)[0] / rows.total


def observed_share(rows: Rows) -> float:
    """Return the share of the rows that a covariance rests on.

    Each entry's sampling variance goes as 1 / (its pairs observed), so this is their harmonic
    mean. A correlation lies between -1 and 1, so two columns that are hardly ever seen together
    cost no more than if they had been in 2d + 2 rows.
    """
    if not rows.has_holes:
        return 1.0
    shares = pair_shares(rows)
    by_chance = np.outer(shares.diagonal(), shares.diagonal())
    least = np.minimum((2 * rows.n_features + 2) / rows.total, by_chance)
    return float(1 / np.mean(1 / np.maximum(shares, least).clip(1 / rows.total)))


def _first_moments(rows: Rows) -> Moments:
    # A single component takes every row, whatever its parameters.
    d = rows.n_features
    return expect(rows, Mixture.gaussian(np.ones(1), np.zeros((1, d)), np.eye(d)[None]))[0]


def _fit_sample(rows: Rows, structure: Structure, tol: float) -> Fit:
    sample = rows.sample(PROFILED_ROWS, np.random.default_rng(0))
    return run_em(sample, _first_moments(sample), structure, max_iter=MAX_ITER, tol=tol)


def _count_pairs(block: Block) -> Sums:
    seen = np.ones(block.Z.shape) if block.holes is None else 1.0 - block.holes
    return ((seen if block.weights is None else seen * block.weights) @ seen.T,)


def _drawn_rows(
    mixture: Mixture, seed: int, earlier: Callable[[Block], Array] | None, block: Block
) -> Array:
    """Return a block's rows (m, p) in the user's units, completed by a draw."""
    if earlier is not None:
        block = Block(earlier(block), block.columns, None, block.labels)
    if block.holes is None:
        return block.columns.filled(block.X, block.Z)
    # Seeded by where the holes are: each block draws afresh, and alike at every pass.
    rng = np.random.default_rng([seed, crc32(np.packbits(block.holes).tobytes())])
    (Z,) = mixture.by_pieces(block, lambda rows: (rows.Z,), partial(_draw, mixture, rng))
    return block.columns.filled(block.X, Z)


def _draw(mixture: Mixture, rng: np.random.Generator, given: Conditional) -> tuple[Array]:
    """Return (d, m): choose each row's component by its posterior, then its holes from that."""
    block = given.block
    distances, log_joint = mixture.evaluate_given(given)
    if mixture.label_probs is not None and block.labels is not None:
        log_joint += mixture.log_label_prior(block.labels)
    (d, m), shares = block.Z.shape, normalize(log_joint)[0]
    chosen = (shares[:-1].cumsum(axis=0) < rng.random(m)).sum(axis=0)
    normals = rng.standard_normal((d, m))
    if mixture.dof is not None:
        dof, own = mixture.dof[chosen], distances[chosen, np.arange(m)]
        normals *= np.sqrt((dof + own) / rng.chisquare(dof + block.n_observed))
    rows = given.deviations(normals)
    rows += given.offsets
    rows += mixture.means[:, :, None]
    return (rows.take((chosen * d + np.arange(d)[:, None]) * m + np.arange(m)),)
