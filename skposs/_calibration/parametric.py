"""The tolerance and predictive methods, from an estimate to a score and its curve."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from skposs._calibration.curve import Curve, falling, knots
from skposs._calibration.estimate import Estimate
from skposs._calibration.guard import guarded, room_for_unseen_group
from skposs._calibration.misfit import MISFIT_LEVEL, log_misfit_p_value
from skposs._calibration.overlap import equivalent_radii
from skposs._calibration.predictive import mixture_predictive
from skposs._calibration.scale import scale_quantiles
from skposs._calibration.scores import Depth, LargestDeviation, Score, collect_scores
from skposs._calibration.tails import log_hotelling_tail
from skposs._calibration.tolerance import gaussian_tolerance, mixture_tolerance
from skposs._data.block import Block
from skposs._data.rows import Rows
from skposs._data.training import MERGED_ROWS
from skposs._saving.records import saved_as
from skposs._typing import Array

# The score widens each component to this normal quantile of its need, so that a cut spends its
# room where the doubt is. It is fixed, so that cuts are nested across confidence levels.
SCORE_WIDENING = 1.5
# Simulated points a component: as a rule, and for a large table with a model of few means.
POINTS = (1024, 4096)
SMALL_MODEL = 64
# The simulation is about as precise as this many rows for each point; no band may claim more.
ROWS_PER_POINT = 8


@saved_as("scored")
@dataclass(frozen=True, eq=False)
class Scored:
    """Log-possibility as a falling function of a score."""

    score: Score
    curve: Curve

    def __call__(self, block: Block) -> Array:
        return self.curve(self.score(block))

    def widened(self, extra: Array) -> "Scored":
        """Return this with `extra` (d, d) added to every covariance; no possibility falls."""
        return replace(self, score=self.score.widened(extra))


def calibrate(
    estimate: Estimate, rows: Rows | None, confidence: float | None
) -> tuple[Scored, bool]:
    """Return the possibility that keeps the promise, and whether the rows reject the model.

    Without a `confidence` the promise is on average. Without the training `rows` there is no guard.
    """
    k, d = estimate.mixture.means.shape
    unit = np.sqrt(d) + 1
    grid = knots(unit)
    score: Score
    if estimate.diagonal:
        estimate = estimate.merged()
        score, expected, promised = _featurewise_tails(grid, estimate, confidence)
    elif k == 1:
        score = Depth(estimate.mixture)
        expected, promised = _gaussian_tails(grid, estimate, d, confidence)
    else:
        score, expected, promised = _mixture_tails(grid, estimate, confidence)
    promised = falling(promised)
    if rows is None:
        return Scored(score, Curve(unit, promised)), False

    scores, weights = _held_out_scores(score, estimate, rows)
    log_p = log_misfit_p_value(estimate, rows, Curve(unit, falling(expected)), scores, weights)
    if estimate.diagonal and k > 1:  # groups that were merged into one Gaussian need no test
        log_p = -np.inf
    promised = guarded(grid, promised, (scores, weights), estimate, log_p, confidence)
    if estimate.may_lack_a_group:
        promised = np.maximum(promised, room_for_unseen_group(grid, d, estimate.total, confidence))
    return Scored(score, Curve(unit, falling(promised))), bool(log_p < np.log(MISFIT_LEVEL))


def _held_out_scores(score: Score, estimate: Estimate, rows: Rows) -> tuple[Array, Array]:
    if len(rows) > MERGED_ROWS and isinstance(score, Depth):  # they will be binned anyway
        score = Depth(replace(score.mixture, rough=True))
        estimate = replace(estimate, mixture=replace(estimate.mixture, rough=True))
    return collect_scores(rows, partial(score.held_out, estimate))


def _featurewise_tails(
    grid: Array, estimate: Estimate, confidence: float | None
) -> tuple[LargestDeviation, Array, Array]:
    """Promise by Bonferroni's rule, which holds for any correlations; expect independence."""
    d = estimate.mixture.n_features
    each, promised = _gaussian_tails(grid, estimate, 1, confidence and 1 - (1 - confidence) / d)
    expected = np.log(d) + each
    common = each > -30
    expected[common] = np.log1p(-((1 - np.exp(each[common])) ** d))
    return LargestDeviation.of(estimate), expected, np.log(d) + promised


def _gaussian_tails(
    grid: Array, estimate: Estimate, d: int, confidence: float | None
) -> tuple[Array, Array]:
    n = float(estimate.effective_rows[0])
    expected = log_hotelling_tail(grid, n, d)
    return expected, gaussian_tolerance(grid, n, d, confidence) if confidence else expected


def _mixture_tails(
    grid: Array, estimate: Estimate, confidence: float | None
) -> tuple[Depth, Array, Array]:
    mixture, d = estimate.mixture, estimate.mixture.n_features
    many = estimate.counts.max() > ROWS_PER_POINT * POINTS[0] and mixture.means.size <= SMALL_MODEL
    n_points = POINTS[bool(many)]
    rows = np.minimum(estimate.effective_rows, ROWS_PER_POINT * n_points)
    widening = np.array([scale_quantiles(n, d, SCORE_WIDENING) for n in rows])[:, None]
    score = Depth(
        replace(
            mixture,
            covariances=mixture.covariances * widening[..., None] ** 2,
            whiteners=mixture.whiteners / widening[..., None],
        )
    )
    depths, radii = equivalent_radii(score, n_points, grid[-1])
    radii *= widening
    expected = promised = mixture_predictive(radii, estimate.counts, rows, d)
    if confidence:
        promised = mixture_tolerance(radii, estimate.counts, rows, d, confidence)
    # Gaussian tails are straight lines in the squared depth.
    expected, promised = (np.interp(grid**2, depths**2, t, left=0) for t in (expected, promised))
    return score, expected, promised
