"""Held-out evidence for one tied covariance, worked out in the span of the rows.

With many columns or classes, a mixture for each fold and shrinkage would cost far more than the
final one. But a shrunken covariance is a diagonal plus a matrix of the rows' rank, and Woodbury's
identity gives the same distances from that without ever forming it.
"""

import numpy as np
from scipy.spatial.distance import cdist

from skposs._classes.held_out import FOLDS, Folds
from skposs._classes.rule import Evidence
from skposs._classes.shapes import Shape
from skposs._mixture.linalg import whitening
from skposs._mixture.model import QUICK_LOG_FLOOR, normalize
from skposs._typing import Array

# A table is wide if a covariance for each class has more values than this and few rows to rest on.
WIDE_VALUES, ROWS_PER_COLUMN = 50_000, 0.5
# Or if, with the background's, they have more than this: the folds would run out of memory.
MOST_VALUES = 8_000_000


def is_wide(n_rows: int, n_columns: int, n_classes: int) -> bool:
    """Tell whether the classes must share one covariance."""
    values, scarce = n_classes * n_columns**2, n_rows < ROWS_PER_COLUMN * n_columns * n_classes
    return values > (WIDE_VALUES if scarce else MOST_VALUES - n_columns**2)


def predict_in_span(folds: Folds, memberships: Array, shapes: list[Shape]) -> list[Evidence]:
    """Do as `Folds.predict`, for tied shapes with one component a class and no background."""
    block = folds.filled.block
    Z, (d, n) = block.Z, block.Z.shape
    blur = np.broadcast_to(0.0 if block.blur is None else block.blur, Z.shape)
    found = [Evidence.blank(len(memberships), n) for _ in shapes]
    for fold in range(FOLDS):
        held, weights = np.flatnonzero(folds.fold == fold), memberships * folds.training[fold]
        counts, (classes, rows) = weights.sum(axis=1) + 1e-12, weights.nonzero()
        means = Z @ weights.T / counts
        residuals = (Z[:, rows] - means[:, classes]) * np.sqrt(
            weights[classes, rows] / counts.sum()
        )
        hidden = blur @ weights.sum(axis=0) / counts.sum()
        variances = np.square(residuals).sum(axis=1) + hidden
        for shape, out in zip(shapes, found, strict=True):
            kept = 1 - shape.shrinkage
            diagonal = kept * hidden + shape.added_variances(variances)
            distances = _distances(Z[:, held], means, diagonal, np.sqrt(kept) * residuals)
            decay = (
                (shape.dof + d) * np.log1p(distances / shape.dof) if shape.student else distances
            )
            proba, out.log_density[held] = normalize(np.log(counts)[:, None] - decay / 2)
            log_proba = np.maximum(np.log(proba), QUICK_LOG_FLOOR)
            out.log_ratios[:, held] = log_proba - np.log(counts / counts.sum())[:, None]
            out.distances[:, held] = distances
    return found


def _distances(Z: Array, means: Array, diagonal: Array, factors: Array) -> Array:
    """Return squared distances (k, m) of Z (d, m) from means (d, k), under diag + F F'."""
    scales = 1 / np.sqrt(diagonal)[:, None]
    Z, means, factors = scales * Z, scales * means, scales * factors
    d, n = factors.shape
    if n >= d:
        whitener = whitening(factors @ factors.T + np.eye(d))
        return _squared(whitener @ means, whitener @ Z)
    explaining = whitening(factors.T @ factors + np.eye(n)) @ factors.T
    return (_squared(means, Z) - _squared(explaining @ means, explaining @ Z)).clip(0)


def _squared(means: Array, Z: Array) -> Array:
    return cdist(means.T, Z.T, "sqeuclidean")
